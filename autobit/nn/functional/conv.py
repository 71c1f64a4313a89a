"""Convolutions."""

from autobit.ops.convolution import conv1d, conv2d, conv3d

__all__ = ["conv1d", "conv2d", "conv3d"]
