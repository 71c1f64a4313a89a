"""`gradcheck` and `gradgradcheck`: backward passes against finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autobit.autograd.grad_mode import enable_grad
from autobit.autograd.jacobians import (
    Linearization,
    as_tuple,
    coordinate_count,
    from_coordinates,
    name_coordinate,
    requiring_grad,
)
from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.layout import Array
from autobit.dispatch import check_writable
from autobit.tape.backward import grad
from autobit.tensor import Tensor

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]

# Errors of `atol` in every entry project onto two random unit vectors with a deviation of `atol`.
_DEVIATIONS = 4
# Up to this many coordinates, a failure of the fast mode is traced to an element.
_MOST_COORDINATES_TO_SEARCH = 2000


class GradcheckError(RuntimeError):
    """A backward pass disagrees with finite differences, or with itself."""


@dataclass
class _Checker:
    """The checks of one linearization. The names are how messages speak of a position."""

    op: str
    at: Linearization
    atol: float
    rtol: float
    nondet_tol: float
    input_name: Callable[[int], str] = "input {}".format
    output_name: Callable[[int], str] = "output {}".format
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def run(
        self, *, fast_mode: bool, undefined_grad: bool, grad_dtypes: bool, raise_exception: bool
    ) -> bool:
        try:
            if not fast_mode:
                self.check_jacobians()
            seeds = {n: self._random_direction(x) for n, x in self.at.outputs.items()}
            grads = {n: self.at.backward({n: seed}) for n, seed in seeds.items()}
            self.check_repeatable(seeds, grads)
            if fast_mode:
                self.check_projections(seeds, grads)
            self.check_zero_seed(seeds)
            if undefined_grad and len(seeds) > 1:
                self.check_undefined_seeds(seeds, grads)
            if grad_dtypes:
                self.check_dtypes(seeds)
        except GradcheckError:
            if raise_exception:
                raise
            return False
        return True

    def check_jacobians(self) -> None:
        analytical = self.at.analytical()
        for (out, position), numerical in self.at.numerical().items():
            found = analytical[out, position]
            excess = _excess(found, numerical, self.atol, self.rtol)
            if wrong := np.count_nonzero(excess):
                row, column = map(int, np.unravel_index(excess.argmax(), excess.shape))
                of = name_coordinate(self.at.outputs[out], row)
                by = name_coordinate(self.at.inputs[position], column)
                raise self._mismatch(
                    out,
                    position,
                    f"{wrong} of {excess.size} entries are off, most of all d out{of} / d in{by}",
                    found[row, column],
                    numerical[row, column],
                )

    def check_projections(
        self, seeds: dict[int, Array], grads: dict[int, dict[int, Array]]
    ) -> None:
        """Compare only `seed @ J @ direction`, which takes one pass for each input and output."""
        for position, tensor in self.at.inputs.items():
            direction = self._random_direction(tensor)
            for out, change in self.at.difference(position, direction).items():
                with np.errstate(all="ignore"):
                    found, numerical = grads[out][position] @ direction, seeds[out] @ change
                if _excess(found, numerical, _DEVIATIONS * self.atol, self.rtol):
                    tensors = *self.at.inputs.values(), *self.at.outputs.values()
                    if sum(map(coordinate_count, tensors)) <= _MOST_COORDINATES_TO_SEARCH:
                        self.check_jacobians()
                    where = "it is off along a random direction"
                    raise self._mismatch(out, position, where, float(found), float(numerical))

    def check_repeatable(self, seeds: dict[int, Array], grads: dict[int, dict[int, Array]]) -> None:
        for out, seed in seeds.items():
            self._expect(
                self.at.backward({out: seed}),
                grads[out],
                self.nondet_tol,
                "backward is not reentrant: a second run gave {} another gradient; keep it from "
                "writing to what it saved, or raise nondet_tol",
            )

    def check_zero_seed(self, seeds: dict[int, Array]) -> None:
        self._expect(
            self.at.backward({n: np.zeros_like(seed) for n, seed in seeds.items()}),
            dict.fromkeys(self.at.inputs, np.zeros(())),
            0.0,
            "backward not multiplied by grad_output: {} gets a gradient even when that is zero",
        )

    def check_undefined_seeds(
        self, seeds: dict[int, Array], grads: dict[int, dict[int, Array]]
    ) -> None:
        zeros = {n: np.zeros_like(seed) for n, seed in seeds.items()}
        for out, seed in seeds.items():
            self._expect(
                self.at.backward({**zeros, out: seed}),
                grads[out],
                self.atol,
                "the gradient of {} changes when undefined output gradients are given as zeros; "
                "treat None as zero in backward",
            )

    def check_dtypes(self, seeds: dict[int, Array]) -> None:
        for position, found in self.at.gradients(seeds).items():
            wanted = self.at.inputs[position].dtype
            if found is not None and found.dtype is not wanted:
                name = self.input_name(position)
                raise GradcheckError(f"{self.op}: {name} is {wanted}, its gradient {found.dtype}")

    def _random_direction(self, tensor: Tensor) -> Array:
        vector = self.rng.standard_normal(coordinate_count(tensor))
        return vector / (np.linalg.norm(vector) or 1)

    def _expect(
        self, found: dict[int, Array], wanted: dict[int, Array], atol: float, problem: str
    ) -> None:
        for position in found:
            if not np.allclose(found[position], wanted[position], 0, atol, equal_nan=True):
                raise GradcheckError(f"{self.op}: {problem.format(self.input_name(position))}")

    def _mismatch(
        self, out: int, position: int, where: str, analytical: float, numerical: float
    ) -> GradcheckError:
        detached = "" if self.at.outputs[out].requires_grad else " (it does not require grad)"
        return GradcheckError(
            f"{self.op}: Jacobian mismatch for {self.output_name(out)}{detached} with respect to "
            f"{self.input_name(position)}; {where}: analytical {analytical:.8g}, "
            f"numerical {numerical:.8g} (atol={self.atol:g}, rtol={self.rtol:g})"
        )


def _excess(analytical: Array, numerical: Array, atol: float, rtol: float) -> Array:
    """By how much each error exceeds its tolerance. What is not finite cannot be confirmed."""
    with np.errstate(all="ignore"):
        excess = np.abs(analytical - numerical) - (atol + rtol * np.abs(numerical))
    return np.where(np.isnan(excess), np.inf, np.maximum(excess, 0))


def _check_arguments(op: str, arguments: Sequence[Any], eps: float) -> None:
    if not eps > 0:
        raise ValueError(f"{op}: eps is {eps}; pass a positive step")
    inputs = requiring_grad(arguments)
    if not inputs:
        raise ValueError(f"{op}: no input requires grad; call requires_grad_() on at least one")
    for position, tensor in inputs.items():
        check_writable(f"{op} must perturb input {position}", tensor)
        if tensor.dtype.to_real() is not dtypes.float64:
            warnings.warn(
                f"{op}: input {position} is {tensor.dtype}, not double precision, so rounding "
                "will probably fail the check; convert it to float64 or complex128",
                stacklevel=3,
            )


def _check_modes(op: str, backward: bool, **unavailable: bool) -> None:
    for name, asked in unavailable.items():
        if asked:
            raise NotImplementedError(f"{op}: {name} needs forward mode or vmap; leave it off")
    if not backward:
        raise AssertionError(f"{op}: with every mode switched off there is nothing to check")


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Check the gradients of `func(*inputs)` against central differences of step `eps`.

    The inputs that require grad should be float64 or complex128. They are perturbed in their own
    memory and restored, so `func` may also reach them in other ways, as a module does its
    parameters. `fast_mode` compares random projections in place of whole Jacobians. A failure
    raises `GradcheckError`, or returns False without `raise_exception`. `masked` concerns only
    sparse tensors, which autobit does not have.
    """
    _check_modes(
        "gradcheck",
        check_backward_ad,
        check_batched_grad=check_batched_grad,
        check_batched_forward_grad=check_batched_forward_grad,
        check_forward_ad=check_forward_ad,
    )
    arguments = as_tuple(inputs)
    _check_arguments("gradcheck", arguments, eps)
    with enable_grad():
        checker = _Checker("gradcheck", Linearization(func, arguments, eps), atol, rtol, nondet_tol)
        return checker.run(
            fast_mode=fast_mode,
            undefined_grad=check_undefined_grad,
            grad_dtypes=check_grad_dtypes,
            raise_exception=raise_exception,
        )


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """`gradcheck` of the backward pass of `func`, as a function of `inputs` and `grad_outputs`.

    `grad_outputs` has a tensor for each output that requires grad; by default, random ones.
    """
    _check_modes(
        "gradgradcheck",
        check_rev_over_rev,
        check_batched_grad=check_batched_grad,
        check_fwd_over_rev=check_fwd_over_rev,
    )
    arguments = as_tuple(inputs)
    count, variables = len(arguments), requiring_grad(arguments)
    _check_arguments("gradgradcheck", arguments, eps)

    def outputs_of(given: Sequence[Any]) -> list[Tensor]:
        return list(requiring_grad(as_tuple(func(*given))).values())

    def backward_pass(*given: Any) -> tuple[Any, ...]:
        outputs, wanted = outputs_of(given[:count]), list(variables.values())
        if not outputs:
            return ()
        return grad(outputs, wanted, given[count:], create_graph=True, allow_unused=True)

    with enable_grad():
        if grad_outputs is None:
            grad_outputs = _random_seeds(outputs_of(arguments), gen_non_contig_grad_outputs)
        # A gradient that is cut off from the tape is a fault unless it is constant.
        at = Linearization(backward_pass, arguments + as_tuple(grad_outputs), eps, True)
        checker = _Checker("gradgradcheck", at, atol, rtol, nondet_tol)
        checker.input_name = lambda n: f"input {n}" if n < count else f"grad_output {n - count}"
        checker.output_name = lambda n: f"the gradient of input {list(variables)[n]}"
        return checker.run(
            fast_mode=fast_mode,
            undefined_grad=check_undefined_grad,
            grad_dtypes=check_grad_dtypes,
            raise_exception=raise_exception,
        )


def _random_seeds(outputs: Sequence[Tensor], with_gaps: bool) -> list[Tensor]:
    rng, seeds = np.random.default_rng(1), []
    for output in outputs:
        array = from_coordinates(rng.uniform(-1, 1, coordinate_count(output)), output)
        if with_gaps:
            array = np.stack([array, array], -1)[..., 0]
        seeds.append(wrap(array).requires_grad_())
    return seeds
