"""The checks of a backward pass. Each returns a report of what it found wrong, or None."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from autobit.autograd.gradcheck.causes import NOT_DETERMINISTIC, Cause
from autobit.autograd.gradcheck.coordinates import random_weights
from autobit.autograd.gradcheck.differences import Settings
from autobit.autograd.gradcheck.findings import caused_by, disagreement, raised, wrong_jacobian
from autobit.autograd.gradcheck.linearization import Linearization, dot, input_name
from autobit.autograd.gradcheck.referee import Referee
from autobit.autograd.gradcheck.report import GradcheckReport
from autobit.autograd.gradcheck.stand_ins import bit_view
from autobit.bits import BIT_NAMED, is_negated
from autobit.core.layout import Array
from autobit.core.listeners import Listener, Run, listening
from autobit.tape.views import node_of
from autobit.tensor import Tensor

Finding: TypeAlias = GradcheckReport | None
Check: TypeAlias = Callable[["Trial"], Finding]

_VIEWS = {bit: f"{name} view" for name, bit in BIT_NAMED.items()}


class Trial:
    """What the checks of one function share: a random seed, and the gradient for it."""

    def __init__(self, at: Linearization, settings: Settings, with_bits: bool) -> None:
        self.with_bits = with_bits
        self.at, self.settings, self.referee = at, settings, Referee(at, settings)
        self.seed = random_weights(5, at.outputs.size)

    @cached_property
    def gradient(self) -> Array:
        return self.at.backward(self.seed)

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether backward is exactly linear along one seed, which is a neg view the second time.

        Halving is exact, so this one pass clears a right backward of several faults.
        """
        with contextlib.suppress(Exception):
            at = self.at.with_seed_bits(BIT_NAMED["neg"] * self.with_bits)
            halved = at.backward(self.seed * -0.5)
            return bool((-2 * halved == self.gradient).all())
        return False

    def differ(self, found: Array, expected: Array) -> bool:
        """Whether two ways to the same numbers are further apart than rounding explains."""
        if (found == expected).all():
            return False
        settings, largest = self.settings, np.nan_to_num(np.abs(expected), posinf=0).max()
        atol = settings.atol + settings.nondet_tol + 64 * self.referee.own.rounding * largest
        return not np.allclose(found, expected, settings.rtol, atol, equal_nan=True)


def jacobians(trial: Trial) -> Finding:
    if trial.referee.projects and trial.at.inputs.size:
        # One projection over all inputs and outputs is enough to clear a right function.
        at, best = trial.at, trial.referee.best
        shift = random_weights(0, at.inputs.size) * best.steps
        change = best.change(at.inputs.split(shift))
        gap = abs(dot(trial.gradient, shift) - dot(trial.seed, change))
        if gap <= trial.referee.visible_gap(slice(None), change, best.steps.min()) < np.inf:
            return None
    return wrong_jacobian(lambda at: at, trial.referee)


def linearity(trial: Trial) -> Finding:
    """Backward is repeatable, and linear in `grad_out`. Seeds of one and zero cannot show that."""
    at, gradient = trial.at, trial.gradient
    if trial.is_homogeneous:
        return None
    again = at.backward(trial.seed)
    if not np.allclose(again, gradient, 0, trial.settings.nondet_tol, equal_nan=True):
        problem = "backward is not reentrant: a second run gave {} another gradient"
        return caused_by(disagreement(at, problem, again, gradient), NOT_DETERMINISTIC)
    offset = np.nan_to_num(at.backward(np.zeros_like(trial.seed)))
    if offset.any():
        problem = (
            "backward not multiplied by grad_output: {} gets a gradient even when that is zero"
        )
        return disagreement(at, problem, offset, np.zeros_like(offset))
    halved = at.backward(trial.seed * -0.5)
    if np.isfinite(gradient).all() and trial.differ(halved, -gradient / 2):
        problem = (
            "backward is not linear in grad_out: scaling that does not scale the gradient of {}"
        )
        return disagreement(at, problem, halved, -gradient / 2)
    return None


