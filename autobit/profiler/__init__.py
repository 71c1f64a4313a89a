"""Where the time and the memory go, and which lines make copies of bit views."""

from autobit.profiler import profiler as profiler
from autobit.profiler.events import Event, observe, record_function
from autobit.profiler.profiles import (
    ProfilerActivity,
    kineto_available,
    profile,
    supported_activities,
    tensorboard_trace_handler,
)
from autobit.profiler.schedules import ProfilerAction, schedule

__all__ = [
    "Event",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "observe",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
