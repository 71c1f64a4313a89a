"""The generated checks bite: each op here has one fault, and the right check must find it."""

import numpy as np
import pytest

import autobit
from autobit.bits import CONJ, NEG, BitPolicy, apply_bits
from autobit.core.base import wrap
from autobit.dispatch import OPS, Op, ViewOp
from autobit.fallbacks.vmap_loop import varying_shape
from autobit.ir.builders import apply
from autobit.ir.scalar.expression import Symbol
from autobit.ops.copies.writes import deliver, in_place
from autobit.ops.pointwise.kind import ANY, Pointwise
from autobit.programs.lowering import elementwise
from autobit.testing.checks import checks_for
from autobit.testing.coverage import undescribed_functions, unreached_primitives
from autobit.testing.opinfo import ALL, COMPLEX, FLOATS, INEXACT, ErrorInput, OpInfo, Sample
from autobit.testing.pointwise import binary, unary
from autobit.testing.tables import calls

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def forget_planted_ops():
    known = set(OPS)
    yield
    for name in set(OPS) - known:
        del OPS[name]


def failures(info):
    failed = set()
    checks = checks_for(info)
    del checks["meta"]  # these ops have no shape rule; see test_meta_check.py
    for name, check in checks.items():
        try:
            check(info)
        except (AssertionError, autobit.autograd.GradcheckError):
            failed.add(name)
    return failed


def squaring(kernel=lambda x: x * x, rule=lambda grad, x: grad * 2 * x.conj(), **options):
    op = Op("planted", kernel, [rule], **{"core_dims": 0} | options)
    return lambda x, *, out=None: deliver("planted", op(x), out)


def square_info(function, eager_in=ALL, **fields):
    fields.update(function=function, special=False, eager_in=eager_in)
    return unary("planted", np.square, INEXACT, **fields)


def view_info(function):
    return unary("planted", lambda x: x, INEXACT, function=function, view="always")


def with_in_place(form):
    info = square_info(squaring())
    info.in_place = form(info.op)
    return info


def test_sound_ops_pass_every_check():
    assert not failures(with_in_place(in_place))
    assert not failures(view_info(ViewOp("planted_view", lambda x: x[...], lambda grad: grad)))


def test_wrong_value():
    assert "reference" in failures(square_info(squaring(lambda x: x * x * 1.000001)))


def test_wrong_precision():
    function = squaring(lambda x: x * x.astype(np.result_type(x, float)))
    assert "reference" in failures(square_info(function))


def test_wrong_sign_of_zero():
    info = unary("planted", np.negative, INEXACT, function=lambda x: 0 - x, signed_zeros=True)
    assert "reference" in failures(info)


def test_kernel_that_assumes_row_major_memory():
    function = squaring(lambda x: (x * x).ravel("K").reshape(x.shape), core_dims=None)
    assert failures(square_info(function, loops_in_vmap=True)) == {"noncontiguous"}


@pytest.mark.parametrize("dropped", [NEG, CONJ])
def test_view_that_drops_a_bit(dropped):
    op = ViewOp("planted", lambda x: x[...], lambda grad: grad, lambda bits: bits & ~dropped)
    assert failures(view_info(op)) == {"bit_views", "forward_mode"}


def test_view_that_copies():
    assert failures(view_info(autobit.clone)) == {"memory", "falls_through"}


def test_view_that_resolves_its_bits():
    assert failures(view_info(autobit.resolve_neg)) == {"memory", "falls_through"}


def test_copy_that_is_a_view():
    info = unary("planted", np.negative, INEXACT, function=autobit.neg_view)
    assert failures(info) == {"memory"}


def test_copy_that_carries_a_bit():
    info = unary("planted", np.conj, INEXACT, function=lambda x: x.clone().conj())
    assert failures(info) == {"memory"}


def test_op_that_writes_to_its_input():
    def kernel(x):
        result = x * x
        x[...] = 0
        return result

    assert "memory" in failures(square_info(squaring(kernel)))


@pytest.mark.parametrize("ignored", [NEG, CONJ])
def test_native_kernel_that_ignores_a_bit(ignored):
    # With a neg bit on both operands the two errors would cancel.
    op = Op(
        "planted",
        lambda x, y, *, bits: apply_bits(x, bits[0] & ~ignored) * apply_bits(y, bits[1] & ~ignored),
        [lambda grad, y: grad * y.conj(), lambda grad, x: grad * x.conj()],
        core_dims=0,
        bits=BitPolicy.NATIVE,
    )
    plain = {"scalars": False, "mixed": False, "special": False, "eager_in": ALL}
    info = binary("planted", np.multiply, INEXACT, function=op, **plain)
    assert failures(info) == {"bit_views", "generated_loops"}


