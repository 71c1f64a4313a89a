"""`ops.namespace.name.overload`: users' ops by name, and the public functions as `ops.aten`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from autobit.core.loading import load_module
from autobit.library import names
from autobit.library.backward_ops import BACKWARD_OPS
from autobit.tensor import Tensor

# Where `nn.functional` takes its arguments as ATen does.
_LAYERS = """
    adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d gelu glu hardsigmoid hardswish
    hardtanh leaky_relu linear mish one_hot pad relu6 scaled_dot_product_attention silu softplus
    softshrink
"""


def _aten_function(name: str, overload: str) -> Callable[..., Any]:
    package, _, rest = name.partition("_")
    forms = load_module("autobit.library.aten_forms").ATEN_FORMS
    found = forms.get(f"{name}.{overload}") or forms.get(name) or BACKWARD_OPS.get(name)
    if package in ("fft", "linalg", "special"):
        found = getattr(load_module(f"autobit.{package}"), rest, None)
    elif name in _LAYERS.split():
        found = getattr(load_module("autobit.nn.functional"), name)
    for candidate in found, getattr(load_module("autobit"), name, None), getattr(Tensor, name, 0):
        if callable(candidate):
            return candidate
    raise NotImplementedError(
        f"ops.aten.{name}: autobit has no public function of this name, and none of PyTorch's "
        "internal ops; call the public function that does the same"
    )


class OperatorBase:
    """A name under `ops`. There is one object for each, so it can be a key."""

    def __deepcopy__(self, memo: object) -> OperatorBase:
        return self


class OpOverload(OperatorBase):
    """One signature of an op, such as `ops.aten.add.Tensor`."""

    def __init__(self, packet: OpOverloadPacket, overload: str) -> None:
        self.overloadpacket = self._overloadpacket = packet
        self.namespace, self._opname, self._overloadname = packet._space, packet.__name__, overload
        self.__name__ = f"{packet.__name__}.{overload}"

    def name(self) -> str:
        """The name by which `library` knows it."""
        return f"{self.namespace}::{self.__name__.removesuffix('.default')}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.namespace == "aten":
            return _aten_function(self._opname, self._overloadname)(*args, **kwargs)
        return names.look_up(self.name())(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.overloadpacket, self._overloadname)

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"


class OpOverloadPacket(OperatorBase):
    """All the overloads of a name. A call goes to the first that takes its arguments."""

    def __init__(self, namespace: str, name: str) -> None:
        self._space, self.__name__ = namespace, name
        self._qualified_op_name = f"{namespace}::{name}"

    def overloads(self) -> list[str]:
        """Their names. For an op of `aten`, whose function takes them all, only "default"."""
        has_default = self._space == "aten" or names.is_taken(self._qualified_op_name)
        return ["default"] * has_default + names.starting_with(f"{self._qualified_op_name}.")

    def __getattr__(self, overload: str) -> OpOverload:
        if overload.startswith("_") or not (self._space == "aten" or overload in self.overloads()):
            raise AttributeError(f"ops.{self} has no overload {overload!r}: {self.overloads()}")
        return _overload(self, overload)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        overloads = [_overload(self, name) for name in self.overloads()]
        if len(overloads) == 1:
            return overloads[0](*args, **kwargs)
        for overload in overloads:
            if names.look_up(overload.name())._schema.takes(args, kwargs):
                return overload(*args, **kwargs)
        raise RuntimeError(
            f"ops.{self}: none of the overloads {self.overloads()} takes these arguments; "
            "call one by name to see what it wants"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _packet, (self._space, self.__name__)

    def __str__(self) -> str:
        return f"{self._space}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"


_overload = functools.cache(OpOverload)


@functools.cache
def _packet(namespace: str, name: str) -> OpOverloadPacket:
    return OpOverloadPacket(namespace, name)


class _OpNamespace:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> OpOverloadPacket:
        if name.startswith("__") and not (self.__name__ == "aten" and name in _OPERATORS):
            raise AttributeError(name)
        if not (packet := _packet(self.__name__, name)).overloads():
            raise AttributeError(
                f"ops.{packet} is not defined. If it belongs to a C++ extension, autobit cannot "
                f'load that; write it in Python with library.custom_op("{self.__name__}::{name}")'
            )
        return packet

    def __dir__(self) -> list[str]:
        return sorted({x.partition(".")[0] for x in names.starting_with(f"{self.__name__}::")})

    def __iter__(self) -> Iterator[str]:
        return iter(dir(self))

    def __repr__(self) -> str:
        return f"<namespace ops.{self.__name__}>"


_OPERATORS = {f"__{i}{x}__" for x in ("and", "or", "xor", "lshift", "rshift") for i in ("", "i")}


class _Ops:
    """Ops by namespace and name: `ops.mine.twice(x)` calls the one defined as "mine::twice"."""

    loaded_libraries: frozenset[str] = frozenset()

    def __getattr__(self, name: str) -> _OpNamespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _OpNamespace(name))

    def load_library(self, path: object) -> NoReturn:
        """Raises OSError: a C++ extension is linked against PyTorch itself."""
        raise OSError(
            f"ops.load_library: autobit cannot load {path}, which is built for PyTorch's C++ "
            "library; write its ops in Python with library.custom_op"
        )

    def import_module(self, module: str) -> None:
        """Import a module that defines ops."""
        load_module(module)


ops = _Ops()
