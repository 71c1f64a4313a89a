"""Signal processing."""

from autobit.signal import windows as windows
