"""The classes of the names under `ops`."""

from autobit.library.namespaces import OperatorBase, OpOverload, OpOverloadPacket, _OpNamespace, ops

__all__ = ["OpOverload", "OpOverloadPacket", "OperatorBase", "_OpNamespace", "ops"]
