"""Why a trace ends early, is split, or leaves the known path, for whoever is listening."""

from __future__ import annotations

from collections import Counter
from enum import Enum

from autobit.core.listeners import Line, users_line


class Cause(Enum):
    """Each has what happens, and the remedy."""

    READ = "reads values in the middle of a step", "read them after backward, or less often"
    CHECK = "checks its values at once ({})", "nothing, since it must raise at its own line"
    SHAPE = (
        "calls {} with other shapes, strides or dtypes than before",
        "keep the dtypes, strides and count of dimensions; sizes above 1 may change",
    )
    ARGUMENT = (
        "calls {} with other arguments than before",
        "pass what changes as a tensor, or take it from a tensor that needs no gradient",
    )
    BRANCH = "calls {} where other steps do something else", "choose with autobit.where"
    OP = "calls {}, which cannot wait", "move it out of the step, or mask with autobit.where"
    FIELD = (
        "looks at, or changes, a tensor's memory or history",
        "leave grad_fn, .data and retain_grad to the steps that need them",
    )
    TAPE = (
        "needs the history of a tensor from an earlier step",
        "keep and print tensor.detach() or tensor.item()",
    )
    BACKWARD = (
        "runs backward through a tape that was not made in one piece",
        "mend the other lines here, and detach what is carried between steps",
    )
    MODE = (
        "runs under the profiler, anomaly mode, a transform or a checkpoint",
        "switch it off where speed matters",
    )
    WRITE = "writes to a tensor in a way that cannot wait", "use an in-place method, and no out="
    THREAD = "uses in another thread what the loop is computing", "hand over a clone"
    COMPILE = "calls a compiled function", "compile the whole step, or none of it"


tallies: list[Counter[tuple[Line, Cause, str]]] = []


def note(cause: Cause, function: object = None) -> None:
    if tallies:
        name = getattr(function, "name", None) or getattr(function, "__name__", "")
        for tally in tallies:
            tally[users_line(), cause, name.strip("_")] += 1
