"""One time step of each recurrent layer, and the loop over time.

A step gets the input already projected, so that the projection of a whole sequence is one product.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from autobit.core.deferring import deferrable
from autobit.nn.functional.dropping import dropout
from autobit.ops.copies.joining import cat, stack
from autobit.ops.products.matmul import linear
from autobit.tensor import Tensor

State = tuple[Tensor, ...]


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
        return tuple(input.new_zeros(shape) for shape in shapes)
    state = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    found = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in state]
    if found != list(shapes):
        raise RuntimeError(
            f"{layer}: the hidden state is {found}; for this input, pass sizes {shapes}"
        )
    return state


def scan(
    advance: Callable[[Tensor, State], State], steps: Sequence[Tensor], start: State, reverse: bool
) -> tuple[list[Tensor], State]:
    """Each step's output, and the last state. A step with fewer rows leaves the others' state."""
    state, outputs, batch = start, [], len(start[0])
    for projected in reversed(steps) if reverse else steps:
        if (rows := len(projected)) == batch:
            state = active = advance(projected, state)
        else:
            active = advance(projected, tuple(x[:rows] for x in state))
            state = tuple(cat([new, old[rows:]]) for new, old in zip(active, state))
        outputs.append(active[0])
    return outputs[::-1] if reverse else outputs, state


def stepper(
    mode: str, weight: Tensor, bias: Tensor | None, narrowing: Tensor | None = None
) -> Callable[[Tensor, State], State]:
    """The step of one layer, given its recurrent weights and an LSTM's output projection."""
    step = KINDS[mode].step

    def advance(projected: Tensor, state: State) -> State:
        state = step(projected, linear(state[0], weight, bias), state)
        return state if narrowing is None else (linear(state[0], narrowing), state[1])

    return advance


@deferrable
def run_layers(
    mode: str,
    rows: Tensor,
    batch_sizes: list[int],
    start: State,
    all_weights: list[list[Tensor]],
    layers: int,
    dropped: float,
) -> tuple[Tensor, State]:
    """Each layer has a list of weights for each direction: two or three, and perhaps two biases."""
    runs, ends = zip(all_weights, zip(*(x.unbind() for x in start))), []
    for layer in range(layers):
        rows, sides = dropout(rows, dropped) if layer and dropped else rows, []
        for reverse in (False, True)[: len(all_weights) // layers]:
            weights, first = next(runs)
            bias_ih, bias_hh = weights[2:4] if len(weights) > 3 else (None, None)
            advance = stepper(mode, weights[1], bias_hh, weights[-1] if len(weights) % 2 else None)
            steps = linear(rows, weights[0], bias_ih).split(batch_sizes)
            outputs, last = scan(advance, steps, first, reverse)
            sides.append(cat(outputs))
            ends.append(last)
        rows = cat(sides, 1) if len(sides) > 1 else sides[0]
    return rows, tuple(stack(parts) for parts in zip(*ends))
