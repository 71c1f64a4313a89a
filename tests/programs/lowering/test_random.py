"""Generated uniform numbers, against NumPy's own PCG64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autobit
from autobit.testing.samples import shown

DRAWS = [(1, "f"), (1, "f"), (7, "f"), (3, "d"), (512, "f"), (515, "f"), (700, "d"), (2, "f")]
DTYPES = {"f": autobit.float32, "d": autobit.float64}


@pytest.mark.parametrize("earlier", [0, 1])
def test_the_stream_is_numpys_and_is_left_where_numpy_leaves_it(replay, vector_bytes, earlier):
    generator, stream = autobit.Generator().manual_seed(5), np.random.default_rng(5)
    autobit.rand(earlier, generator=generator)
    stream.random(earlier, "f")
    actual = replay(
        lambda: [autobit.rand(n, dtype=DTYPES[x], generator=generator) for n, x in DRAWS]
    )
    for _ in "capture", "replay":
        expected = [stream.random(n, kind) for n, kind in DRAWS]
    for got, wanted in zip(actual, expected):
        np.testing.assert_array_equal(shown(got), wanted, strict=True)
    assert generator._stream.bit_generator.state == stream.bit_generator.state


def test_layouts_ranges_and_other_draws_between_agree_with_eager_mode():
    def draws(x):
        dropped = autobit.nn.functional.dropout(x, 0.3)
        wide, normal = autobit.empty_like(x.T).uniform_(-2, 3), autobit.randn(5)
        return (
            dropped,
            wide,
            normal,
            autobit.rand(9, dtype=autobit.complex64),
            x.mul(0.4).bernoulli(),
        )

    compiled, x = autobit.compile(draws, fullgraph=True), autobit.ones(301, 203)
    for seed in range(3):
        results = []
        for function in draws, compiled:
            autobit.manual_seed(seed)
            results.append([shown(y).tobytes() for y in function(x)])
        assert results[0] == results[1]
    assert list(compiled.explain().not_lowered) == ["normal (it has no lowering)"]


def test_threads_never_draw_the_same_numbers():
    generator = autobit.Generator()
    draw = autobit.compile(lambda: autobit.rand(50, dtype=autobit.float64, generator=generator))
    first = shown(draw())
    with ThreadPoolExecutor(3) as callers:
        later = list(callers.map(lambda _: shown(draw()), range(199)))
    expected = np.random.default_rng(0).random(200 * 50)
    np.testing.assert_array_equal(np.sort([first, *later], None), np.sort(expected))
