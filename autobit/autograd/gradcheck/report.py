"""What a failed check knows, as data and as a message."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from autobit.autograd.report_display import as_html
from autobit.core.layout import Array


def _nothing() -> Array:
    return np.empty((0, 0))


@dataclass(eq=False)
class GradcheckReport:
    """Why a gradient check failed. `str()` of it is the message.

    `analytic` and `numeric` are the Jacobian of `output` with respect to `input`, from the
    derivative under test and from finite differences. A row is an element of the flattened output
    and a column one of the input; a complex element takes two, its real and its imaginary part.
    When `fast_mode` fails on a large function they are a sample that includes the worst entry, and
    `rows` and `columns` say which. Where two runs disagree and no Jacobian does, each is one row:
    what was found, and what was expected. They are empty after an exception.
    """

    problem: str
    input: int | str | None = None  # a position, or the name of a parameter
    output: int | str | None = None  # for gradgradcheck, the input whose gradient is wrong
    analytic: Array = field(default_factory=_nothing, repr=False)
    numeric: Array = field(default_factory=_nothing, repr=False)
    rows: Array | None = field(default=None, repr=False)
    columns: Array | None = field(default=None, repr=False)
    worst: tuple[int, int] | None = None  # an index into `analytic` and `numeric`
    details: tuple[str, ...] = ()
    cause: str | None = None
    explanation: str = ""
    factor: complex | None = None  # for a constant factor, the gradient over the right one
    node: str | None = None
    line: str | None = None  # "file:number", where the user's code made that node

    def __str__(self) -> str:
        lines = list(self.details)
        if self.cause:
            lines.append(f"Likely cause: {self.explanation}")
        return "\n  ".join([self.problem, *lines])

    def _repr_html_(self) -> str:
        return as_html(self)


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences, or with itself. `report` has the evidence."""

    def __init__(self, report: GradcheckReport | str) -> None:
        super().__init__(str(report))
        self.report = GradcheckReport(report) if isinstance(report, str) else report
