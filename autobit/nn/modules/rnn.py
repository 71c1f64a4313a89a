"""Recurrent layers that run over whole sequences."""

from __future__ import annotations

import warnings
from typing import Any

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import DeviceLike
from autobit.core.layout import Shape
from autobit.core.modes import autocasting
from autobit.nn import init
from autobit.nn.modules.module import Module
from autobit.nn.modules.rnn_cells import (
    GRUCell as GRUCell,
    LSTMCell as LSTMCell,
    RNNCell as RNNCell,
    RNNCellBase as RNNCellBase,
)
from autobit.nn.modules.rnn_steps import (
    KINDS,
    State,
    initial_state,
    mode_of,
    run_packed,
    run_padded,
)
from autobit.nn.parameter import Parameter
from autobit.nn.utils.rnn import PackedSequence
from autobit.ops.creation.filled import empty
from autobit.tensor import Tensor

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_DEFAULTS = {
    "proj_size": 0,
    "num_layers": 1,
    "bias": True,
    "batch_first": False,
    "dropout": 0,
    "bidirectional": False,
}


def _apply_permutation(tensor: Tensor, permutation: Tensor, dim: int = 1) -> Tensor:
    return tensor.index_select(dim, permutation)


class RNNBase(Module):
    """A stack of recurrent layers. It returns the top layer's outputs, and the last states.

    The input is (steps, batch, features), with or without the batch, or a `PackedSequence`. A state
    is (layers * directions, batch, size). `dropout` acts between layers.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        self._check_settings()
        rows, width, sides = (
            KINDS[mode].gates * hidden_size,
            proj_size or hidden_size,
            1 + bidirectional,
        )
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (rows, width * sides if layer else input_size),
                "weight_hh": (rows, width),
            }
            if bias:
                shapes.update(bias_ih=(rows,), bias_hh=(rows,))
            if proj_size:
                shapes.update(weight_hr=(proj_size, hidden_size))
            for suffix in ("", "_reverse")[:sides]:
                self._all_weights.append([f"{kind}_l{layer}{suffix}" for kind in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values()):
                    setattr(self, name, Parameter(empty(shape, dtype=dtype, device=device)))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _check_settings(self) -> None:
        rules = {
            "mode": (self.mode in KINDS, f"one of {list(KINDS)}"),
            "hidden_size": (self.hidden_size > 0, "a positive number"),
            "num_layers": (self.num_layers > 0, "a positive number"),
            "dropout": (0 <= self.dropout <= 1, "a probability"),
            "proj_size": (
                0 <= self.proj_size < (self.hidden_size if self.mode == "LSTM" else 1),
                "0, or for an LSTM less than hidden_size",
            ),
        }
        layer = self._get_name()
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise ValueError(f"{layer}: {name} is {getattr(self, name)!r}; pass {wanted}")
        if self.dropout and self.num_layers == 1:
            warnings.warn(
                f"{layer}: dropout acts between layers, so it needs num_layers > 1", stacklevel=4
            )

    def reset_parameters(self) -> None:
        """Draw every weight uniformly within `1 / sqrt(hidden_size)` of zero."""
        bound = self.hidden_size**-0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def flatten_parameters(self) -> None:
        """Does nothing: only cuDNN needs the weights in one block."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._flat_weights_names]

    @_flat_weights.setter
    def _flat_weights(self, weights: list[Tensor]) -> None:
        for name, weight in zip(self._flat_weights_names, weights):
            if getattr(self, name, None) is not weight:
                setattr(self, name, weight)

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Raise unless this is a batch of sequences, or with `batch_sizes` their packed rows."""
        rank, dtype = 3 if batch_sizes is None else 2, self._flat_weights[0].dtype
        if input.dtype != dtype and not autocasting:
            raise ValueError(f"{self._get_name()}: the input is {input.dtype}; pass {dtype}")
        if input.ndim != rank or input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"{self._get_name()}: the input has shape {list(input.shape)}; pass {rank} "
                f"dimensions, the last of input_size {self.input_size}"
            )

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> Shape:
        """The shape of the state `h` for this input."""
        batch = input.shape[not self.batch_first] if batch_sizes is None else int(batch_sizes[0])
        return len(self._all_weights), batch, self.proj_size or self.hidden_size

    def check_hidden_size(
        self, hx: Tensor, expected_hidden_size: Shape, msg: str = "pass a state of shape {}, not {}"
    ) -> None:
        """Raise unless the state has this shape. `msg` is filled with it and the actual one."""
        if hx.shape != tuple(expected_hidden_size):
            raise RuntimeError(msg.format(expected_hidden_size, list(hx.shape)))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raise unless the input and the state fit the layer."""
        self.check_input(input, batch_sizes)
        self.check_hidden_size(hidden, self.get_expected_hidden_size(input, batch_sizes))

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """A state, or a tuple of them, with the batch in another order."""
        if permutation is None:
            return hx
        if isinstance(hx, Tensor):
            return _apply_permutation(hx, permutation)
        return tuple(_apply_permutation(x, permutation) for x in hx)

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        name, packed = self._get_name(), isinstance(input, PackedSequence)
        shape = layout_of(name, input.data if packed else input).shape
        if len(shape) not in (2, 3):
            raise ValueError(f"{name}: the input has shape {list(shape)}; pass 2 or 3 dimensions")
        output, state = self._run_packed(input, hx) if packed else self._run_padded(input, hx)
        return output, state if self.mode == "LSTM" else state[0]

    def _start(self, hx: Any, input: Tensor, *batch: int) -> State:
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        shapes = [(len(self._all_weights), *batch, width) for width in widths]
        return initial_state(self._get_name(), hx, shapes, input)

    def _run_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        if input.ndim == 2:
            start = tuple(x.unsqueeze(1) for x in self._start(hx, input))
            output, state = run_padded(self.mode, input.unsqueeze(1), start, *self._rest(input))
            return output.squeeze(1), tuple(x.squeeze(1) for x in state)
        input = input.transpose(0, 1) if self.batch_first else input
        start = self._start(hx, input, input.shape[1])
        output, state = run_padded(self.mode, input, start, *self._rest(input))
        return output.transpose(0, 1) if self.batch_first else output, state

    def _run_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        sizes, rest = input.batch_sizes.tolist(), self._rest(input.data)
        start = self._start(hx, input.data, sizes[0])
        start = start if hx is None else self.permute_hidden(start, input.sorted_indices)
        output, state = run_packed(self.mode, input.data, sizes, start, *rest)
        return input._replace(data=output), self.permute_hidden(state, input.unsorted_indices)

    def _rest(self, input: Tensor) -> tuple[list[list[Tensor]], int, float]:
        """The last arguments of a run, once the input is seen to fit."""
        steps, *_, width = input.shape
        if not steps or width != self.input_size:
            raise RuntimeError(
                f"{self._get_name()}: got {steps} steps of {width} features; "
                f"pass at least one, of input_size {self.input_size}"
            )
        return self.all_weights, self.num_layers, self.dropout if self.training else 0.0

    def extra_repr(self) -> str:
        changed = [name for name, default in _DEFAULTS.items() if getattr(self, name) != default]
        return f"{self.input_size}, {self.hidden_size}" + "".join(
            f", {name}={getattr(self, name)}" for name in changed
        )


class RNN(RNNBase):
    """Elman's layer, `h = tanh(W x + U h + b)`, or with relu. `RNNBase` has the other arguments."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            mode_of("RNN", nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs
        )
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent units. The gates are reset, update and new. `RNNBase` has the arguments."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory, whose state is `(h, c)`. `RNNBase` has the arguments.

    The gates are input, forget, cell and output. With `proj_size`, `h` is projected to that size.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)

    def get_expected_cell_size(self, input: Tensor, batch_sizes: Tensor | None) -> Shape:
        """The shape of the state `c` for this input."""
        return *self.get_expected_hidden_size(input, batch_sizes)[:2], self.hidden_size

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        super().check_forward_args(input, hidden[0], batch_sizes)
        self.check_hidden_size(hidden[1], self.get_expected_cell_size(input, batch_sizes))