def test_values_that_a_replay_would_freeze():
    def square(x):
        return x * autobit.tensor(apply_bits(x._array, x._bits))

    info = unary("planted", np.square, (autobit.int8,), function=square, special=False)
    assert failures(info) == {"compiled", "vmap"}


def test_op_that_loses_its_lowering(monkeypatch):
    info = OpInfo("cumsum", calls([(2, 3), 1]), np.cumsum, FLOATS)
    assert not failures(info)
    monkeypatch.setattr(OPS["cumsum"], "lowering", None)
    assert failures(info) == {"compiled"}


def test_op_that_is_lowered_in_other_dtypes_than_it_declares():
    op = Pointwise(
        "planted",
        lambda x: x * np.real_if_close(x) if x.dtype.kind == "c" else x * x,
        ANY,
        lambda x: 2 * x,
    )
    assert not failures(square_info(op, eager_in=COMPLEX))
    assert failures(square_info(op, eager_in=FLOATS)) == {"compiled"}


def test_eager_kernel_that_is_declared_but_not_needed():
    assert failures(square_info(autobit.square, eager_in=ALL)) == {"compiled"}


def test_op_that_starts_to_read_values():
    def square(x):
        x.tolist()
        return x * x

    check = checks_for(square_info(square))["compiled"]
    check(square_info(square, eager_in=(), breaks_capture=True))
    with pytest.raises(RuntimeError, match="hands a tensor's values to Python"):
        check(square_info(square, eager_in=()))


def test_generated_loop_that_differs_from_numpy():
    op = Pointwise(
        "planted", lambda x: x + x if isinstance(x, Symbol) else x * x, ANY, lambda x: 2 * x
    )
    assert failures(square_info(op, eager_in=())) == {"generated_loops", "compiled", "deferred"}


def test_backward_with_a_missing_conjugate():
    function = squaring(rule=lambda grad, x: grad * 2 * x)
    assert failures(square_info(function)) == {"gradcheck"}


def test_backward_that_reads_raw_grad_data():
    function = squaring(rule=lambda grad, x: wrap(grad._array) * 2 * x.conj())
    transforms = {"forward_mode", "vmap_gradients"}
    assert failures(square_info(function)) == {"bit_view_gradients", "gradgradcheck", *transforms}


def test_backward_that_is_cut_off_from_the_tape():
    function = squaring(rule=lambda grad, x: grad * 2 * x.detach().conj())
    assert failures(square_info(function)) == {"gradgradcheck"}


def test_backward_that_assumes_a_dense_grad():
    def rule(grad, x):
        return grad * (2 if all(grad.stride()) else 1) * x.conj()

    assert failures(square_info(squaring(rule=rule))) == {"strided_gradients"}


def test_backward_that_is_wrong_in_single_precision():
    def rule(grad, x):
        return grad * (2.01 if x.dtype is autobit.float32 else 2) * x.conj()

    assert failures(square_info(squaring(rule=rule))) == {"narrow_gradients", "range"}


def magnitude_info(kernel=lambda x: np.abs(x), rule=lambda grad, x: grad * x.sign(), **fields):
    function = Op("planted", kernel, [rule], core_dims=0)
    return unary(
        "planted", np.abs, FLOATS, function=function, special=False, eager_in=ALL, **fields
    )


def test_square_that_overflows_on_the_way_to_a_value():
    assert failures(magnitude_info(lambda x: np.sqrt(x * x))) == {"range"}


def test_square_that_overflows_on_the_way_to_a_gradient():
    info = magnitude_info(rule=lambda grad, x: grad * (x * x).sqrt() / x)
    assert failures(info) == {"range"}


def test_overflow_in_generated_code_alone():
    def formula(x):
        return np.sqrt(x * x) if isinstance(x, Symbol) else abs(x)

    op = Pointwise("planted", formula, ANY, lambda x: x.sign())
    assert failures(unary("planted", np.abs, FLOATS, function=op, special=False)) == {"range"}


def test_overflow_in_a_lowering_alone(monkeypatch):
    info = magnitude_info()
    info.eager_in = ()

    def lowering(call):
        return apply(call.results[0], lambda x: np.sqrt(x * x), call.operands)

    monkeypatch.setattr(elementwise, "planted", lowering, raising=False)
    OPS["planted"].lowering = "elementwise.planted"
    assert failures(info) == {"range"}


def test_range_limit_excuses_only_what_it_names():
    def kernel(x):
        return (x + x) / 2 * np.sign(x)

    info = magnitude_info(kernel, range_limits={"largest values": "it doubles"})
    assert not failures(info)
    info.range_limits = {"float16": "it doubles"}
    assert failures(info) == {"range"}


