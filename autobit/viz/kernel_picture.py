"""The kernels that a compiled function replays."""

from __future__ import annotations

from collections import Counter
from typing import Any

from autobit.compiler.explanation import Explanation, StepOutline
from autobit.display.tensors import bit_badges
from autobit.viz import labels
from autobit.viz.diagram import FOLDED, Arrow, Box, checked_limit, picture_of
from autobit.viz.picture import Picture


def kernels(compiled: Any, *, limit: int = 60) -> Picture:
    """Draw the latest program of a compiled function or module, or of its `explain()` report.

    Each box is a native loop, with the work that was fused into it and the bits that became signs,
    or else a step that runs in Python. Boxes beyond `limit` are left out of the middle.
    """
    checked_limit("kernels", limit)
    function = getattr(compiled, "_compiled_call_impl", None) or compiled
    report = function.explain() if hasattr(function, "explain") else function
    if not isinstance(report, Explanation):
        raise TypeError(
            f"kernels: got a {type(compiled).__name__}; pass what autobit.compile returned"
        )
    if report._outline is None and report._is_deferred:
        return picture_of([Box("no program", ["its calls are not replayed; see explain()"])], limit)
    if report._outline is None:
        raise RuntimeError(f"kernels: there is no program to draw. {report}")
    boxes: list[Box] = []
    for step in report._outline:
        box = _box(step)
        box.arrows = [Arrow(boxes[x]) for x in step.after]
        boxes.append(box)
    return picture_of(boxes or [Box("no kernels", ["the results are views"])], limit)


def _box(step: StepOutline) -> Box:
    if not step.native:
        return Box(step.work[0], ["in Python"], labels.GREY, counts=Counter(["Python step"]))
    work = [name if n == 1 else f"{n} {name}" for name, n in Counter(step.work).items()]
    box = Box(", ".join(work), [f"loops {list(step.loops)}"], counts=Counter(kernel=1))
    box.fill = labels.BLUE if len(step.work) > 1 else labels.PLAIN
    if step.bits:
        box.badges = [*dict.fromkeys(x for bits in step.bits for x in bit_badges(bits)), FOLDED]
        box.counts["folded bit"] = sum(bits.bit_count() for bits in step.bits)
    return box
