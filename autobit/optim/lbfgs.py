"""The limited-memory BFGS method."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.core.deferring import deferrable
from autobit.core.dtypes import float64
from autobit.core.grad_mode import enable_grad, no_grad
from autobit.ops.copies.joining import cat
from autobit.ops.views.bit_views import view_as_complex, view_as_real
from autobit.optim.line_search import Probe, strong_wolfe
from autobit.optim.optimizer import Optimizer, ParamsT, check_option
from autobit.tensor import Tensor

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10


def _as_reals(tensor: Tensor) -> Tensor:
    plain = tensor.resolve_conj()
    return (view_as_real(plain) if plain.is_complex() else plain).reshape(-1)


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


@deferrable
def _direction(grad: Tensor, changes: list[Tensor], moves: list[Tensor], numbers: Tensor) -> Tensor:
    """Minus the gradient times the estimated inverse Hessian, by the two-loop recursion.

    `numbers` are the scale of the first estimate, and then the inverse of each curvature.
    """
    scale, *inverses = numbers.unbind()
    history = list(zip(changes, moves, inverses))
    direction, weights = grad * -1, []
    for change, move, inverse in reversed(history):
        weights.append(move.dot(direction) * inverse)
        direction.addcmul_(change, weights[-1], value=-1)
    direction.mul_(scale)
    for (change, move, inverse), weight in zip(history, reversed(weights)):
        direction.addcmul_(move, weight - change.dot(direction) * inverse)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for one group of parameters. A step makes up to `max_iter` moves.

    Without `line_search_fn="strong_wolfe"`, each move has the length `lr`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        check_option("LBFGS", "lr", lr)
        options = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, options)
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS: got {len(self.param_groups)} parameter groups; pass one")

    @property
    def _params(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    def _flat_grad(self) -> Tensor:
        grads = (x.new_zeros(x.shape) if x.grad is None else x.grad for x in self._params)
        return cat([_as_reals(grad) for grad in grads])

    def _move(self, direction: Tensor, length: float) -> None:
        sizes = [param.numel() * (1 + param.is_complex()) for param in self._params]
        for param, part in zip(self._params, direction.split(sizes)):
            part = view_as_complex(part.clone().view(-1, 2)) if param.is_complex() else part
            param.add_(part.view(param.shape), alpha=length)

    def _remember(self, state: dict[str, Any], grad: Tensor) -> None:
        """Add the latest move, and the change in the gradient over it, to the history."""
        change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
        curvature = float(change.dot(move))
        if curvature > _LEAST_CURVATURE:
            for key, entry in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
                state[key] = [*state[key], entry][-self.param_groups[0]["history_size"] :]
            state["H_diag"] = curvature / float(change.dot(change))

    def _search(
        self, evaluate: Callable[[], Any], here: Probe, direction: Tensor, length: float, most: int
    ) -> Probe:
        origins = [param.clone() for param in self._params]

        def probe(length: float) -> Probe:
            self._move(direction, length)
            loss, grad = float(evaluate()), self._flat_grad()
            for param, origin in zip(self._params, origins):
                param.copy_(origin)
            return Probe(length, loss, float(grad.dot(direction)), grad)

        return strong_wolfe(probe, here, length, 1e-9 / _largest(direction), most)

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Minimize for a while, and return the loss at the start.

        `closure` clears the gradients, computes the loss, calls `backward`, and returns the loss.
        """
        (group,) = self.param_groups
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"LBFGS: line_search_fn is {group['line_search_fn']!r}; pass 'strong_wolfe' or None"
            )
        state, least_change = self.state[self._params[0]], group["tolerance_change"]
        state.setdefault("n_iter", 0)
        evaluations_before = state.setdefault("func_evals", 0)

        def evaluate() -> Any:
            with enable_grad():
                loss = closure()
            state["func_evals"] += 1
            return loss

        def evaluations_left() -> int:
            return group["max_eval"] - (state["func_evals"] - evaluations_before)

        first_loss = evaluate()
        loss, grad = float(first_loss), self._flat_grad()
        for moves_left in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            length = float(group["lr"])
            if state["n_iter"]:
                self._remember(state, grad)
            else:
                state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
                length /= max(float(grad.abs().sum()), 1)
            numbers = [float(x) for x in (state["H_diag"], *state["ro"])]
            history = state["old_dirs"], state["old_stps"]
            direction = _direction(grad, *history, grad.new_tensor(numbers, dtype=float64))
            state.update(d=direction, t=length, prev_flat_grad=grad, prev_loss=loss)
            state["n_iter"] += 1
            here = Probe(0, loss, float(grad.dot(direction)), grad)
            if here.slope > -least_change:
                break
            if group["line_search_fn"]:
                found = self._search(evaluate, here, direction, length, evaluations_left())
                state["t"], loss, _, grad = found
            self._move(direction, state["t"])
            if moves_left and not group["line_search_fn"]:
                loss, grad = float(evaluate()), self._flat_grad()
            stalled = _largest(direction) * abs(state["t"]) <= least_change
            if stalled or abs(loss - here.loss) < least_change or evaluations_left() <= 0:
                break
        return first_loss
