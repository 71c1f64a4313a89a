"""The profiler under PyTorch's older spelling."""

from __future__ import annotations

from typing import Any, Self

from autobit.profiler import (
    Event as FunctionEvent,
    ProfilerActivity,
    kineto_available as kineto_available,
    profiles,
    record_function,
)
from autobit.profiler.tables import Events

__all__ = ["EventList", "FunctionEvent", "emit_itt", "emit_nvtx", "profile", "record_function"]

EventList = Events


class profile(profiles.profile):
    """`autobit.profiler.profile`, which records nothing unless `enabled`, and prints as a table."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        use_cpu: bool = True,
        use_kineto: bool = False,
        **options: Any,
    ) -> None:
        activities = [ProfilerActivity.CPU] * use_cpu
        if use_cuda or use_device not in (None, "cpu") or not use_cpu:
            activities.append(ProfilerActivity.CUDA)
        super().__init__(activities=activities, **options)
        self.enabled = enabled

    def __enter__(self) -> Self:
        return super().__enter__() if self.enabled else self

    def __exit__(self, *exception: object) -> None:
        if self.enabled:
            self.stop()

    @property
    def function_events(self) -> Events:
        """`events()`."""
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        """The time inside any event, in microseconds."""
        return self.events().self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        """`events().table(...)`."""
        return self.events().table(*args, **kwargs)

    def __str__(self) -> str:
        return self.table()


class emit_nvtx:
    """A block for NVIDIA's profilers. Only a disabled one can be entered."""

    def __init__(self, enabled: bool = True, record_shapes: bool = False) -> None:
        self.enabled, self.record_shapes = enabled, record_shapes

    def __enter__(self) -> None:
        if self.enabled:
            raise RuntimeError(
                f"{type(self).__name__}: autobit emits no ranges for outside profilers; pass "
                "enabled=False, or use autobit.profiler.profile"
            )

    def __exit__(self, *exception: object) -> None:
        pass


class emit_itt(emit_nvtx):
    """The same for Intel's profilers."""


def _profiler_enabled() -> bool:
    """Whether a profile is running in this thread."""
    return bool(profiles.running_profiles())


def _disable_profiler() -> None:
    """Stop the profiles that are running in this thread."""
    for running in profiles.running_profiles():
        running.stop()
