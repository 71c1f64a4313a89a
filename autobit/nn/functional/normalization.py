"""Normalizations."""

from autobit.ops.normalization import batch_norm, layer_norm

__all__ = ["batch_norm", "layer_norm"]
