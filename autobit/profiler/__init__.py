"""Where the time and the memory go, and which lines make copies of bit views."""

from autobit.profiler.events import Event, observe, record_function
from autobit.profiler.profiles import ProfilerActivity, profile
from autobit.profiler.schedules import ProfilerAction, schedule

__all__ = [
    "Event",
    "ProfilerAction",
    "ProfilerActivity",
    "observe",
    "profile",
    "record_function",
    "schedule",
]
