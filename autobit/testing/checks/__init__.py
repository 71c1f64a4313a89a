"""The checks that are generated from an OpInfo. Each raises unless the op passes."""

from __future__ import annotations

from collections.abc import Callable

from autobit.testing.checks import (
    bits,
    deferred,
    descriptions,
    forms,
    gradients,
    loops,
    meta,
    ranges,
    replays,
    traits,
    transforms,
    values,
)
from autobit.testing.checks.backward import double_dtypes, gradient_dtypes
from autobit.testing.opinfo import OpInfo

Check = Callable[[OpInfo], None]


def checks_for(info: OpInfo) -> dict[str, Check]:
    """The checks that apply to an op, by name."""
    has_bits = len(info.refuses_bits) < 2
    has_gradients = info.differentiable and bool(gradient_dtypes(info))
    has_doubles = has_gradients and bool(double_dtypes(info))
    # Narrow gradients are compared with those in double precision, where there are such.
    all_doubles = has_doubles and gradient_dtypes(info) == double_dtypes(info)
    computes = info.view != "always" and not (info.random or info.uninitialized)
    table: list[tuple[Check, object]] = [
        (descriptions.check_samples, not info.is_builtin),
        (values.check_reference, info.reference),
        (values.check_noncontiguous, not (info.needs_strides or info.random)),
        (loops.check_generated_loops, info.view != "always"),
        (replays.check_compiled, True),
        (deferred.check_deferred, True),
        (values.check_errors, info.errors),
        (forms.check_other_names, forms.other_names(info)),
        (forms.check_in_place, info.in_place),
        (forms.check_out, info.takes_out),
        (bits.check_bit_views, has_bits),
        (bits.check_memory, True),
        (bits.check_falls_through, info.view == "always"),
        (meta.check_meta, info.is_builtin),
        (gradients.check_gradcheck, has_doubles),
        (descriptions.check_single_precision_gradcheck, has_gradients and not all_doubles),
        (gradients.check_gradgradcheck, has_doubles),
        (gradients.check_bit_view_gradients, has_gradients),
        (gradients.check_strided_gradients, has_gradients),
        (gradients.check_single_gradients, has_gradients),
        (gradients.check_narrow_gradients, all_doubles and not info.random),
        (ranges.check_range, info.is_builtin and computes and ranges.narrow_dtypes(info)),
        (gradients.check_saved_tensors, has_gradients),
        (gradients.check_in_place_gradients, has_gradients and info.in_place),
        (traits.check_linearity, has_doubles and info.is_builtin),
        (traits.check_can_fail, info.errors and info.is_builtin),
        (transforms.check_forward_mode, has_gradients),
        (transforms.check_vmap, True),
        (transforms.check_vmap_gradients, has_gradients),
        (gradients.check_no_gradient, not (info.differentiable or info.writes_to)),
    ]
    return {check.__name__.removeprefix("check_"): check for check, applies in table if applies}
