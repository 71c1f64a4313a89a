"""Weights that are computed from other parameters before each call of their module."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from autobit.core.autocast import as_given, under_autocast
from autobit.core.grad_mode import no_grad
from autobit.nn.functional.vectors import normalize
from autobit.nn.modules.module import Module
from autobit.nn.modules.state import WeightHook
from autobit.nn.modules.tree import register_member
from autobit.nn.parameter import Parameter, is_lazy
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


@dataclass(eq=False)
class _Computed(WeightHook):
    """A forward pre-hook that sets the attribute `name` from the members with some suffixes."""

    name: str
    _suffixes: ClassVar[tuple[str, ...]]

    @property
    def _tensor_name(self) -> str:  # type: ignore[override]
        return self.name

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
            register_member(module, f"{self.name}_{suffix}", member)
        delattr(module, self.name)
        module.register_forward_pre_hook(self)
        return module

    def remove(self, module: Module) -> None:
        """Make the present weight a parameter again. The caller takes the hook out."""
        weight = Parameter(self.weight(module))
        for attribute in (self.name, *(f"{self.name}_{suffix}" for suffix in self._suffixes)):
            delattr(module, attribute)
        module.register_parameter(self.name, weight)


def _removed(op: str, kind: type[_Computed], module: M, name: str) -> M:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and hook.name == name:
            hook.remove(module)
            del module._forward_pre_hooks[key]
            return module
    raise ValueError(f"{op}: {module._get_name()} has no such norm on {name!r}; check the name")


def _parameter(op: str, module: Module, name: str) -> Parameter:
    if is_lazy(module._parameters.get(name)):
        raise ValueError(f"{op}: {name!r} is uninitialized; call the module on one batch first")
    if module._parameters.get(name) is None:
        raise RuntimeError(
            f"{op}: {name!r} is no parameter, or has a norm already; "
            f"pass one of {list(module._parameters)}"
        )
    return module._parameters[name]


def slice_norms(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`. As in PyTorch, -1 stands for the whole, like None."""
    if dim is None or dim == -1:
        return weight.norm()
    shape = [1] * weight.ndim
    shape[dim] = weight.shape[dim]
    return weight.movedim(dim, 0).reshape(shape[dim], -1).norm(dim=1).view(shape)


def with_lengths(direction: Tensor, lengths: Tensor, dim: int | None) -> Tensor:
    wide = doubled(direction)
    return rounded_to(wide * (lengths / slice_norms(wide, dim)), direction._dtype)


@dataclass(eq=False)
class WeightNorm(_Computed):
    """The hook of `weight_norm`."""

    dim: int | None
    _suffixes = ("g", "v")

    @classmethod
    def apply(cls, module: Module, name: str, dim: int | None) -> WeightNorm:
        """Do what `weight_norm` does, and return the hook."""
        weight, hook = _parameter("weight_norm", module, name).detach(), cls(name, dim)
        hook.install(module, g=Parameter(slice_norms(weight, dim)), v=Parameter(weight))
        setattr(module, name, hook.weight(module).detach())
        return hook

    def weight(self, module: Module) -> Tensor:
        """The direction, scaled to the length."""
        lengths, direction = (getattr(module, f"{self.name}_{x}") for x in self._suffixes)
        return with_lengths(direction, lengths, self.dim)

    compute_weight = weight

    def upgrade(self, state_dict: dict[str, Any], prefix: str) -> None:
        self._rename(state_dict, prefix, g="original0", v="original1")


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a weight as a length `name_g` and a direction `name_v` for each slice along `dim`."""
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the present weight."""
    return _removed("remove_weight_norm", WeightNorm, module, name)


def unit(vector: Tensor, eps: float) -> Tensor:
    return normalize(vector, dim=0, eps=eps)


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """A row for each output."""
    return weight.movedim(dim, 0).unsqueeze(-1).flatten(1)


def random_units(matrix: Tensor, eps: float) -> list[Tensor]:
    """First guesses of the left and the right singular vector."""
    return [unit(matrix.new_empty(size).normal_(), eps) for size in matrix.shape]


def over_singular_value(weight: Tensor, matrix: Tensor, u: Tensor, v: Tensor) -> Tensor:
    # Copies, since a second call changes the vectors before this one's backward.
    return weight / u.clone().conj().dot(matrix @ v.clone()).real


def output_dim(module: Module, dim: int | None) -> int:
    return int(getattr(module, "transposed", False)) if dim is None else dim


def check_iterations(count: int) -> None:
    if count <= 0:
        raise ValueError(f"spectral_norm: n_power_iterations is {count}; pass 1 or more")


@dataclass(eq=False)
class SpectralNorm(_Computed):
    """The hook of `spectral_norm`."""

    name: str = "weight"
    n_power_iterations: int = 1
    dim: int = 0
    eps: float = 1e-12
    _suffixes = ("orig", "u", "v")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "iterations" in state:  # from an earlier release
            self.n_power_iterations = vars(self).pop("iterations")

    @classmethod
    def apply(
        cls, module: Module, name: str, n_power_iterations: int, dim: int, eps: float
    ) -> SpectralNorm:
        """Do what `spectral_norm` does, and return the hook."""
        check_iterations(n_power_iterations)
        weight = _parameter("spectral_norm", module, name)
        hook = cls(name, n_power_iterations, dim, eps)
        u, v = random_units(as_matrix(weight.detach(), dim), eps)
        hook.install(module, orig=weight, u=u, v=v)
        setattr(module, name, weight.detach())
        return hook

    @under_autocast(as_given)
    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        """The divided weight, perhaps after bettering the estimate of the singular vectors."""
        raw, u, v = (getattr(module, f"{self.name}_{suffix}") for suffix in self._suffixes)
        matrix = as_matrix(raw, self.dim)
        with no_grad():
            for _step in range(self.n_power_iterations if do_power_iteration else 0):
                v.copy_(unit(matrix.mH @ u, self.eps))
                u.copy_(unit(matrix @ v, self.eps))
        return over_singular_value(raw, matrix, u, v)

    def weight(self, module: Module) -> Tensor:
        """The divided weight, by the present estimate."""
        return self.compute_weight(module, False)

    @no_grad()
    def upgrade(self, state_dict: dict[str, Any], prefix: str) -> None:
        self._rename(state_dict, prefix, orig="original", u="0._u", v="0._v")
        key = prefix + self.name
        if f"{key}_v" in state_dict or any(key + x not in state_dict for x in ("", "_orig", "_u")):
            return
        # The first form saved the divided weight and no `v`, which must give the same divisor.
        weight, raw, u = state_dict.pop(key), state_dict[f"{key}_orig"], state_dict[f"{key}_u"]
        v = as_matrix(raw, self.dim).mH @ u
        state_dict[f"{key}_v"] = v * (raw.norm() / weight.norm() / v.norm().square())

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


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
    SpectralNorm.apply(module, name, n_power_iterations, output_dim(module, dim), eps)
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the present weight."""
    return _removed("remove_spectral_norm", SpectralNorm, module, name)


# As the pickles of earlier releases name them.
_SpectralNorm, _WeightNorm = SpectralNorm, WeightNorm
