"""A size that no machine has room for is refused before memory is spent on it."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

import autobit as ab

# `N` elements are too many. `M` would fit, so it tempts an op to start; its square would not.
CALLS = """
ab.empty(N); ab.zeros(M, M); ab.ones(N, N); ab.full((M, M), 1); ab.zeros(2**70); ab.Tensor(N)
ab.rand(M, M); ab.randn(N); ab.randint(5, (M, M)); ab.randperm(N); ab.normal(0, 1, (M, M))
ab.arange(N); ab.arange(0, 1, 1e-300); ab.arange(2**63 - 1); ab.linspace(0, 1, N); ab.eye(M)
ab.hann_window(N); ab.fft.fftfreq(N); ab.empty_strided((2,), (N,)); x.new_ones(M, M)
ab.tril_indices(M, M); ab.triu_indices(M, M); ab.tril_indices(N, 2); ab.triu_indices(2**70, 2**70)
ab.combinations(ab.ones(20_000), 10_000); x.diag(M); x.diag_embed(M)
x.repeat(M, M); x.tile(N); x.repeat_interleave(N); x.repeat_interleave(ab.tensor([1, 1, N]))
x.expand(N, N, 3); wide.contiguous(); wide.clone(); wide.double(); wide + 1
wide.tolist(); ab.cat([wide, wide]); wide @ wide; ab.zeros_like(wide)
ab.outer(wide[0], wide[0]); ab.kron(wide[0], wide[0]); x.clone().resize_(N)
x.tensor_split(N); x[:0].chunk(N); x[:1].expand(N).split(1); x[:1].expand(N).unbind()
F.pad(x, (0, N)); F.pad(image, (M,) * 4); F.pad(image, (M,) * 4, "replicate")
F.one_hot(ab.tensor([N])); F.one_hot(ab.tensor([1]), N); ab.bincount(ab.tensor([N]))
ab.bincount(ab.tensor([2**63 - 1])); ab.bincount(ab.tensor([1]), minlength=N); x.histc(N)
ab.histogram(x, N); ab.histogramdd(image[0, 0], [M, M]); x.multinomial(N, True)
ab.fft.fft(x, N); ab.fft.rfft(x, N); ab.fft.irfft(x, N); ab.fft.fft2(image, (M, M))
F.conv2d(image, image, padding=M); F.conv1d(x[None], x[None, None], padding=N)
F.conv_transpose2d(image, image, stride=M); F.unfold(image, 1, padding=M)
F.adaptive_avg_pool2d(image, M); F.adaptive_max_pool2d(image, M); F.avg_pool2d(image, M, 1, M // 2)
F.interpolate(image, scale_factor=M); F.interpolate(image, M + 1, mode="area")
nn.Linear(M, M); nn.Embedding(N, 2)
F.interpolate(image, M + 1); F.interpolate(image, M, mode="bicubic"); F.interpolate(image, 2**62)
F.affine_grid(ab.ones(1, 2, 3), (1, 1, M, M), False); ab.linalg.vander(x, N=N); wide.flip(0)
wide.cumsum(0); wide.sort(); ab.fft.fft(wide); x.expand(N, 3).sum(1); ab.tensor(wide.numpy())
x.expand(2**54, 1, 1, 3) @ x[:, None].expand(2**54, 3, 1)
"""
CALLS = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]

# Each call runs in a fork of its own, since the peak of a process's memory never falls.
CHILD = """
import json, os, resource, sys
import autobit as ab
from autobit import nn
from autobit.nn import functional as F

N, M = 2**44, 2**25
x, image, wide = ab.ones(3), ab.ones(1, 1, 2, 2), ab.ones(1).expand(M, M)
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**30,) * 2)
for call in sys.argv[1:]:
    if not os.fork():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        try:
            error = type(eval(call))
        except Exception as caught:
            error = caught
        kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        print(json.dumps([call, [type(error).__name__, str(error), kilobytes]]), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.fixture(scope="module")
def outcomes():
    command = [sys.executable, "-c", CHILD, *CALLS]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=600, check=True)
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.linux
@pytest.mark.slow
def test_it_is_refused_at_no_cost(outcomes, call):
    kind, message, kilobytes = outcomes[call]
    assert kind == "RuntimeError" and 0 < len(message) < 400, message
    assert kilobytes < 120_000  # loading LLVM takes 75,000, and M floats take 131,072


@pytest.mark.parametrize("offset", range(-5, 6))
def test_triangles_are_counted_before_they_are_listed(offset):
    for height, width in itertools.product(range(5), repeat=2):
        for name in "tril_indices", "triu_indices":
            expected = getattr(np, name)(height, offset, width)
            np.testing.assert_array_equal(getattr(ab, name)(height, width, offset), expected)
    assert ab.triu_indices(2**60, 2).tolist() == [[0, 0, 1], [0, 1, 1]]
