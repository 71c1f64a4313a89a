"""`gradcheck` and `gradgradcheck`: their arguments checked, and the checks that those select."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autobit.autograd.gradcheck import checks, transformed
from autobit.autograd.gradcheck.blame import blame
from autobit.autograd.gradcheck.checks import Check, Finding, Trial
from autobit.autograd.gradcheck.differences import Settings
from autobit.autograd.gradcheck.linearization import Linearization, input_name, requiring_grad
from autobit.autograd.gradcheck.report import GradcheckError
from autobit.core.base import TensorBase
from autobit.core.deferring import never_deferred
from autobit.core.device import CUDA
from autobit.core.events import warn
from autobit.core.grad_mode import inference_mode
from autobit.core.trees import mapped
from autobit.dispatch import check_writable
from autobit.tensor import Tensor

# A whole Jacobian takes memory for each entry, and a pass for each row and column.
_MOST_ENTRIES, _MOST_PASSES = 20_000_000, 50_000


@never_deferred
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
    check_bit_views: bool = True,
) -> bool:
    """Check the derivatives of `func(*inputs)` against finite differences, in any precision.

    The inputs that require grad are checked, and so are the parameters if `func` is a module. They
    are perturbed in their own memory and restored, so `func` may also reach them in other ways.
    `check_bit_views` repeats the passes with `grad_out`, and then the inputs, as neg and conj
    views. `fast_mode` compares random projections in place of whole Jacobians, and is required
    past 20,000,000 entries or 50,000 rows and columns. `eps` is the step; at its default, other
    steps are tried before an entry fails. `masked` concerns only sparse inputs, which are not
    taken.

    A failure raises `GradcheckError`, or returns False without `raise_exception`.
    """
    _require_mode(
        "gradcheck", check_backward_ad=check_backward_ad, check_forward_ad=check_forward_ad
    )
    if check_batched_grad:
        _require_mode("gradcheck: check_batched_grad", check_backward_ad=check_backward_ad)
    if check_batched_forward_grad:
        _require_mode("gradcheck: check_batched_forward_grad", check_forward_ad=check_forward_ad)
    chosen = _backward_checks(
        check_undefined_grad, check_grad_dtypes, check_batched_grad, check_bit_views
    ) * bool(check_backward_ad)
    chosen += [transformed.forward_jacobians] * bool(check_forward_ad)
    chosen += [transformed.batched_tangents] * bool(check_batched_forward_grad)
    settings = Settings(eps, atol, rtol, nondet_tol, fast_mode)
    with _linearized("gradcheck", func, inputs, settings) as at:
        return _run("gradcheck", at, at, chosen, settings, raise_exception)


@never_deferred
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
    check_bit_views: bool = True,
) -> bool:
    """`gradcheck` of the backward pass of `func`, as a function of `inputs` and `grad_outputs`.

    `grad_outputs` has a tensor for each output that requires grad; by default, random ones.
    """
    op = "gradgradcheck"
    _require_mode(op, check_rev_over_rev=check_rev_over_rev, check_fwd_over_rev=check_fwd_over_rev)
    if check_batched_grad:
        _require_mode(f"{op}: check_batched_grad", check_rev_over_rev=check_rev_over_rev)
    chosen = _backward_checks(
        check_undefined_grad, check_grad_dtypes, check_batched_grad, check_bit_views
    ) * bool(check_rev_over_rev)
    chosen += [transformed.forward_jacobians] * bool(check_fwd_over_rev)
    settings = Settings(eps, atol, rtol, nondet_tol, fast_mode)
    with _linearized(op, func, inputs, settings) as first:
        seeds = None if grad_outputs is None else _as_tuple(grad_outputs)
        second = first.second_order(seeds, gen_non_contig_grad_outputs)
        _check_inputs(op, second.inputs.tensors)
        return _run(op, first, second, chosen, settings, raise_exception)


def _as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def _require_mode(what: str, **modes: bool) -> None:
    if not any(modes.values()):
        raise AssertionError(f"{what} has nothing to check; set {' or '.join(modes)} to True")


def _backward_checks(undefined: bool, dtypes: bool, batched: bool, bit_views: bool) -> list[Check]:
    table: Mapping[Check, bool] = {
        checks.linearity: True,
        checks.jacobians: True,
        checks.undefined_seeds: undefined,
        checks.gradient_dtypes: dtypes,
        checks.bit_view_seeds: bit_views,
        checks.bit_view_inputs: bit_views,
        transformed.batched_gradients: batched,
    }
    return [check for check, is_on in table.items() if is_on]


def _check_inputs(op: str, inputs: Mapping[Any, Tensor]) -> None:
    if not inputs:
        raise ValueError(f"{op}: no input requires grad; call requires_grad_() on at least one")
    for key, tensor in inputs.items():
        check_writable(f"{op} must perturb {input_name(key)}", tensor)


def _from_the_host(func: Any, arguments: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """The function as one of tensors on the CPU, which can be perturbed. It runs on the GPU."""
    are_away = [isinstance(x, TensorBase) and x._layout.device is CUDA for x in arguments]

    def moved(x: Any) -> Any:
        return x.cpu() if isinstance(x, TensorBase) else x  # type: ignore[attr-defined]

    def on_host(*given: Any) -> Any:
        return mapped(moved, func(*[x.cuda() if y else x for x, y in zip(given, are_away)]))

    twins = [
        x.detach().cpu().requires_grad_(x.requires_grad) if y else x
        for x, y in zip(arguments, are_away)
    ]
    return on_host, tuple(twins)


@contextmanager
def _linearized(op: str, func: Any, inputs: Any, settings: Settings) -> Iterator[Linearization]:
    """The function at its inputs. A module's buffers are put back afterwards."""
    if not settings.eps > 0:
        raise ValueError(f"{op}: eps is {settings.eps}; pass a positive step")
    for name in "atol", "rtol", "nondet_tol":
        if not getattr(settings, name) >= 0:
            raise ValueError(f"{op}: {name} is {getattr(settings, name)}; pass zero or more")
    # `nn` is built on this layer, so a module is known by its methods.
    is_module = hasattr(func, "named_parameters") and hasattr(func, "buffers")
    arguments, parameters = _as_tuple(inputs), list(func.named_parameters() if is_module else ())
    if any(x.is_cuda for _, x in parameters):
        raise RuntimeError(f"{op}: the module is on the GPU; call it through func.functional_call")
    if any(isinstance(x, TensorBase) and x.is_cuda for x in arguments):  # type: ignore[attr-defined]
        func, arguments = _from_the_host(func, arguments)
    _check_inputs(op, requiring_grad([*enumerate(arguments), *parameters]))
    buffers = [(x._array, x._array.copy()) for x in (func.buffers() if is_module else ())]
    try:
        with inference_mode(False), np.errstate(all="ignore"):
            yield Linearization.of(func, arguments, parameters)
    finally:
        for stored, original in buffers:
            if stored.flags.writeable:
                stored[...] = original


