"""The hooks that multiply a weight by a mask, and their ways to choose it."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterator
from typing import Any

from autobit.core.base import layout_of
from autobit.core.grad_mode import no_grad
from autobit.nn.modules.module import Module
from autobit.nn.modules.state import WeightHook
from autobit.nn.parameter import Parameter
from autobit.ops.creation.filled import ones_like
from autobit.ops.random.from_shapes import rand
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
]


def _validate_pruning_amount_init(amount: float) -> None:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"prune: amount is {amount!r}; pass an int or a float")
    if not (amount >= 0 and (isinstance(amount, numbers.Integral) or amount <= 1)):
        raise ValueError(f"prune: amount is {amount}; pass a count, or a share from 0.0 to 1.0")


def _validate_pruning_amount(amount: float, tensor_size: int) -> None:
    if isinstance(amount, numbers.Integral) and amount > tensor_size:
        raise ValueError(f"prune: amount is {amount}; pass at most the {tensor_size} that remain")


def _compute_nparams_toprune(amount: float, tensor_size: int) -> int:
    return int(amount) if isinstance(amount, numbers.Integral) else round(amount * tensor_size)


def _count(amount: float, size: int) -> int:
    _validate_pruning_amount(amount, size)
    return _compute_nparams_toprune(amount, size)


def _channels(t: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    if t.ndim < 2:
        raise ValueError(
            f"prune: shape {list(t.shape)} has no channels; prune a vector in an unstructured way"
        )
    if not -t.ndim <= dim < t.ndim:
        raise IndexError(f"prune: dim {dim} is out of range for shape {list(t.shape)}")
    return t.movedim(dim, 0).flatten(1)


def check_shape(name: str, given: Tensor, like: Tensor) -> Tensor:
    if layout_of("prune", given).shape != like.shape:
        raise AssertionError(
            f"prune: {name} has shape {list(given.shape)}; pass {list(like.shape)}"
        )
    return given


def pruning_hook(module: Module, name: str) -> tuple[int, BasePruningMethod] | None:
    hooks = module._forward_pre_hooks.items()
    found = ((key, x) for key, x in hooks if isinstance(x, BasePruningMethod))
    return next(((key, x) for key, x in found if x._tensor_name == name), None)


def prunable(module: Module, name: str) -> Tensor:
    """The present value of a parameter, with its mask if it has one."""
    if found := pruning_hook(module, name):
        return found[1].apply_mask(module)
    if (tensor := getattr(module, name)) is None or name not in module._parameters:
        raise TypeError(f"prune: {name!r} is no parameter; pass one of {list(module._parameters)}")
    return tensor


class BasePruningMethod(WeightHook, abc.ABC):
    """Subclass it with a `compute_mask`, and a `PRUNING_TYPE` that says what that is given.

    When a tensor is pruned again, an "unstructured" method gets the entries that remain, a
    "structured" one the channels along its `dim` that remain, and a "global" one the whole.
    """

    PRUNING_TYPE: str

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with more zeros, chosen by the scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The original times the mask."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prune a parameter by `cls(*args, **kwargs)`, and return the hook that keeps it so.

        The parameter becomes `name_orig`, and the mask the buffer `name_mask`.
        """
        method = cls(*args, **kwargs)
        method._tensor_name = name
        tensor, earlier = prunable(module, name), pruning_hook(module, name)
        scores = tensor if importance_scores is None else importance_scores
        check_shape("importance_scores", scores, tensor)
        if earlier:
            before = earlier[1] if isinstance(earlier[1], PruningContainer) else [earlier[1]]
            method = PruningContainer(*before, method)
        default = getattr(module, f"{name}_mask").clone() if earlier else ones_like(tensor)
        with no_grad():
            mask = check_shape(
                "the mask", method.compute_mask(scores, default_mask=default), tensor
            )
        if earlier:
            module._forward_pre_hooks[earlier[0]] = method
        else:
            module.register_parameter(f"{name}_orig", module._parameters[name])
            delattr(module, name)
            module.register_forward_pre_hook(method)
        module.register_buffer(f"{name}_mask", mask)
        setattr(module, name, method.apply_mask(module))
        return method

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of a tensor."""
        scores = (
            t
            if importance_scores is None
            else check_shape("importance_scores", importance_scores, t)
        )
        default = ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(scores, default_mask=default)

    def remove(self, module: Module) -> None:
        """Make the pruned values the parameter's own, and drop the mask. The hook stays."""
        name = self._tensor_name
        original: Parameter = getattr(module, f"{name}_orig")
        original.data = self.apply_mask(module).detach()
        for attribute in (name, f"{name}_orig", f"{name}_mask"):
            delattr(module, attribute)
        module.register_parameter(name, original)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add a method for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"prune: got a {type(method).__name__}; pass a BasePruningMethod")
        if hasattr(method, "_tensor_name"):
            name = vars(self).setdefault("_tensor_name", method._tensor_name)
            if method._tensor_name != name:
                raise ValueError(
                    f"prune: the method is for {method._tensor_name!r}; pass one for {name!r}"
                )
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Run the last method on what `default_mask` has left."""
        method: Any = self[-1]
        mask, kind = default_mask.to(t.dtype, copy=True), method.PRUNING_TYPE
        remaining: Any = ...
        if kind == "unstructured":
            remaining = mask == 1
        elif kind == "structured":
            is_left = (_channels(mask, method.dim) != 0).any(1)
            remaining = (*[slice(None)] * (method.dim % t.ndim), is_left)
        elif kind != "global":
            raise ValueError(
                f"prune: PRUNING_TYPE is {kind!r}; set 'unstructured', 'structured' or 'global'"
            )
        part = method.compute_mask(t[remaining], default_mask=mask[remaining].clone())
        mask[remaining] = part.to(mask.dtype)
        return mask


class Identity(BasePruningMethod):
    """Prunes nothing, but sets up the mask, as for loading a pruned checkpoint."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The mask as it is."""
        return default_mask


