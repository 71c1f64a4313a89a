"""Forward mode: the tangents that tensors carry, through ops, views and writes.

A tangent is an ordinary tensor, so it can be on the tape, be batched, and carry tangents of older
levels. It is never written to: a write gives the base of the written view a new `Dual`. Other views
notice, as in Note [In place on a view], and read their tangent as a window on the base's.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from threading import get_ident
from typing import Any

from autobit.core.base import layout_of, offset_of
from autobit.core.levels import Level
from autobit.core.modes import current, switched
from autobit.dispatch import Op, Operands, Params, ViewOp, below_tape
from autobit.fallbacks.transposed_jvp import fitted, is_inexact
from autobit.ops.views.dimensions import SLICE
from autobit.ops.views.strided import laid_out, take_window
from autobit.tape.backward import beside
from autobit.tape.op_nodes import preserve_saved
from autobit.tape.views import base_of, check_window, node_of
from autobit.tensor import Tensor
from autobit.transforms.pushforward import pushed_forward


class Dual:
    """A tensor's tangents by level. Those of a view hold while its `root` has the dual `seen`."""

    def __init__(self, root: Tensor | None = None) -> None:
        self.tangents: dict[int, Tensor] = {}
        self.root, self.seen = root, None if root is None else root._dual
        self._thread = get_ident()

    def check_thread(self, op: str) -> None:
        """Levels are a thread's own, so another would drop the tangents without a word."""
        if self.tangents and self._thread != get_ident():
            raise RuntimeError(
                f"{op}: an operand has a tangent that was made in another thread; "
                "call jvp or dual_level in the thread that does the work"
            )


def _parent_of(x: Tensor) -> Tensor | None:
    parent = base_of(x) if x._dual is None else x._dual.root
    return None if parent is x else parent


def _root_of(x: Tensor) -> Tensor:
    while (parent := _parent_of(x)) is not None:
        x = parent
    return x


def link_tangents(view: Tensor, source: Tensor) -> None:
    """Make a view that no view op made follow the writes to its source, and the source its own."""
    if view._dual is not None:
        root = _root_of(source)
        view._dual.root, view._dual.seen = root, root._dual


def history_of(x: Tensor) -> tuple[object, object]:
    """What changes, in either mode, when a write to the memory of `x` is differentiated."""
    return node_of(x), _root_of(x)._dual


def _window(whole: Tensor, view: Tensor, root: Tensor) -> tuple[Tensor, Tensor]:
    """A copy of a root's tangent, and the part of it that belongs to a view."""
    check_window("forward mode", view, root)
    copy = laid_out(whole, root._layout)
    offset = offset_of(view) - offset_of(root) if view._layout.size else 0
    return copy, take_window(copy, view._layout, offset)


