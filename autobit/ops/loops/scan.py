"""A recurrence as one op. Its derivative is the same op, run backwards on the body's adjoint.

A body takes the carried tensors, one step of each sequence, and the constants. It returns the next
carried tensors and then one step of each output. It is hashable, and uses nothing else.
One that `ends_in_product` has, as its first result, its second times its first constant transposed,
plus anything else; and it makes no other use of that constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core import dtypes
from autobit.core.base import alias
from autobit.core.deferring import Frozen
from autobit.core.device import CUDA
from autobit.core.layout import Array, Layout, Shape
from autobit.core.modes import call_switched, current, grad_modes
from autobit.dispatch import Op, Traits
from autobit.ops.as_programs import compiled, plainly_on
from autobit.ops.copies.joining import cat, stack
from autobit.ops.creation.filled import filled_like
from autobit.tape import engine
from autobit.tape.nodes import Leaf
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Body = Any  # see above
Kind = tuple[Shape, dtypes.dtype]  # of one step of an output

# So few are not worth a compilation.
MOST_UNROLLED = 4
# The gradient of a larger weight is one product after the loop: its sum would leave the cache.
_MOST_SUMMED_BYTES = 1 << 20


def is_transformed() -> bool:
    """Whether ops are in a mode that a compiled body would not follow."""
    return bool(current.vmaps or current.duals or current.autocast)


class Form(NamedTuple):
    """How many of the operands are carried and how many are sequences, and the outputs."""

    carries: int
    sequences: int
    outputs: tuple[dtypes.dtype, ...]
    reverse: bool
    # Its last results are then the carried tensors between the steps, both ends included.
    keeps: bool
    # If the body treats the samples of a batch apart: how many of the last carried tensors are
    # sums over them. All the others, and the sequences' steps, have the batch first.
    sums: int | None

    def split(self, operands: Sequence[Any]) -> tuple[Any, Any, Any]:
        end = self.carries + self.sequences
        return operands[: self.carries], operands[self.carries : end], operands[end:]


def interpreted(*operands: Array, loop: Frozen, shapes: Any) -> tuple[Array, ...]:
    body, form = loop

    def keeping(*tensors: Tensor) -> list[Tensor]:
        results = [*body(*tensors)]
        return results + results[: form.carries * form.keeps]

    def run(*tensors: Tensor) -> list[Tensor]:
        finals, steps = unrolled(keeping, *form.split(tensors), reverse=form.reverse)
        count, step = len(form.outputs), -1 if form.reverse else 1
        kept = [cat([first[None], x][::step]) for first, x in zip(tensors, steps[count:])]
        return [*finals, *steps[:count], *kept]

    return plainly_on(run, *operands)


def _scan(*operands: Array, **params: Any) -> tuple[Array, ...]:
    return compiled(_SCAN, operands, params) or interpreted(*operands, **params)


def _layouts(*operands: Layout, loop: Frozen, shapes: Any) -> tuple[Layout, ...]:
    """`loop` is the body and the form. `shapes` are those of one step of the outputs."""
    _, form = loop
    carries, (first, *_), _ = form.split(operands)
    turns = first.shape[0]
    return (
        *(Layout.dense(x.dtype, x.shape) for x in carries),
        *(Layout.dense(x._numpy, (turns, *shape)) for shape, x in zip(shapes, form.outputs)),
        *(Layout.dense(x.dtype, (turns + 1, *x.shape)) for x in carries if form.keeps),
    )


def _as_variable(x: Tensor, records: bool) -> Tensor:
    """The same values under a node of their own."""
    if records and x.requires_grad:
        return x.view(x._layout.shape)
    twin = alias(x)
    twin._node = Leaf(twin)
    return twin


class _Adjoint(NamedTuple):
    """The body of the backward scan, which works the body's step out again.

    It carries the gradients of the carried tensors, and the sums of those of the constants. Its
    sequences are the gradients that are `given`, and then the body's first arguments.
    """

    body: Body
    carries: int
    sequences: int
    wanted: tuple[bool, ...]  # for each argument of the body
    given: tuple[bool, ...]  # for each output, and then each carried tensor before the step
    shows_seed: bool  # whether its last output is the gradient of the body's first result

    @property
    def can_fail(self) -> bool:
        return getattr(self.body, "can_fail", False)

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        count, end, rest = self.carries, self.carries + self.sequences, iter(tensors)
        seeds = [next(rest) if x else None for x in self.wanted[:count]]
        sums = [next(rest) if x else None for x in self.wanted[end:]]
        seeds += [next(rest) if x else None for x in self.given]
        grads = call_switched(
            grad_modes(True, False), self._pull, [*rest], seeds, current.recording
        )
        totals = [total + x for total, x in zip(sums, grads[end:]) if total is not None]
        results = *grads[:count], *totals, *grads[count:end], *seeds[: self.shows_seed]
        return [x for x in results if x is not None]

    def _pull(self, arguments: list[Tensor], seeds: list[Any], records: bool) -> list[Any]:
        arguments = [_as_variable(x, records) if y else x for x, y in zip(arguments, self.wanted)]
        nodes = [node_of(x) if wanted else None for x, wanted in zip(arguments, self.wanted)]
        results = map(node_of, [*self.body(*arguments), *arguments[: self.carries]])
        roots = [(x, seed) for x, seed in zip(results, seeds) if x and seed is not None]
        found = engine.gradients(roots, {*filter(None, nodes)}, records, records)
        return [
            node and (found[node] if node in found else filled_like(x, 0, x._layout.shape))
            for x, node in zip(arguments, nodes)
        ]


def _backward(
    grads: list[Any],
    operands: Any,
    out: Any,
    needs: list[bool],
    loop: Frozen,
    shapes: Any,
) -> list[Any]:
    body, form = loop
    carries, sequences, constants = form.split(operands)
    count, end = form.carries, form.carries + len(form.outputs)
    if not form.keeps:
        out = _op_for(body).results(
            *operands, loop=Frozen([body, form._replace(keeps=True, sums=None)]), shapes=shapes
        )
    before, last = (slice(1, None), 0) if form.reverse else (slice(-1), -1)
    wanted = [*(dtypes.is_inexact(x._dtype) for x in carries), *needs[count:]]
    weight = count + form.sequences
    is_late = getattr(body, "ends_in_product", False) and wanted[weight]
    if is_late := is_late and operands[weight]._layout.nbytes > _MOST_SUMMED_BYTES:
        wanted[weight] = False
    of_kept = grads[end:] or [None] * count
    seeds = []
    for x, final, kept in compress(zip(carries, grads, of_kept), wanted):
        seed = filled_like(x, 0, x._layout.shape) if final is None else final
        seeds.append(seed if kept is None else seed + kept[last])
    given = [*grads[count:end], *(None if x is None else x[before] for x in of_kept)]
    _, varying, summed = form.split(wanted)
    totals = [filled_like(x, 0, x._layout.shape) for x in compress(constants, summed)]
    are_given = tuple([x is not None for x in given])
    stepped = [*compress(sequences, varying), *out[end : end + is_late]]
    finals, steps = scan(
        _Adjoint(body, count, form.sequences, tuple(wanted), are_given, is_late),
        [*seeds, *totals],
        [*(x for x in given if x is not None), *(x[before] for x in out[end:]), *sequences],
        constants,
        [(x._layout.shape[1:], x._dtype) for x in stepped],
        reverse=not form.reverse,
        sums=len(totals) if form.sums == 0 else None,
    )
    if is_late:
        after = out[end + 1][:-1] if form.reverse else out[end + 1][1:]
        steps = [*steps[:-1], steps[-1].flatten(0, -2).mT @ after.flatten(0, -2).conj()]
        wanted[weight] = True
    found = iter([*finals[: len(seeds)], *steps, *finals[len(seeds) :]])
    return [next(found) if x else None for x in wanted]


_TRAITS: Traits = {"shape": _layouts, "takes_narrow_floats": True, "lowering": "loops.scan"}
_SCAN = Op("scan", _scan, joint=_backward, **(_TRAITS | {"can_fail": False}))
_FALLIBLE_SCAN = Op("fallible_scan", _scan, joint=_backward, **_TRAITS)


def _op_for(body: Body) -> Op:
    """A body says if some values make it raise, as a bad index does."""
    return _FALLIBLE_SCAN if getattr(body, "can_fail", False) else _SCAN


def unrolled(
    body: Body,
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    constants: Sequence[Tensor],
    *,
    reverse: bool,
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """`scan` by a loop in Python."""
    step, steps = -1 if reverse else 1, []
    for items in [*zip(*(x.unbind() for x in sequences))][::step]:
        results = body(*carries, *items, *constants)
        carries = results[: len(carries)]
        steps.append(results[len(carries) :])
    return carries, [stack(x) for x in zip(*steps[::step])]


def scan(
    body: Body,
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    constants: Sequence[Tensor],
    outputs: Sequence[Kind],
    *,
    reverse: bool = False,
    sums: int | None = None,
    lends_carries: bool = False,
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """The last carried tensors, and the outputs. There is at least one sequence, and one step.

    For `sums`, see `Form`. A caller that will not change the carried tensors may have them lent.
    """
    first = sequences[0]._layout
    if is_transformed() or first.shape[0] <= MOST_UNROLLED or first.device is CUDA:
        return unrolled(body, carries, sequences, constants, reverse=reverse)
    operands, count = (*carries, *sequences, *constants), len(carries)
    keeps = current.recording and any(x.requires_grad for x in operands)
    form = Form(
        count,
        len(sequences),
        tuple([x for _, x in outputs]),
        reverse,
        keeps,
        None if keeps and sums else sums,
    )
    shapes = tuple([shape for shape, _ in outputs])
    results = _op_for(body).results(*operands, loop=Frozen([body, form]), shapes=shapes)
    results = results[: count + len(outputs)]
    if keeps:
        lent = count * lends_carries  # the rest the caller is free to change
        results = (*results[:lent], *[x.clone() for x in results[lent:]])
    return results[:count], results[count:]
