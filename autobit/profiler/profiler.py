"""The profiler, under the name that PyTorch has for its module."""

from autobit.profiler.profiles import (
    ProfilerActivity as ProfilerActivity,
    profile as profile,
    supported_activities as supported_activities,
    tensorboard_trace_handler as tensorboard_trace_handler,
)
from autobit.profiler.schedules import ProfilerAction as ProfilerAction, schedule as schedule


def _default_schedule_fn(step: int) -> ProfilerAction:
    """The schedule that records every step."""
    return ProfilerAction.RECORD
