"""The one device, for scripts that ask every device the same questions."""

from autobit.compat.cpu import amp

__all__ = ["amp", "device_count", "is_available"]


def is_available() -> bool:
    """Always true."""
    return True


def device_count() -> int:
    """Always 1, however many cores there are."""
    return 1
