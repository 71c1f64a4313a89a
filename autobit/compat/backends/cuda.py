"""The switches of CUDA's kernels, which autobit does not have."""

from types import SimpleNamespace

matmul = SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
    fp32_precision="none",
)


def is_built() -> bool:
    """Always false."""
    return False


def enable_flash_sdp(enabled: bool) -> None:
    """Does nothing: attention has one implementation."""


enable_math_sdp = enable_mem_efficient_sdp = enable_cudnn_sdp = enable_flash_sdp
