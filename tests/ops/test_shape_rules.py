"""Every primitive that a call runs, forward and backward, gives the layout that its rule states.

Public functions often put their results in a fixed order, which would hide a wrong rule from the
check on the meta device; and the samples there are mostly row-major.
"""

import itertools
import warnings

import numpy as np
import pytest

import autobit
from autobit.bits import BOTH
from autobit.core.base import wrap
from autobit.core.trees import leaves_of
from autobit.dispatch import ViewOp
from autobit.ops.indexing.primitives import INDEX
from autobit.ops.pointwise.kind import Pointwise
from autobit.testing.checks.backward import variables_of
from autobit.testing.checks.disguises import column_major, twin, with_gaps
from autobit.testing.recording import Record, recording
from autobit.testing.registry import opinfos
from autobit.testing.samples import shown

FAMILIES = """calculus convolution distributions extrema fft histograms index_sets indexing layers
    linalg losses margin_losses matmul normalization pooling quantiles reductions resampling scans
    scatter scatter_reductions searching sequences signal softmax sorting statistics""".split()  # noqa: SIM905


def telling(layout):
    """A layout, without the strides that are never stepped along."""
    steps = [step if n > 1 and layout.size else 0 for n, step in zip(layout.shape, layout.strides)]
    return layout.dtype, layout.shape, steps


class Audit(Record):
    def execute(self, op, operands, params, target):
        result = super().execute(op, operands, params, target)
        is_exempt = op.is_composite or isinstance(op, (ViewOp, Pointwise)) or not op.static_shape
        if target is None and not is_exempt:
            layouts = [getattr(x, "_layout", x) for x in operands]
            stated = op.shape(*layouts, **{k: v for k, v in params.items() if k != "device"})
            found = [telling(x._layout) for x in leaves_of(result)]
            assert found == list(map(telling, leaves_of(stated))), (op, layouts, params)
        return result


def in_order(tensor, order):
    array = shown(tensor).transpose(order).copy()
    return wrap(array.transpose(np.argsort(order).astype(int)))


def channels_last(tensor):
    return in_order(tensor, (0, *range(2, tensor.ndim), 1)) if tensor.ndim > 2 else tensor


def expanded_in_front(tensor):
    return twin(tensor)[:1].expand(tensor.shape) if tensor.ndim > 1 else tensor


def reversed_with_gaps_and_bits(tensor):
    dims = tuple(reversed(range(tensor.ndim)))
    return twin(with_gaps(tensor.permute(dims)).permute(dims), BOTH * tensor.is_signed())


DISGUISES = [twin, column_major, channels_last, expanded_in_front, reversed_with_gaps_and_bits]


def run_both_ways(info, sample):
    variables = [x for x in sample.tensors if x.requires_grad]
    results = info.op(*sample.args, **sample.kwargs)
    for result in leaves_of(results):
        if getattr(result, "requires_grad", False) and sample.is_smooth:
            grad = column_major(autobit.zeros_like(result))
            autobit.autograd.grad(result, variables, grad, retain_graph=True, allow_unused=True)


def disguised(info, sample, disguise):
    variables = variables_of(sample) if info.differentiable and not info.writes_to else []
    chosen = set(map(id, variables))
    return sample.map(lambda x: disguise(x).detach().requires_grad_(id(x) in chosen))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_kernels_keep_to_their_rules_on_awkward_layouts(family):
    with warnings.catch_warnings(action="ignore"), recording(Audit()) as audit:
        for info in opinfos(family):
            wanted = [x for x in (autobit.float32, autobit.complex128) if x in info.dtypes]
            for dtype, most in zip(wanted or info.dtypes[-1:], (None, 1)):
                for sample, disguise in itertools.product(info.samples_in(dtype, most), DISGUISES):
                    try:
                        run_both_ways(info, disguised(info, sample, disguise))
                    except (RuntimeError, ValueError):
                        # Repeating the first row may make a matrix singular, or a length wrong.
                        if disguise is not expanded_in_front:
                            raise
    assert audit.ops


@pytest.mark.parametrize(
    "shapes", [[()], [(2,)], [(2, 3)], [(0,)], [(2,), (2,)], [(3, 1), (1, 2)], [(2, 3), (2, 3)]]
)
def test_index_keeps_to_its_rule_in_every_memory_order(shapes):
    values = autobit.arange(120.0).view(2, 3, 4, 5)
    indices = [column_major(autobit.ones(shape, dtype=autobit.int64)) for shape in shapes]
    for order in itertools.permutations(range(4)):
        dense = in_order(values, order)
        gaps = in_order(values.repeat(1, 1, 2, 1), order)[:, :, :4]
        for x in dense, gaps, twin(gaps, BOTH), dense[:, :, :, :1].expand(2, 3, 4, 5):
            with recording(Audit()):
                result = INDEX(x, *indices, blame="index", wraps=False)
            assert np.array_equal(shown(result), shown(x)[tuple(map(shown, indices))])
