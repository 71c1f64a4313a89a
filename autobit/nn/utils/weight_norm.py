"""The path from which libraries import the hook of `nn.utils.weight_norm`."""

from autobit.nn.utils.reparametrization import WeightNorm, remove_weight_norm, weight_norm

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]
