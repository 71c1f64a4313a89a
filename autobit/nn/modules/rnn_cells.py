"""Recurrent layers that make one time step a call."""

from __future__ import annotations

from typing import Any

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import DeviceLike
from autobit.nn import init
from autobit.nn.modules.module import Module
from autobit.nn.modules.rnn_steps import initial_state, mode_of, one_step
from autobit.nn.parameter import Parameter
from autobit.ops.creation.filled import empty
from autobit.tensor import Tensor

__all__ = ["GRUCell", "LSTMCell", "RNNCell", "RNNCellBase"]


class RNNCellBase(Module):
    """The weights of a cell, with the rows of its `num_chunks` gates one after another."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = num_chunks * hidden_size
        self.weight_ih = Parameter(empty(rows, input_size, dtype=dtype, device=device))
        self.weight_hh = Parameter(self.weight_ih.new_empty(rows, hidden_size))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(
                name, Parameter(self.weight_ih.new_empty(rows)) if bias else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every weight uniformly within `1 / sqrt(hidden_size)` of zero."""
        bound = self.hidden_size**-0.5 if self.hidden_size else 0
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _step(self, mode: str, input: Tensor, hx: Any) -> tuple[Tensor, ...]:
        name = self._get_name()
        shape = layout_of(name, input).shape
        if len(shape) not in (1, 2):
            raise ValueError(f"{name}: the input has shape {list(shape)}; pass 1 or 2 dimensions")
        shapes = [(*shape[:-1], self.hidden_size)] * (2 if mode == "LSTM" else 1)
        weights, biases = (self.weight_ih, self.weight_hh), (self.bias_ih, self.bias_hh)
        return one_step(mode, input, initial_state(name, hx, shapes, input), weights, biases)

    def extra_repr(self) -> str:
        usual = {"bias": True, "nonlinearity": "tanh"}
        changed = [name for name, value in usual.items() if getattr(self, name, value) != value]
        return f"{self.input_size}, {self.hidden_size}" + "".join(
            f", {name}={getattr(self, name)}" for name in changed
        )


class RNNCell(RNNCellBase):
    """One step of `RNN`: the next hidden state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(mode_of("RNNCell", self.nonlinearity), input, hx)[0]


class GRUCell(RNNCellBase):
    """One step of `GRU`: the next hidden state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step("GRU", input, hx)[0]


class LSTMCell(RNNCellBase):
    """One step of `LSTM`: the next hidden state and cell state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, ...]:
        return self._step("LSTM", input, hx)