def test_backward_that_is_wrong_for_one_input_alone():
    def joint(grad, x, y, needs):
        return (grad * y.conj(), grad * x.conj()) if needs[0] else (None, grad * y.conj())

    op = Op("planted", lambda x, y: x * y, joint=joint, core_dims=0)
    info = OpInfo(
        "planted", calls([3, 3], tensors=2), np.multiply, INEXACT, function=op, eager_in=ALL
    )
    assert failures(info) == {"single_gradients"}


def test_tensor_that_is_saved_behind_the_version_counter():
    op = Op("planted", lambda x, *, kept: x * x, [lambda grad, kept: grad * 2 * kept.conj()])
    info = square_info(lambda x: op(x, kept=x), loops_in_vmap=True)
    assert failures(info) == {"saved_tensors", "deferred"}


def test_result_that_is_cut_off_from_the_tape():
    assert failures(square_info(lambda x: (x * x).detach(), eager_in=())) == {"gradcheck"}


def test_in_place_form_that_ignores_the_targets_bit():
    def form(function):
        def square_(x):
            wrap(x._array, 0, x._storage).copy_(function(x).detach())
            return x

        return square_

    expected = {"in_place", "in_place_gradients", "generated_loops", "forward_mode"}
    assert failures(with_in_place(form)) == expected


def test_out_form_that_ignores_the_targets_bit():
    def square(x, *, out=None):
        if out is None or not out._bits:
            return autobit.mul(x, x, out=out)
        autobit.mul(x, x, out=wrap(out._array))
        return out

    assert failures(square_info(square, eager_in=())) == {"out"}


def test_forward_rule_that_takes_an_op_for_linear():
    assert failures(square_info(squaring(linear="first"))) == {"forward_mode", "linearity"}


def test_op_that_falls_into_the_loop_undeclared():
    info = square_info(squaring(core_dims=None))
    assert failures(info) == {"vmap", "vmap_gradients"}
    info.loops_in_vmap = True
    assert not failures(info)


def test_op_that_declares_a_loop_and_has_none():
    assert failures(square_info(squaring(), loops_in_vmap=True)) == {"vmap"}


def test_op_that_fails_on_values_and_denies_it():
    def kernel(x):
        if (x == 7).any():
            raise RuntimeError("seven")
        return x * x

    def errors(make):
        return [ErrorInput(Sample(make.of([7])), RuntimeError, "seven")]

    info = square_info(squaring(kernel, can_fail=False, shape=lambda x: x), errors=errors)
    assert "can_fail" in failures(info)
    OPS["planted"].can_fail = True
    assert "can_fail" not in failures(info)


def test_batching_rule_that_mixes_the_examples(monkeypatch):
    info = square_info(squaring())

    def rule(level, op, operands, params):
        return op(level.batch_of(operands[0])).flip(0)

    monkeypatch.setattr(OPS["planted"], "batching", rule)
    assert failures(info) == {"vmap"}


def test_refusal_by_vmap_that_has_no_reason(monkeypatch):
    info = square_info(squaring())

    def rule(level, op, operands, params):
        raise varying_shape(op)

    monkeypatch.setattr(OPS["planted"], "batching", rule)
    with pytest.raises(RuntimeError, match="depends on values"):
        checks_for(info)["vmap"](info)


def test_error_that_is_not_raised():
    info = square_info(squaring(), errors=lambda make: [ErrorInput(Sample(make(2)))])
    assert failures(info) == {"errors"}


def test_error_that_comes_after_a_write():
    def square(x, refuse=False):
        if refuse:
            x.zero_()
            raise RuntimeError
        return x * x

    info = square_info(
        square, eager_in=(), errors=lambda make: [ErrorInput(Sample(make(2), refuse=True))]
    )
    assert failures(info) == {"errors"}


def test_primitive_is_missed_until_an_opinfo_reaches_it():
    second = Op("planted_second", lambda g: g.copy(), [lambda grad: grad])
    first = Op("planted_first", lambda g: g.copy(), [lambda grad: second(grad)])
    info = square_info(squaring(rule=lambda grad, x: first(grad * 2 * x.conj())))
    planted = {"planted", "planted_first", "planted_second"}
    assert planted <= unreached_primitives([])
    assert not planted & unreached_primitives([info])


def test_function_is_missed_until_an_opinfo_names_it():
    assert {"neg", "neg_"} <= undescribed_functions([], autobit.Tensor)
    assert not {"neg", "neg_"} & undescribed_functions([unary("neg", np.negative)], autobit.Tensor)
