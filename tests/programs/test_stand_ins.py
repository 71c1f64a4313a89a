"""On stand-ins, each op and its backward rules make the very calls that they make on values.

A program that was recorded on them is run on values later, with nothing else to check it.
"""

import pytest

from autobit.core.base import without_values
from autobit.core.modes import call_switched, grad_modes
from autobit.ir.statements import Ref
from autobit.programs.recorder import Recorder, apart
from autobit.tape.backward import grad
from autobit.testing.checks.backward import as_function, gradient_dtypes, leaf, variables_of
from autobit.testing.checks.calls import blaming
from autobit.testing.checks.disguises import bit_patterns
from autobit.testing.registry import opinfos


class Refused(Exception):
    pass


class Plain(Recorder):
    def refuse(self, what, remedy):
        raise Refused(what)

    def meets_fixed_memory(self, tensor):
        raise Refused("fixed memory")


def described(x):
    """A stride that is not stepped along may differ between a kernel and its shape rule."""
    if type(x) is not Ref:
        return repr(x)
    steps = [stride for n, stride in zip(x.shape, x.strides) if n > 1 and x.size]
    return x.dtype, x.shape, steps, x.bits, x.offset if x.size else 0


def calls_of(function, tensors, has_values):
    recorder = Plain()
    recorder.has_values = has_values
    twins = [x.detach() if has_values else without_values(x._layout) for x in tensors]
    for x, twin in zip(tensors, twins):
        recorder.declare_input(twin.requires_grad_(x.requires_grad))
    try:
        results = apart((recorder,), call_switched, grad_modes(True, False), function, *twins)
    except Refused as refusal:
        return str(refusal)
    # NumPy chooses the strides of an empty array, and with them the calls that write nothing.
    calls = [x for x in recorder.calls if any(y.size for y in x.results)]
    rows = [(x.op.name, *map(described, (*x.operands, *x.results))) for x in calls]
    return rows, [described(recorder.ref_of(x)) for x in results if x is not None]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "info", [x for x in opinfos() if x.differentiable and gradient_dtypes(x)], ids=str
)
def test_op(info):
    for n, sample in enumerate(info.samples_in(gradient_dtypes(info)[-1], 3)):
        if not (variables := variables_of(sample)) or any(x.is_sparse for x in sample.tensors):
            continue
        patterns = bit_patterns(info, variables) or [[0] * len(variables)]
        leaves = [*map(leaf, variables, patterns[-1 - n % len(patterns)])]
        sample = sample.replacing(variables, leaves)

        def differentiated(*tensors, sample=sample):
            wanted = [x for x in tensors if x.requires_grad]
            outputs = as_function(info, sample.replacing(sample.tensors, tensors), wanted)(*wanted)
            ends = [x for x in outputs if x.requires_grad]
            seeds = [x.new_ones(x.shape).neg_view().conj() for x in ends]
            return [*outputs, *(grad(ends, wanted, seeds, allow_unused=True) if ends else ())]

        with blaming(sample):
            expected, found = (calls_of(differentiated, sample.tensors, x) for x in (True, False))
            assert found == expected
