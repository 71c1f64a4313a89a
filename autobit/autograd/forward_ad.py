"""Forward mode: inside `dual_level`, each op computes its result's tangent beside its value."""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple

from autobit.core.base import layout_of
from autobit.core.modes import current
from autobit.tensor import Tensor
from autobit.transforms import tangents

__all__ = ["UnpackedDualTensor", "dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """A value, and its tangent or None."""

    primal: Tensor
    tangent: Tensor | None


class dual_level:
    """A block in which tensors can carry tangents, which are dropped at its end. Blocks nest.

    `as` gives the number of the level: 0 for the outermost.
    """

    def __enter__(self) -> int:
        self._open = ExitStack()
        self._open.enter_context(tangents.dual_level())
        return len(current.duals) - 1

    def __exit__(self, *exception: object) -> None:
        self._open.close()


def _level(op: str, number: int | None) -> tangents.DualLevel:
    if not current.duals or number not in (None, *range(len(current.duals))):
        raise RuntimeError(
            f"{op}: level is {number}, with {len(current.duals)} levels open; "
            "call it inside `with dual_level():`"
        )
    level: tangents.DualLevel = current.duals[-1 if number is None else number]
    return level


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of `tensor` that carries this tangent, at the newest level unless one is named."""
    return tangents.checked_dual("make_dual", _level("make_dual", level), tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor without its tangent, and the tangent: None if it has none."""
    layout_of("unpack_dual", tensor)
    if not current.duals and level is None:
        return UnpackedDualTensor(tensor, None)
    found = _level("unpack_dual", level)
    return UnpackedDualTensor(found.paired(tensor, None), found.tangent_of(tensor))
