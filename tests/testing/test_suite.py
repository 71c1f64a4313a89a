"""The kit as users meet it: their own ops, in their own pytest file."""

import functools
import subprocess
import sys
from unittest import SkipTest

import numpy as np
import pytest

import autobit
from autobit.autograd import Function, GradcheckError
from autobit.autograd.function import once_differentiable
from autobit.testing import ErrorInput, OpInfo, Sample, make_tensor, op_tests
from autobit.testing.checks import checks_for
from autobit.testing.suite import run_check

COMPLEX = (autobit.complex64, autobit.complex128)


def one_tensor(make):
    return [make((2, 3)), make(())]


def verdicts(info):
    found = {"failed": set(), "skipped": set()}
    for name in checks_for(info):
        try:
            run_check(info, name)
        except SkipTest:
            found["skipped"].add(name)
        except (AssertionError, GradcheckError):
            found["failed"].add(name)
    return found


def squaring(rule, keep=lambda ctx, x: ctx.save_for_backward(x)):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            keep(ctx, x)
            return x * x

        backward = staticmethod(rule)

    return Square


def right_rule(ctx, grad):
    return 2 * grad * ctx.saved_tensors[0].conj()


class Reverse(Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return grad


def scaled_ratio(x, y, scale=1.0):
    if scale < 0:
        raise ValueError("the scale is negative")
    return scale * x / y


def ratio_samples(make):
    yield Sample(make((3, 4)), make((4,), low=0.5), scale=2.0)
    yield make((0, 4)), make((), low=0.5)


def ratio_errors(make):
    yield ErrorInput(Sample(make(2), make(2), -1), ValueError, "negative")


def halve_(x):
    return x.mul_(0.5)


def counted(x, calls=[]):  # noqa: B006
    calls.append(x.shape)
    return {"sum": x.sum().expand(2), "order": x.flatten().argsort()}


def attached_samples(make):
    return [make_tensor(3, dtype=make.dtype, low=-1, high=1, requires_grad=True)]


test_sound_op = op_tests(
    OpInfo(scaled_ratio, ratio_samples, scaled_ratio, errors=ratio_errors),
    OpInfo(squaring(right_rule), one_tensor, np.square, COMPLEX),
    OpInfo(Reverse.apply, one_tensor, dtypes=autobit.float64),
    OpInfo(lambda z: (z * z).conj(), one_tensor, dtypes=autobit.complex128, name="leaves_a_bit"),
    OpInfo(halve_, one_tensor, lambda x: x / 2, [autobit.float64]),
    OpInfo(counted, one_tensor, dtypes=[autobit.float64]),
    OpInfo(functools.partial(autobit.sin), attached_samples, np.sin, [autobit.float64]),
    OpInfo(autobit.nn.Dropout(), one_tensor, dtypes=[autobit.float64], random=True),
    OpInfo(autobit.nn.Tanh(), one_tensor, np.tanh, [autobit.float32]),
)


def raw_data_rule(ctx, grad):
    stored = grad.neg_view() if grad.is_neg() else grad
    return right_rule(ctx, stored)


def numpy_rule(ctx, grad):
    return autobit.as_tensor(2 * grad.detach().numpy() * ctx.saved_tensors[0].detach().numpy())


def leak(x):
    return autobit.from_numpy(x.resolve_neg().detach().numpy()[...])


STASHING = squaring(lambda ctx, grad: 2 * grad * ctx.x, lambda ctx, x: setattr(ctx, "x", x))
DOUBLE = {"dtypes": [autobit.float64]}


@pytest.mark.parametrize(
    ("op", "fields", "check"),
    [
        (lambda x: x * x * 1.00001, {"reference": np.square}, "reference"),
        (lambda x: x.double() ** 2, {"reference": np.square}, "reference"),
        (squaring(lambda ctx, g: 2 * g * ctx.saved_tensors[0]), {"dtypes": COMPLEX}, "gradcheck"),
        (lambda x: (x * x).detach(), {}, "gradcheck"),
        (squaring(numpy_rule), {}, "gradgradcheck"),
        (squaring(raw_data_rule), {}, "bit_view_gradients"),
        (STASHING, {}, "saved_tensors"),
        (lambda x: x.mul_(2), {}, "memory"),
        (leak, {"differentiable": False}, "memory"),
        (lambda x: x.as_strided((x.numel(),), (1,)).sum(), {}, "noncontiguous"),
        (lambda x: x * x, {"differentiable": False}, "no_gradient"),
        (
            squaring(lambda ctx, grad: 1.05 * right_rule(ctx, grad)),
            {"dtypes": [autobit.float32]},
            "single_precision_gradcheck",
        ),
    ],
)
def test_planted_fault_is_caught(op, fields, check):
    with pytest.raises((AssertionError, GradcheckError)) as caught:
        run_check(OpInfo(op, one_tensor, **fields), check)
    assert f"fails the check {check!r}" in caught.value.__notes__[-1]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (lambda make: [], "no sample in"),
        (lambda make: [autobit.ones(3)], "no sample has a tensor of .*float64"),
        (lambda make: [make(3, constant=True)], "no sample has a tensor to differentiate"),
    ],
)
def test_samples_that_would_test_nothing_fail(samples, message):
    with pytest.raises(AssertionError, match=message):
        run_check(OpInfo(autobit.sin, samples), "samples")


