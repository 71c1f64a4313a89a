"""The chain of modules that computes one parametrized tensor."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from autobit.core.grad_mode import no_grad
from autobit.nn.modules.container import ModuleList
from autobit.nn.modules.module import Module
from autobit.nn.modules.tree import register_member
from autobit.nn.parameter import Parameter
from autobit.tensor import Tensor


def check_like(what: str, got: object, like: Tensor, *, any_shape: bool = False) -> None:
    if not isinstance(got, Tensor):
        raise ValueError(f"parametrize: {what} gave a {type(got).__name__}; return one tensor")
    if got.dtype is not like.dtype or not (any_shape or got.shape == like.shape):
        raise ValueError(
            f"parametrize: {what} gave {got.dtype} of shape {list(got.shape)} for {like.dtype} of "
            f"shape {list(like.shape)}; keep the dtype, and the shape unless unsafe=True"
        )


@no_grad()
def point_at(tensor: Tensor, values: Tensor) -> None:
    """The tensor stays the same object, since it may be tied, or in an optimizer."""
    if values is not tensor:
        tensor.set_(values.detach())


def _as_tensors(values: Any) -> list[Tensor]:
    listed = list(values) if isinstance(values, Sequence) else [values]
    if not all(isinstance(x, Tensor) for x in listed):
        raise ValueError(
            f"parametrize: right_inverse gave {[type(x).__name__ for x in listed]}; "
            "return a tensor, or a sequence of tensors"
        )
    return listed


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, and what they start from.

    That is `original`, or `original0`, `original1` and so on if `right_inverse` gives several.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not len(modules):
            raise ValueError("ParametrizationList: got no modules; pass at least one")
        super().__init__(modules)
        self.unsafe = unsafe
        start: Any = original
        with no_grad():
            for module in reversed(list(self)):
                if hasattr(module, "right_inverse"):
                    with contextlib.suppress(NotImplementedError):
                        start = module.right_inverse(start)
        parts = _as_tensors(start)
        self.is_tensor, self.ntensors = isinstance(start, Tensor), len(parts)
        if self.is_tensor:
            check_like("right_inverse", start, original, any_shape=True)
        if not unsafe:
            check_like("the parametrization", self._computed(parts), original)
        if self.is_tensor:
            point_at(original, start)
            parts = [original]
        elif isinstance(original, Parameter):
            parts = [Parameter(x, original.requires_grad) for x in parts]
        else:
            parts = [x.detach() for x in parts]
        for name, part in zip(self._names(), parts):
            register_member(self, name, part)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{n}" for n in range(self.ntensors)]

    def originals(self) -> list[Tensor]:
        """The tensors that the first parametrization takes."""
        if self.is_tensor:
            return [self.original]
        return [getattr(self, name) for name in self._names()]

    def _computed(self, parts: list[Tensor]) -> Tensor:
        first, *rest = self
        value = first(*parts)
        for module in rest:
            value = module(value)
        return value

    def forward(self) -> Tensor:
        return self._computed(self.originals())

    @no_grad()
    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the parametrizations give `value`."""
        for module in self:
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(
                    f"parametrize: {type(module).__name__} has no right_inverse, so the tensor "
                    "cannot be assigned; define one, or write to `original`"
                )
        for module in reversed(list(self)):
            value = module.right_inverse(value)
        parts, originals = _as_tensors(value), self.originals()
        if (isinstance(value, Tensor), len(parts)) != (self.is_tensor, self.ntensors):
            raise ValueError(
                f"parametrize: right_inverse gave a {type(value).__name__} of {len(parts)} "
                f"tensors; return what it did at first, for {self._names()}"
            )
        for part, original in zip(parts, originals):
            check_like("right_inverse", part, original, any_shape=True)
        for part, original in zip(parts, originals):
            point_at(original, part)
