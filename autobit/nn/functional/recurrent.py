"""The recurrent layers as functions, which are named `autobit.NAME`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.base import layout_of
from autobit.nn.modules.rnn_steps import (
    KINDS,
    State,
    initial_state,
    one_step,
    run_packed,
    run_padded,
)
from autobit.tensor import Tensor

__all__ = [
    "gru",
    "gru_cell",
    "lstm",
    "lstm_cell",
    "rnn_relu",
    "rnn_relu_cell",
    "rnn_tanh",
    "rnn_tanh_cell",
]


def _cell(op: str, mode: str) -> Callable[..., Any]:
    def cell(
        input: Tensor,
        hx: Any,
        w_ih: Tensor,
        w_hh: Tensor,
        b_ih: Tensor | None = None,
        b_hh: Tensor | None = None,
    ) -> Any:
        shape = (*layout_of(op, input).shape[:-1], len(w_ih) // KINDS[mode].gates)
        state = initial_state(op, hx, [shape] * (1 + (mode == "LSTM")), input)
        state = one_step(mode, input, state, (w_ih, w_hh), (b_ih, b_hh))
        return state if mode == "LSTM" else state[0]

    cell.__name__ = cell.__qualname__ = op
    cell.__doc__ = f"One step of `{op.removesuffix('_cell')}`: the state that follows `hx`."
    return cell


def _arguments(
    mode: str,
    input: Tensor,
    steps: int,
    batch: int,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> tuple[State, list[list[Tensor]], int, float]:
    op, runs = mode.lower(), num_layers * (1 + bool(bidirectional))
    each, left_over = divmod(len(params), max(runs, 1))
    if left_over or not steps or each - 2 * has_biases not in (2, 2 + (mode == "LSTM")):
        raise RuntimeError(
            f"{op}: got {steps} steps and {len(params)} params for {runs} layers and "
            "directions; pass at least one step, and for each w_ih, w_hh and any biases"
        )
    weights = [list(params[at : at + each]) for at in range(0, len(params), each)]
    widths = (params[1].shape[1], len(params[0]) // KINDS[mode].gates)[: 1 + (mode == "LSTM")]
    start = initial_state(op, hx, [(runs, batch, width) for width in widths], input)
    return start, weights, num_layers, dropout if train else 0.0


def _packed(
    mode: str, data: Tensor, batch_sizes: Tensor | list[int], *args: Any, **kwargs: Any
) -> tuple[Tensor, State]:
    sizes = batch_sizes.tolist() if isinstance(batch_sizes, Tensor) else batch_sizes
    rest = _arguments(mode, data, len(sizes), max(sizes, default=0), *args, **kwargs)
    return run_packed(mode, data, sizes, *rest)


def _padded(
    mode: str,
    input: Tensor,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, State]:
    if layout_of(mode.lower(), input).ndim != 3:
        raise RuntimeError(f"{mode.lower()}: got shape {list(input.shape)}; pass 3 dimensions")
    input = input.transpose(0, 1) if batch_first else input
    (steps, batch, _), settings = (
        input.shape,
        (has_biases, num_layers, dropout, train, bidirectional),
    )
    rest = _arguments(mode, input, steps, batch, hx, params, *settings)
    output, state = run_padded(mode, input, *rest)
    return output.transpose(0, 1) if batch_first else output, state


def _layers(mode: str) -> Callable[..., tuple[Tensor, ...]]:
    def layers(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """The outputs and the last state of a stack of recurrent layers.

        Call it with `(input, hx, params, has_biases, num_layers, dropout, train, bidirectional,
        batch_first)`, or for packed rows with `(data, batch_sizes, hx, ..., bidirectional)`.
        """
        has_sizes = len(args) > 1 and isinstance(args[1], Tensor) and args[1].ndim == 1
        run: Callable[..., Any] = _packed if has_sizes or "batch_sizes" in kwargs else _padded
        output, state = run(mode, *args, **kwargs)
        return output, *state

    layers.__name__ = layers.__qualname__ = mode.lower()
    return layers


gru, gru_cell = _layers("GRU"), _cell("gru_cell", "GRU")
lstm, lstm_cell = _layers("LSTM"), _cell("lstm_cell", "LSTM")
rnn_relu, rnn_relu_cell = _layers("RNN_RELU"), _cell("rnn_relu_cell", "RNN_RELU")
rnn_tanh, rnn_tanh_cell = _layers("RNN_TANH"), _cell("rnn_tanh_cell", "RNN_TANH")