class _Unstructured(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        _validate_pruning_amount_init(amount)
        self.amount = amount

    def _dispensable(self, t: Tensor, count: int) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The mask with `amount` entries set to zero: a count, or as a float a share."""
        mask = default_mask.flatten().clone()
        if count := _count(self.amount, t.numel()):
            mask[self._dispensable(t.detach().flatten(), count)] = 0
        return mask.view(default_mask.shape)


class RandomUnstructured(_Unstructured):
    """Prunes entries at random."""

    def _dispensable(self, t: Tensor, count: int) -> Tensor:
        return rand(len(t), dtype=t.real.dtype, device=t.device).topk(count).indices


class L1Unstructured(_Unstructured):
    """Prunes the entries of least magnitude."""

    def _dispensable(self, t: Tensor, count: int) -> Tensor:
        return t.abs().topk(count, largest=False).indices


class _Structured(BasePruningMethod):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        _validate_pruning_amount_init(amount)
        self.amount, self.dim = amount, dim

    def _worth(self, channels: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The mask with `amount` slices along `dim` set to zero: a count, or as a float a share."""
        channels, mask = _channels(t.detach(), self.dim), default_mask.clone()
        if count := _count(self.amount, len(channels)):
            worst = self._worth(channels).topk(count, largest=False).indices
            mask.index_fill_(self.dim, worst, 0)
        return mask


class RandomStructured(_Structured):
    """Prunes whole channels at random."""

    def _worth(self, channels: Tensor) -> Tensor:
        return rand(len(channels), device=channels.device)


class LnStructured(_Structured):
    """Prunes the channels of least `n`-norm."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _worth(self, channels: Tensor) -> Tensor:
        return channels.norm(self.n, dim=1)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The product of the two masks."""
        return default_mask * check_shape("mask", self.mask, default_mask).to(default_mask.dtype)
