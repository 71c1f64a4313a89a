"""The path from which libraries import the hook of `nn.utils.spectral_norm`."""

from autobit.nn.utils.reparametrization import SpectralNorm, remove_spectral_norm, spectral_norm

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]
