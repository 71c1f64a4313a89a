"""Weights that are computed from other parameters before each call of their module."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeVar

from autobit.core.autocast import as_given, under_autocast
from autobit.core.grad_mode import no_grad
from autobit.nn.functional.vectors import normalize
from autobit.nn.modules.module import Module
from autobit.nn.modules.state import KeyUpgrade
from autobit.nn.parameter import Parameter
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


@dataclass
class _Computed(KeyUpgrade):
    """A forward pre-hook that sets the attribute `name` from the members with some suffixes."""

    name: str

    def weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.weight(module))

    def _rename(self, state_dict: dict[str, Any], prefix: str, **sources: str) -> None:
        """Take each member from its key under PyTorch's newer `nn.utils.parametrizations`."""
        for suffix, source in sources.items():
            old = f"{prefix}parametrizations.{self.name}.{source}"
            if old in state_dict and (new := f"{prefix}{self.name}_{suffix}") not in state_dict:
                state_dict[new] = state_dict.pop(old)

    def install(self, module: M, **members: Tensor) -> M:
        for suffix, member in members.items():
            add = (
                module.register_parameter
                if isinstance(member, Parameter)
                else module.register_buffer
            )
            add(f"{self.name}_{suffix}", member)  # type: ignore[arg-type]
        delattr(module, self.name)
        module.register_forward_pre_hook(self)
        return module

    @classmethod
    def remove(cls, op: str, module: M, name: str, *suffixes: str) -> M:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = Parameter(hook.weight(module))
                for attribute in (name, *(f"{name}_{suffix}" for suffix in suffixes)):
                    delattr(module, attribute)
                del module._forward_pre_hooks[key]
                module.register_parameter(name, weight)
                return module
        raise ValueError(f"{op}: {module._get_name()} has no such norm on {name!r}; check the name")


def _parameter(op: str, module: Module, name: str) -> Parameter:
    if module._parameters.get(name) is None:
        raise RuntimeError(
            f"{op}: {name!r} is no parameter, or has a norm already; "
            f"pass one of {list(module._parameters)}"
        )
    return module._parameters[name]


def _norms(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`. As in PyTorch, -1 stands for the whole, like None."""
    if dim is None or dim == -1:
        return weight.norm()
    shape = [1] * weight.ndim
    shape[dim] = weight.shape[dim]
    return weight.movedim(dim, 0).reshape(shape[dim], -1).norm(dim=1).view(shape)


@dataclass
class _WeightNorm(_Computed):
    dim: int | None

    def weight(self, module: Module) -> Tensor:
        direction = getattr(module, f"{self.name}_v")
        wide = doubled(direction)
        weight = wide * (getattr(module, f"{self.name}_g") / _norms(wide, self.dim))
        return rounded_to(weight, direction._dtype)

    def upgrade(self, state_dict: dict[str, Any], prefix: str) -> None:
        self._rename(state_dict, prefix, g="original0", v="original1")


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a weight as a length `name_g` and a direction `name_v` for each slice along `dim`."""
    weight, hook = _parameter("weight_norm", module, name).detach(), _WeightNorm(name, dim)
    hook.install(module, g=Parameter(_norms(weight, dim)), v=Parameter(weight))
    setattr(module, name, hook.weight(module).detach())
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the present weight."""
    return _WeightNorm.remove("remove_weight_norm", module, name, "g", "v")


@dataclass
class _SpectralNorm(_Computed):
    dim: int
    iterations: int
    eps: float

    def unit(self, vector: Tensor) -> Tensor:
        return normalize(vector, dim=0, eps=self.eps)

    def _parts(self, module: Module) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        raw, u, v = (getattr(module, f"{self.name}_{suffix}") for suffix in ("orig", "u", "v"))
        return raw, raw.movedim(self.dim, 0).reshape(len(u), len(v)), u, v

    @under_autocast(as_given)
    def weight(self, module: Module) -> Tensor:
        raw, matrix, u, v = self._parts(module)
        # Copies, since a second call changes the vectors before this one's backward.
        return raw / u.clone().conj().dot(matrix @ v.clone()).real

    @no_grad()
    def upgrade(self, state_dict: dict[str, Any], prefix: str) -> None:
        self._rename(state_dict, prefix, orig="original", u="0._u", v="0._v")
        key = prefix + self.name
        if f"{key}_v" in state_dict or any(key + x not in state_dict for x in ("", "_orig", "_u")):
            return
        # The first form saved the divided weight and no `v`, which must give the same divisor.
        weight, raw, u = state_dict.pop(key), state_dict[f"{key}_orig"], state_dict[f"{key}_u"]
        v = raw.movedim(self.dim, 0).reshape(len(u), -1).mH @ u
        state_dict[f"{key}_v"] = v * (raw.norm() / weight.norm() / v.norm().square())

    @under_autocast(as_given)
    def __call__(self, module: Module, args: object) -> None:
        with no_grad():
            _, matrix, u, v = self._parts(module)
            for _step in range(self.iterations if module.training else 0):
                v.copy_(self.unit(matrix.mH @ u))
                u.copy_(self.unit(matrix @ v))
        super().__call__(module, args)


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a weight by its largest singular value, which each call in training estimates anew.

    `dim` is that of the outputs: by default 1 for a transposed convolution, and else 0.
    """
    if n_power_iterations <= 0:
        raise ValueError(
            f"spectral_norm: n_power_iterations is {n_power_iterations}; pass 1 or more"
        )
    weight = _parameter("spectral_norm", module, name)
    dim = int(getattr(module, "transposed", False)) if dim is None else dim
    hook = _SpectralNorm(name, dim, n_power_iterations, eps)
    rows, *others = weight.movedim(dim, 0).shape
    u, v = (hook.unit(weight.new_empty(size).normal_()) for size in (rows, math.prod(others)))
    hook.install(module, orig=weight, u=u, v=v)
    setattr(module, name, weight.detach())
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the present weight."""
    return _SpectralNorm.remove("remove_spectral_norm", module, name, "orig", "u", "v")