def undefined_seeds(trial: Trial) -> Finding:
    at = trial.at
    for key, span in at.outputs.spans.items() if len(at.outputs.spans) > 1 else ():
        seed = np.zeros_like(trial.seed)
        seed[span] = trial.seed[span]
        if trial.differ(undefined := at.backward(seed, [key]), zeros := at.backward(seed)):
            problem = (
                "the gradient of {} changes when undefined output gradients are given as zeros; "
                "treat None as zero in backward"
            )
            return disagreement(at, problem, undefined, zeros)
    return None


def gradient_dtypes(trial: Trial) -> Finding:
    at = trial.at
    gradients = at.gradients(trial.seed)
    for key, tensor in at.inputs.tensors.items():
        found = gradients.get(node_of(tensor))
        if found is not None and found.dtype is not (wanted := tensor.dtype):
            return GradcheckReport(
                f"{input_name(key)} is {wanted}, its gradient {found.dtype}", key
            )
    return None


def _ignored_bit(bit: int) -> Cause:
    return Cause(
        _VIEWS[bit],
        f"code that is right on plain tensors and wrong on a {_VIEWS[bit]}, whose memory does not "
        f"hold the values that it shows. Call resolve_{_VIEWS[bit].split()[0]}() first.",
    )


def _with_bit(
    trial: Trial, derive: Callable[[Linearization], Linearization], bit: int, condition: str
) -> Finding:
    """Compare a run that involves a bit with the plain one, and only then look closer."""
    at, cause = trial.at, _ignored_bit(bit)
    try:
        variant = derive(at)
        gradient = variant.backward(trial.seed)
    except Exception as error:
        with listening(witness := _Witness()), contextlib.suppress(Exception):
            derive(at).backward(trial.seed)
        if not witness.failed:
            return None
        return caused_by(raised(error, condition), cause)
    if trial.differ(variant.center, at.center):
        problem = "{} changes" + condition
        return caused_by(
            disagreement(at, problem, variant.center, at.center, of_values=True), cause
        )
    if not trial.differ(gradient, trial.gradient):
        return None
    return wrong_jacobian(derive, trial.referee, condition, cause) or caused_by(
        disagreement(at, "the gradient of {} changes" + condition, gradient, trial.gradient), cause
    )


class _Witness(Listener):
    """Tells a Function or a backward that breaks on a bit from an op that refuses it by design."""

    failed = False

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        try:
            return run()
        except Exception:
            self.failed = True
            raise

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        return self.function(type(node), (), run)


def _can_have(bit: int, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x for x in tensors if is_negated(bit) or x.is_complex()]


def bit_view_seeds(trial: Trial) -> Finding:
    for bit, view in _VIEWS.items():
        is_cleared = is_negated(bit) and trial.is_homogeneous
        if not is_cleared and _can_have(bit, list(trial.at.outputs.tensors.values())):
            derive = partial(Linearization.with_seed_bits, bits=bit)
            if report := _with_bit(trial, derive, bit, f" when grad_out is a {view}"):
                return report
    return None


def bit_view_inputs(trial: Trial) -> Finding:
    at = trial.at
    distinct = list({id(x): x for x in at.arguments.values()}.values())

    def check(bit: int, group: list[Tensor]) -> Finding:
        names = [input_name(key) for key, x in at.arguments.items() if x is group[0]]
        who = names[0] if len(group) == 1 else f"{names[0]}, among others,"
        state = "is no longer" if group[0]._bits & bit else "is"

        def derive(at: Linearization) -> Linearization:
            return at.with_stand_ins((x, bit_view(x, bit)) for x in group)

        return _with_bit(trial, derive, bit, f" when {who} {state} a {_VIEWS[bit]}")

    for bit in _VIEWS:
        tensors = _can_have(bit, distinct)
        # Neighbours take turns, since two bits that are both ignored may cancel.
        for group in filter(None, (tensors[::2], tensors[1::2])):
            if report := check(bit, group):
                return next(filter(None, (check(bit, [x]) for x in group)), report)
    return None
