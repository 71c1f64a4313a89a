"""The profiler under PyTorch's older spelling."""

from __future__ import annotations

from typing import Any, Self

from autobit.profiler import ProfilerActivity, profiles, record_function
from autobit.profiler.tables import Events

__all__ = ["profile", "record_function"]


class profile(profiles.profile):
    """`autobit.profiler.profile`, which records nothing unless `enabled`, and prints as a table."""

    def __init__(self, enabled: bool = True, *, use_cuda: bool = False, **options: Any) -> None:
        activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * use_cuda]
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
