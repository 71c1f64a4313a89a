"""Gradients at kinks, ties and masked rows, where finite differences cannot judge."""

from math import inf, log, nan

import numpy as np
import pytest

import autobit as torch

CASES = {
    "abs": (torch.abs, [-2, 0, 3], [-1, 0, 1]),
    "complex abs": (torch.abs, [0j, 3 + 4j], [0, 0.6 + 0.8j]),
    "complex sgn": (lambda z: z.sgn().imag, [0j, 2], [0, 0.5j]),
    "clamp": (lambda x: x.clamp(0, 1), [-1, 0, 1, 2, nan], [0, 1, 1, 0, 0]),
    "clamp_min": (lambda x: x.clamp_min(0), [-1, 0, inf], [0, 1, 1]),
    "clamp_max": (lambda x: x.clamp_max(0), [-inf, 0, 1], [1, 1, 0]),
    "maximum": (lambda x: x.maximum(torch.ones(())), [0, 1, 2], [0, 0.5, 1]),
    "minimum": (lambda x: torch.ones(()).minimum(x), [0, 1, 2], [1, 0.5, 0]),
    "amax": (lambda x: x.amax(1), [[2, 2, 1], [0, 1, 3]], [[0.5, 0.5, 0], [0, 0, 1]]),
    "min": (torch.min, [1, 1, 2], [0.5, 0.5, 0]),
    "max of NaN": (torch.max, [inf, nan], [0, 1]),
    "max along": (lambda x: x.max(0).values, [2, 2, 1], [1, 0, 0]),
    "nan_to_num": (torch.nan_to_num, [nan, 2, -inf], [0, 1, 0]),
    "nansum": (torch.nansum, [nan, 2], [0, 1]),
    "std": (torch.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "2-norm": (torch.norm, [0j, 0], [0, 0]),
    "3-norm": (lambda x: x.norm(3), [0, 0], [0, 0]),
    "half-norm": (lambda x: x.norm(0.5), [0, -4], [0, -1]),
    "masked_fill": (lambda x: x.masked_fill(x < 0, 0).sqrt(), [-1, 4], [0, 0.25]),
    "softmax": (lambda x: x.softmax(0)[1], [-inf, 0, 0], [0, 0.25, -0.25]),
    "log_softmax": (lambda x: x.log_softmax(0)[1], [-inf, 0, 0], [0, 0.5, -0.5]),
    "logsumexp": (
        lambda x: x.logsumexp(1).logsumexp(0),
        [[0, log(3)], [-inf, -inf]],
        [[0.25, 0.75], [0, 0]],
    ),
}


@pytest.mark.parametrize(("function", "point", "expected"), CASES.values(), ids=CASES)
def test_gradient(function, point, expected):
    array = np.array(point)
    x = torch.tensor(array.astype(np.result_type(array, float)), requires_grad=True)
    function(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-15)
