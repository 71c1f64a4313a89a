"""Functions that see, and may replace, the gradients at a module's two ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autobit.autograd.function import Function
from autobit.core.modes import current
from autobit.nn.modules.hooks import Hook, OlderHook
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

Grads = tuple[Tensor | None, ...]


class ModuleHook(Function):
    """The identity, whose backward passes all its gradients through `edit`."""

    @staticmethod
    def forward(ctx: Any, edit: Callable[[Grads], Grads], *tensors: Tensor) -> Any:
        ctx.edit = edit
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *ctx.edit(grads)


def _tracked(values: tuple[Any, ...]) -> list[int]:
    places = [n for n, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]
    return places if current.recording else []


def _tapped(values: tuple[Any, ...], edit: Callable[[Grads], Grads]) -> tuple[Any, ...]:
    """The same values. `edit` will get a gradient, or None, for each of them."""
    places, count = _tracked(values), len(values)
    if not places:
        return values

    def edit_tracked(grads: Grads) -> Grads:
        edited = edit(tuple(map(dict(zip(places, grads)).get, range(count))))
        return tuple(edited[n] for n in places)

    taps = dict(zip(places, ModuleHook.apply(edit_tracked, *(values[n] for n in places))))
    return tuple(taps.get(n, value) for n, value in enumerate(values))


class GradientTaps:
    """Runs the backward hooks for one call of a module."""

    def __init__(self, module: Module, pre_hooks: list[Hook], hooks: list[Hook]) -> None:
        self._module, self._pre_hooks, self._hooks = module, pre_hooks, hooks
        self._grad_output: Grads | None = None

    def around_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._input_count, self._inputs_tracked = len(args), bool(_tracked(args))
        return _tapped(args, self._at_inputs)

    def around_output(self, output: Any) -> Any:
        outputs = _tapped(output if isinstance(output, tuple) else (output,), self._at_output)
        if any(isinstance(hook, OlderHook) for hook in self._hooks):
            places = _tracked(outputs)
            outputs = tuple(x.clone() if n in places else x for n, x in enumerate(outputs))
        if not isinstance(output, tuple):
            return outputs[0]
        return getattr(output, "_make", type(output))(outputs)

    def _at_output(self, grads: Grads) -> Grads:
        self._grad_output = grads = self._run(self._pre_hooks, grads)
        if not self._inputs_tracked:
            self._at_inputs((None,) * self._input_count)
        return grads

    def _at_inputs(self, grads: Grads) -> Grads:
        # A second derivative can reach the inputs without passing the output.
        grad_output, self._grad_output = self._grad_output, None
        return grads if grad_output is None else self._run(self._hooks, grads, grad_output)

    def _run(self, hooks: list[Hook], grads: Grads, *context: Grads) -> Grads:
        for hook in hooks:
            changed = hook(self._module, grads, *context)
            if changed is None:
                continue
            if not isinstance(changed, (tuple, list)) or len(changed) != len(grads):
                raise RuntimeError(
                    f"{type(self._module).__name__}: a backward hook returned {changed!r}; "
                    f"return None or a tuple of {len(grads)} gradients"
                )
            grads = tuple(changed)
        return grads