def test_op_that_is_differentiable_once_skips_the_second_order():
    found = verdicts(OpInfo(squaring(once_differentiable(numpy_rule)), one_tensor, **DOUBLE))
    assert not found["failed"] and "gradgradcheck" in found["skipped"]
    assert "gradcheck" not in found["skipped"]


class InNumpy(Function):
    @staticmethod
    def forward(ctx, x):
        return autobit.as_tensor(2 * x.numpy())

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad


def test_function_without_jvp_or_vmap_skips_those_checks():
    found = verdicts(OpInfo(InNumpy, one_tensor, **DOUBLE))
    assert found == {"failed": set(), "skipped": {"forward_mode", "vmap", "vmap_gradients"}}


@pytest.mark.parametrize(("factor", "failed"), [(2, set()), (2.001, {"forward_mode"})])
def test_functions_own_jvp_is_checked(factor, failed):
    class WithJvp(InNumpy):
        jvp = staticmethod(lambda ctx, tangent: factor * tangent)

    assert verdicts(OpInfo(WithJvp, one_tensor, **DOUBLE))["failed"] == failed


def test_named_checks_are_skipped():
    with pytest.raises(SkipTest):
        run_check(OpInfo(STASHING, one_tensor, skip=["saved_tensors"]), "saved_tensors")


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda: OpInfo(3, one_tensor), TypeError, "cannot be called"),
        (lambda: OpInfo(abs, [autobit.ones(2)]), TypeError, "samples of abs is a list"),
        (lambda: OpInfo(abs, one_tensor, ref=abs), TypeError, "no field 'ref'"),
        (lambda: OpInfo(abs, one_tensor, dtypes=()), ValueError, "no dtypes"),
        (lambda: OpInfo(abs, lambda make: make(3)).samples_in(autobit.half), TypeError, "yield"),
        (lambda: op_tests(abs), TypeError, "describe the op in an OpInfo"),
        (lambda: op_tests([]), ValueError, "no OpInfo"),
        (lambda: op_tests([OpInfo(abs, one_tensor)] * 2), ValueError, "two OpInfos are named abs"),
        (lambda: op_tests(OpInfo(abs, one_tensor, skip="gradchek")), ValueError, "gradchek"),
    ],
)
def test_bad_descriptions_are_refused(build, kind, message):
    with pytest.raises(kind, match=message):
        build()


USERS_FILE = """
import autobit

def samples(make):
    yield make((2, 3))

def twice(x):
    return 2 * (x.neg_view() if x.is_neg() else x)

test_twice = autobit.testing.op_tests(autobit.testing.OpInfo(twice, samples))
"""


@pytest.mark.slow
def test_a_users_file_gets_named_tests_and_short_failures(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_FILE)
    command = [sys.executable, "-m", "pytest", "-v", "-k", "bit_views or memory", "test_mine.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "test_twice[twice-memory] PASSED" in output
    assert "test_twice[twice-bit_views] FAILED" in output
    report = output.partition("= FAILURES =")[2].partition("= short test summary")[0]
    assert "on Sample(<float32[2, 3] neg view>)" in report
    assert len(report.splitlines()) <= 20


WITHOUT_EXTRAS = """
import sys
sys.modules["pytest"] = sys.modules["hypothesis"] = None
import autobit.testing as testing
x = testing.make_tensor(2, dtype=float)
testing.assert_close(x, x)
testing.OpInfo(abs, lambda make: [make(2)])
try:
    testing.strategies
except ImportError as error:
    print(error)
"""


@pytest.mark.slow
def test_pytest_and_hypothesis_are_optional():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS], text=True)
    assert "pip install hypothesis" in output
