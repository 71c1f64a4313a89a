"""The dropout layer."""

from __future__ import annotations

from autobit.nn.functional.dropping import check_probability, dropout
from autobit.nn.modules.module import Module
from autobit.tensor import Tensor

__all__ = ["Dropout"]


class Dropout(Module):
    """`functional.dropout` in training mode; the identity after `eval()`."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability("Dropout", p)
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"
