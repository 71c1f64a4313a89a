"""Ready-made constraints for `parametrize`. Each works on complex weights too."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from autobit.core.autocast import as_given, under_autocast
from autobit.core.grad_mode import no_grad
from autobit.nn.modules.module import Module
from autobit.nn.utils.orthogonal_maps import MAPS, _Orthogonal
from autobit.nn.utils.parametrize import register_parametrization
from autobit.nn.utils.reparametrization import (
    as_matrix,
    check_iterations,
    output_dim,
    over_singular_value,
    random_units,
    slice_norms,
    unit,
    with_lengths,
)
from autobit.tensor import Tensor

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


def _tensor_of(op: str, module: Module, name: str) -> Tensor:
    if not isinstance(tensor := getattr(module, name, None), Tensor):
        raise ValueError(
            f"{op}: {module._get_name()} has no parameter or buffer {name!r}; "
            f"pass one of {[*module._parameters, *module._buffers]}"
        )
    return tensor


def orthogonal(
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keep the rows or the columns of each matrix orthonormal, whichever are fewer.

    The map is "matrix_exp", "cayley" or "householder": by default the first for square or complex
    matrices, and else the last. With `use_trivialization` it turns a stored matrix `base`, so that
    training starts from the present weight made orthonormal, and any weight can be assigned.
    """
    weight = _tensor_of("orthogonal", module, name)
    if weight.ndim < 2:
        raise ValueError(
            f"orthogonal: {name} has shape {list(weight.shape)}; pass a matrix or a batch of them"
        )
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    if orthogonal_map not in MAPS:
        raise ValueError(f"orthogonal: orthogonal_map is {orthogonal_map!r}; pass one of {MAPS}")
    constraint = _Orthogonal(weight, orthogonal_map, use_trivialization=use_trivialization)
    return register_parametrization(module, name, constraint, unsafe=True)


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return with_lengths(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return slice_norms(weight, self.dim), weight


def _rename_older_keys(name: str, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
    """Take a checkpoint of `nn.utils.weight_norm`."""
    old = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    if all(key in state_dict for key in old):
        for n, key in enumerate(old):
            state_dict[f"{prefix}parametrizations.{name}.original{n}"] = state_dict.pop(key)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a weight as a length `original0` and a direction `original1`, slice by slice."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        if not -weight.ndim <= dim < weight.ndim:
            raise IndexError(
                f"spectral_norm: dim {dim} is out of range for shape {list(weight.shape)}; "
                "pass the dimension of the outputs"
            )
        check_iterations(n_power_iterations)
        self.dim, self.eps, self.n_power_iterations = dim % weight.ndim, eps, n_power_iterations
        if weight.ndim > 1:
            matrix = as_matrix(weight.detach(), self.dim)
            for name, vector in zip(("_u", "_v"), random_units(matrix, eps)):
                self.register_buffer(name, vector)
            self._power_method(matrix, 15)

    @no_grad()
    def _power_method(self, weight_mat: Tensor, n_power_iterations: int) -> None:
        for _ in range(n_power_iterations):
            self._u.copy_(unit(weight_mat @ self._v, self.eps))
            self._v.copy_(unit(weight_mat.mH @ self._u, self.eps))

    @under_autocast(as_given)
    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return unit(weight, self.eps)
        matrix = as_matrix(weight, self.dim)
        if self.training:
            self._power_method(matrix, self.n_power_iterations)
        return over_singular_value(weight, matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a weight by its largest singular value, which each read in training estimates anew.

    `dim` is that of the outputs: by default 1 for a transposed convolution, and else 0.
    """
    weight = _tensor_of("spectral_norm", module, name)
    constraint = _SpectralNorm(weight, n_power_iterations, output_dim(module, dim), eps)
    return register_parametrization(module, name, constraint)
