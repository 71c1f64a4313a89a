"""The questions by which a script picks its device. autobit runs on the CPU only."""

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    """Always false, whatever the machine has."""
    return False


def device_count() -> int:
    """The number of CUDA devices that autobit can use: none."""
    return 0