class DualLevel(Level):
    def __init__(self) -> None:
        super().__init__()
        self._duals: weakref.WeakSet[Dual] = weakref.WeakSet()
        self._opened_in_inference = current.inference

    @property
    def is_paused(self) -> bool:
        """Inference mode inside the level makes constants; `no_grad` does not."""
        return current.inference and not self._opened_in_inference

    def older_only(self) -> AbstractContextManager[None]:
        """A block in which this level's tangents are computed."""
        return switched(duals=tuple([level for level in current.duals if level < self]))

    def tangent_of(self, x: Any) -> Tensor | None:
        if not is_inexact(x):
            return None
        dual, parent = x._dual, _parent_of(x)
        tangent = None if dual is None else dual.tangents.get(self.number)
        if parent is None or (tangent is not None and dual.seen is parent._dual):
            return tangent
        if (whole := self.tangent_of(parent)) is None:
            return None
        with self.older_only():
            return _window(whole, x, parent)[1]

    def attach(self, dual: Dual, tangent: Tensor | None, like: Tensor) -> None:
        if tangent is not None:
            with self.older_only():
                dual.tangents[self.number] = fitted(tangent, like)
            self._duals.add(dual)

    def paired(self, primal: Tensor, tangent: Tensor | None) -> Tensor:
        """A view of `primal` with this tangent, or with none, and its tangents of other levels."""
        view, dual = SLICE(primal, key=(...,)), Dual()
        for level in current.duals:
            level.attach(dual, tangent if level is self else level.tangent_of(view), view)
        view._dual = dual
        return view

    def execute(self, op: Op, operands: Operands, params: Params, target: None) -> Any:
        """Run an op, with the tangents of this level and the older ones."""
        given = {}
        if op.derivative is not None:
            given = tangents_by_level(op.derivative.variables(operands))
        with switched(duals=()):
            result = below_tape(op, operands, params)
        results = result if type(result) is tuple else (result,)
        if given:
            # Before the node is made, so that a result which it saves shares the dual.
            for x in results:
                x._dual = Dual(_root_of(operands[0]) if isinstance(op, ViewOp) else None)
        op.connect(operands, dict(params), result)
        if any(map(is_inexact, results)):
            for level, tangents in given.items():
                with level.older_only():
                    pushed = pushed_forward(op, operands, params, result, tangents)
                for x, tangent in zip(results, pushed if type(pushed) is tuple else (pushed,)):
                    level.attach(x._dual, tangent, x)
        return result

    @contextmanager
    def writing(self, target: Tensor, source: Any, since: int | None) -> Iterator[None]:
        """A block that writes `source` to `target`, which then has its tangents too."""
        tangents = {level: level.tangent_of(source) for level in current.duals}
        if since is not None:
            for node in filter(None, map(node_of, tangents_within(source))):
                preserve_saved(node, since, target._storage)
        with switched(duals=()):
            yield
        if is_inexact(target):
            replace_tangents(target, tangents)

    def close(self) -> None:
        self.live = False
        for dual in self._duals:
            dual.tangents.pop(self.number, None)


def tangents_by_level(operands: Sequence[Any]) -> dict[DualLevel, list[Tensor | None]]:
    """The operands' tangents, for each level at which there is one. The oldest comes first."""
    levels = [level for level in current.duals if not level.is_paused]
    found = {level: list(map(level.tangent_of, operands)) for level in levels}
    return {level: row for level, row in found.items() if any(x is not None for x in row)}


def tangents_within(x: Any) -> Iterator[Tensor]:
    """The tangents of `x`, and theirs."""
    for level, (tangent,) in tangents_by_level([x]).items():
        with level.older_only():
            inner = list(tangents_within(tangent))
        yield from (tangent, *inner)  # type: ignore[misc]


def replace_tangents(target: Tensor, tangents: dict[DualLevel, Tensor | None]) -> None:
    root, dual = _root_of(target), Dual()
    for level, tangent in tangents.items():
        whole = None if root is target else level.tangent_of(root)
        if root is not target and not (whole is None and tangent is None):
            with level.older_only():
                whole = root.new_zeros(()) if whole is None else whole
                whole, part = _window(whole, target, root)
                part.copy_(0 if tangent is None else fitted(tangent, part))
            tangent = whole
        level.attach(dual, tangent, root)
    if dual.tangents or root._dual is not None:
        root._dual = dual


@contextmanager
def dual_level() -> Iterator[DualLevel]:
    level = DualLevel()
    try:
        with switched(duals=(*current.duals, level)):
            yield level
    finally:
        level.close()


def checked_dual(op: str, level: DualLevel, primal: Tensor, tangent: Tensor) -> Tensor:
    """A user's value and tangent, as one tensor."""
    if layout_of(op, primal).shape != layout_of(op, tangent).shape:
        raise RuntimeError(
            f"{op}: the tangent has shape {list(tangent.shape)} and its primal "
            f"{list(primal.shape)}; pass tensors of the same size"
        )
    if (
        not (is_inexact(primal) and is_inexact(tangent))
        or tangent.is_complex() > primal.is_complex()
    ):
        raise ValueError(
            f"{op}: got a {tangent.dtype} tangent for a {primal.dtype} primal; "
            "pass floating point or complex tensors of one dtype"
        )
    return level.paired(primal, beside(op, "the tangent", tangent, primal))
