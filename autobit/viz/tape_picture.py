"""The tape behind a result, collapsed by module where it is large."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from autobit.core.shapes import as_int
from autobit.nn import Module
from autobit.tape.nodes import Node
from autobit.tape.views import node_of
from autobit.tensor import Tensor
from autobit.viz.diagram import Box, checked_limit, merged, picture_of, summary
from autobit.viz.names import Names, named_things
from autobit.viz.picture import Picture
from autobit.viz.recording import Recording
from autobit.viz.tape_boxes import TapeBoxes


def tape(
    result: Tensor | Iterable[Tensor],
    params: Module | Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
    *,
    recording: Recording | None = None,
    depth: int | None = None,
    limit: int = 40,
) -> Picture:
    """Draw the ops that a result, or several, came from. This works before and after backward.

    `params` gives the names: a module, or a dict of tensors and modules. A `recording` of the
    forward and backward passes adds what the tape does not keep. Modules `depth` levels below the
    model are one box each; by default, that is the deepest level that needs at most `limit` boxes.
    Boxes beyond the limit are left out of the middle.
    """
    checked_limit("tape", limit)
    if depth is not None and as_int("tape", "depth", depth) < 0:
        raise ValueError(f"tape: depth is {depth}; pass 0 or more")
    if not isinstance(recording, Recording | None):
        raise TypeError(f"tape: recording is a {type(recording).__name__}; pass a viz.Recording")
    roots, names = _roots(result), Names()
    if params is not None:
        given = {"": params} if isinstance(params, Module) else params
        for name, thing in named_things("tape", given, (Tensor, Module)):
            names.add(name, thing)
    whole = TapeBoxes(roots, names, recording._notes if recording else None)
    if depth is not None:
        return picture_of(_collapsed(whole, depth), limit)
    boxes = whole.boxes
    for level in range(max(len(box.frames) for box in boxes) - 1, 0, -1):
        if len(boxes) > limit:
            boxes = _collapsed(whole, level)
    return picture_of(boxes, limit)


def _roots(result: Any) -> list[Node]:
    if isinstance(result, Mapping):
        result = result.values()
    several = isinstance(result, Iterable) and not isinstance(result, Tensor)
    results = list(result) if several else [result]
    for x in results:
        if not isinstance(x, Tensor):
            raise TypeError(f"tape: got a {type(x).__name__}; pass a tensor, or a list of them")
    roots = [node for node in map(node_of, results) if node is not None]
    if not roots:
        raise RuntimeError(
            "tape: the result does not require grad, so it has no tape; call requires_grad_() on "
            "the inputs, and compute outside no_grad"
        )
    return roots


def _collapsed(whole: TapeBoxes, depth: int) -> list[Box]:
    """One box for each unbroken run of ops in a module at this depth, so no arrow leads back."""
    inputs: dict[Box, list[Box]] = {}
    for box, reader in whole.readers.items():
        inputs.setdefault(reader, []).append(box)
    summaries: dict[Box, Box] = {}
    ops = [box for box in whole.boxes if box.counts["op"]]
    for frames, run in itertools.groupby(ops, lambda box: box.frames[: depth + 1]):
        if len(frames) > depth:
            members = [box for op in run for box in (*inputs.get(op, ()), op)]
            stand_in = summary(frames[-1].title, members, frames[:-1])
            stand_in.details = [", ".join(stand_in.details), *whole.results[members[-1]]]
            summaries.update(dict.fromkeys(members, stand_in))
    return merged(whole.boxes, summaries)
