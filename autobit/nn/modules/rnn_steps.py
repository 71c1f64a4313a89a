"""One time step of each recurrent layer, and the scan over time.

A step gets the input already projected, so that the projection of a whole sequence is one product.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autobit.core.base import wrap
from autobit.core.deferring import deferrable
from autobit.core.layout import Array
from autobit.nn.functional.dropping import dropout
from autobit.ops.copies.joining import cat, stack
from autobit.ops.loops.scan import scan
from autobit.ops.products.matmul import linear
from autobit.tensor import Tensor

State = tuple[Tensor, ...]
# Packed steps are padded, in stretches that waste no more rows than they use, or than this.
_FEW_ROWS = 1024


def _gru(projected: Tensor, recurrent: Tensor, state: State) -> State:
    sizes = [2 * state[0].shape[-1], state[0].shape[-1]]
    (gates, proposal), (more_gates, memory) = projected.split(sizes, -1), recurrent.split(sizes, -1)
    reset, keep = (gates + more_gates).sigmoid().chunk(2, -1)
    fresh = (proposal + reset * memory).tanh()
    return (fresh + keep * (state[0] - fresh),)


def _lstm(projected: Tensor, recurrent: Tensor, state: State) -> State:
    admit, keep, proposal, emit = (projected + recurrent).chunk(4, -1)
    cell = keep.sigmoid() * state[1] + admit.sigmoid() * proposal.tanh()
    return emit.sigmoid() * cell.tanh(), cell


class Kind(NamedTuple):
    gates: int
    step: Callable[[Tensor, Tensor, State], State]


KINDS = {
    "RNN_TANH": Kind(1, lambda projected, recurrent, _: ((projected + recurrent).tanh(),)),
    "RNN_RELU": Kind(1, lambda projected, recurrent, _: ((projected + recurrent).relu(),)),
    "GRU": Kind(3, _gru),
    "LSTM": Kind(4, _lstm),
}


def mode_of(layer: str, nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"{layer}: nonlinearity is {nonlinearity!r}; pass 'tanh' or 'relu'")
    return f"RNN_{nonlinearity.upper()}"


def initial_state(
    layer: str, given: object, shapes: Sequence[tuple[int, ...]], input: Tensor
) -> State:
    """The caller's state as a tuple, once it is seen to have these shapes, or else zeros."""
    if given is None:
        zeros = {shape: input.new_zeros(shape) for shape in dict.fromkeys(shapes)}
        return tuple([zeros[shape] for shape in shapes])
    state = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    found = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in state]
    if found != list(shapes):
        raise RuntimeError(
            f"{layer}: the hidden state is {found}; for this input, pass sizes {shapes}"
        )
    return state


@deferrable
def one_step(
    mode: str, input: Tensor, state: State, weights: State, biases: tuple[Tensor | None, ...]
) -> State:
    """The weight and the bias for the input come before those for the state."""
    projected, recurrent = map(linear, (input, state[0]), weights, biases)
    return KINDS[mode].step(projected, recurrent, state)


class _Body(NamedTuple):
    """It carries the next step's recurrent product too, so the backward scan need not redo that."""

    mode: str
    is_masked: bool
    has_bias: bool
    ends_in_product: bool = True

    def __call__(self, recurrent: Tensor, *others: Tensor) -> State:
        rest = iter(others)
        old = tuple([next(rest) for _ in range(1 + (self.mode == "LSTM"))])
        state = KINDS[self.mode].step(next(rest), recurrent, old)
        is_active = next(rest) if self.is_masked else None
        weight, bias = next(rest), next(rest) if self.has_bias else None
        for narrowing in rest:
            state = linear(state[0], narrowing), state[1]
        if is_active is not None:
            state = tuple([x.where(is_active, y) for x, y in zip(state, old)])
        return linear(state[0], weight, bias), *state, state[0]


def _one_way(
    mode: str, input: Tensor, mask: Tensor | None, first: State, weights: list[Tensor], back: bool
) -> tuple[Tensor, State]:
    """The weights are two or three, with perhaps two biases after the second."""
    bias_ih, bias = weights[2:4] if len(weights) > 3 else (None, None)
    if bias_ih is not None and mode != "GRU":
        bias_ih, bias = bias_ih + bias, None
    (_, *last), (outputs,) = scan(
        _Body(mode, mask is not None, bias is not None),
        [linear(first[0], weights[1], bias), *first],
        [x for x in (linear(input, weights[0], bias_ih), mask) if x is not None],
        [x for x in (weights[1], bias) if x is not None] + weights[-1:] * (len(weights) % 2),
        [(first[0]._layout.shape, first[0]._dtype)],
        reverse=back,
        sums=0,
        lends_carries=True,
    )
    return outputs, tuple(last)


