"""Set some of a parameter's entries to zero, and keep them so in training.

A pruned `weight` is `weight_orig * weight_mask`, computed before each call of its module. An
`amount` is a count, or as a float a share, of what earlier pruning has left.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from autobit.nn.modules.module import Module
from autobit.nn.utils.convert_parameters import parameters_to_vector
from autobit.nn.utils.pruning_methods import (
    BasePruningMethod,
    CustomFromMask,
    Identity,
    L1Unstructured,
    LnStructured,
    PruningContainer,
    RandomStructured,
    RandomUnstructured,
    _compute_nparams_toprune as _compute_nparams_toprune,
    _validate_pruning_amount as _validate_pruning_amount,
    _validate_pruning_amount_init as _validate_pruning_amount_init,
    check_shape,
    prunable,
    pruning_hook,
)
from autobit.ops.creation.filled import ones_like
from autobit.tensor import Tensor

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

M = TypeVar("M", bound=Module)


def identity(module: M, name: str) -> M:
    """Set up a mask of ones, as for loading a pruned checkpoint."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prune entries at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: M, name: str, amount: float, importance_scores: Tensor | None = None
) -> M:
    """Prune the entries of least magnitude, in the parameter or else in `importance_scores`."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Prune slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: M,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> M:
    """Prune the slices along `dim` of least `n`-norm, in the parameter or `importance_scores`."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several (module, name) pairs as one vector, by `pruning_method(**kwargs)`."""
    op, method = "global_unstructured", pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(
            f"{op}: the PRUNING_TYPE of {pruning_method.__name__} is {method.PRUNING_TYPE!r}; "
            "pass an unstructured method"
        )
    if not isinstance(importance_scores, Mapping | None):
        raise TypeError(
            f"{op}: importance_scores is a {type(importance_scores).__name__}; "
            "pass a dict whose keys are (module, name) pairs"
        )
    tensors = {(module, name): prunable(module, name).detach() for module, name in parameters}
    scores, masks = [], []
    for (module, name), tensor in tensors.items():
        given = (importance_scores or {}).get((module, name), tensor)
        scores.append(check_shape("importance_scores", given, tensor))
        masks.append(getattr(module, f"{name}_mask", ones_like(tensor)))
    joint = PruningContainer(method).compute_mask(*map(parameters_to_vector, (scores, masks)))
    parts = joint.real.split([tensor.numel() for tensor in tensors.values()])
    for ((module, name), tensor), part in zip(tensors.items(), parts):
        custom_from_mask(module, name, part.reshape(tensor.shape))


def remove(module: M, name: str) -> M:
    """Make the pruned values a plain parameter again. The zeros stay, but can now be trained."""
    if (found := pruning_hook(module, name)) is None:
        raise ValueError(
            f"prune.remove: {name!r} of {module._get_name()} is not pruned; check the name"
        )
    found[1].remove(module)
    del module._forward_pre_hooks[found[0]]
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module, or any below it, has a pruned parameter."""
    hooks = (hook for part in module.modules() for hook in part._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