def _check_size(op: str, at: Linearization) -> None:
    rows, columns = at.outputs.size, at.inputs.size
    if rows * columns > _MOST_ENTRIES or rows + columns > _MOST_PASSES:
        raise RuntimeError(
            f"{op}: the full Jacobian is {rows:,} by {columns:,}, past the limit of "
            f"{_MOST_ENTRIES:,} entries or {_MOST_PASSES:,} rows and columns; pass fast_mode=True"
        )


def _run(
    op: str,
    first: Linearization,
    at: Linearization,
    chosen: Sequence[Check],
    settings: Settings,
    raise_exception: bool,
) -> bool:
    """Check `at`, which is `first` or its backward pass."""
    if not settings.fast_mode:
        _check_size(op, at)
    if not at.outputs.size:
        return True
    with_bits = checks.bit_view_seeds in chosen
    trial = Trial(at, settings, with_bits)
    for check in chosen:
        if (report := check(trial)) is None:
            continue
        if not raise_exception:
            return False

        def check_alone(step: Linearization, check: Check = check) -> Finding:
            step = step if at is first else step.second_order()
            is_large = step.inputs.size + step.outputs.size > 200
            return check(Trial(step, settings._replace(fast_mode=is_large), with_bits))

        blame(report, first, check_alone, in_full=at is not first)
        report.problem = f"{op}: {report.problem}"
        raise GradcheckError(report)
    doubt = trial.referee.doubt
    if doubt > 10 * settings.atol and doubt > np.abs(trial.gradient).max() / 50:
        warn(
            f"{op}: rounding in the function leaves some derivatives uncertain by {doubt:.2g}, so "
            "a smaller error would pass; check it in double precision, or on smaller values",
        )
    return True