def _stacked(
    run: Callable[..., tuple[Tensor, State]],
    input: Tensor,
    start: State,
    all_weights: list[list[Tensor]],
    layers: int,
    dropped: float,
) -> tuple[Tensor, State]:
    runs, ends = zip(all_weights, zip(*(x.unbind() for x in start))), []
    for layer in range(layers):
        input, sides = dropout(input, dropped) if layer and dropped else input, []
        for reverse in (False, True)[: len(all_weights) // layers]:
            weights, first = next(runs)
            outputs, last = run(input, first, weights, reverse)
            sides.append(outputs)
            ends.append(last)
        input = cat(sides, -1) if len(sides) > 1 else sides[0]
    return input, tuple(stack(parts) for parts in zip(*ends))


@deferrable
def run_padded(
    mode: str,
    input: Tensor,
    start: State,
    all_weights: list[list[Tensor]],
    layers: int,
    dropped: float,
) -> tuple[Tensor, State]:
    """On (steps, batch, features). Each layer has a list of weights for each direction."""

    def run(input: Tensor, first: State, weights: list[Tensor], back: bool) -> tuple[Tensor, State]:
        return _one_way(mode, input, None, first, weights, back)

    return _stacked(run, input, start, all_weights, layers, dropped)


class Stretch(NamedTuple):
    """Some steps of a packed sequence, as (steps, batch) with the batch of the first."""

    rows: Tensor  # where each lies among the packed rows
    is_active: Tensor  # with a last dimension of 1
    active: Tensor  # the places that are, counted through


def stretches_of(batch_sizes: Sequence[int]) -> list[Stretch]:
    """The last active row of a step stands in for its padding."""
    sizes: Array = np.array(batch_sizes, np.int64)
    starts, found = np.cumsum(sizes) - sizes, []
    while len(sizes):
        used, waste = np.cumsum(sizes), np.cumsum(sizes[0] - sizes)
        count = int(np.flatnonzero(waste <= used + _FEW_ROWS)[-1]) + 1
        columns, counts = np.arange(sizes[0]), sizes[:count, None]
        is_active = columns < counts
        rows = starts[:count, None] + np.minimum(columns, counts - 1)
        found.append(Stretch(*map(wrap, (rows, is_active[..., None], np.flatnonzero(is_active)))))
        sizes, starts = sizes[count:], starts[count:]
    return found


def run_packed(
    mode: str,
    data: Tensor,
    batch_sizes: Sequence[int],
    start: State,
    all_weights: list[list[Tensor]],
    layers: int,
    dropped: float,
) -> tuple[Tensor, State]:
    if (
        sum(batch_sizes) != len(data)
        or sorted(batch_sizes)[::-1] != [*batch_sizes]
        or not batch_sizes[-1] > 0
    ):
        raise RuntimeError(
            f"{mode.lower()}: got batch sizes {list(batch_sizes)} for {len(data)} rows; pass "
            "positive ones that add up to that, and that do not increase"
        )
    stretches = [Stretch(*(x.to(data.device) for x in each)) for each in stretches_of(batch_sizes)]
    return _run_stretches(mode, data, [*map(tuple, stretches)], start, all_weights, layers, dropped)


@deferrable
def _run_stretches(
    mode: str,
    data: Tensor,
    stretches: list[tuple[Tensor, ...]],
    start: State,
    all_weights: list[list[Tensor]],
    layers: int,
    dropped: float,
) -> tuple[Tensor, State]:
    def run(input: Tensor, state: State, weights: list[Tensor], back: bool) -> tuple[Tensor, State]:
        step, parts = -1 if back else 1, []
        for rows, is_active, active in stretches[::step]:
            batch = rows.shape[1]
            is_whole = batch == state[0].shape[0]
            first = state if is_whole else tuple([x[:batch] for x in state])
            outputs, last = _one_way(mode, input[rows], is_active, first, weights, back)
            state = last if is_whole else tuple([cat([x, y[batch:]]) for x, y in zip(last, state)])
            parts.append(outputs.flatten(0, 1).index_select(0, active))
        return cat(parts[::step]) if len(parts) > 1 else parts[0], state

    return _stacked(run, data, start, all_weights, layers, dropped)
