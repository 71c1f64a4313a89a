import pytest

import autobit


def test_counts_alone_repeat_their_positions():
    counts = autobit.tensor([0, 2, 0, 0, 1, 0], dtype=autobit.int32)
    positions = autobit.repeat_interleave(counts, output_size=3)
    assert (positions.tolist(), positions.dtype) == ([1, 1, 4], autobit.int32)


def test_mapped_counts_may_differ_while_their_totals_agree():
    x = autobit.tensor([1.0, 2.0, 3.0], requires_grad=True)
    repeated = autobit.vmap(x.repeat_interleave)(autobit.tensor([[2, 0, 1], [0, 0, 3]]))
    repeated.sum().backward()
    assert (repeated.tolist(), x.grad.tolist()) == ([[1, 1, 3], [3, 3, 3]], [2, 0, 4])
    with pytest.raises(RuntimeError, match="would not stack"):
        autobit.vmap(x.repeat_interleave)(autobit.tensor([[2, 0, 1], [0, 0, 1]]))


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda x: x.repeat(1, 1),
        lambda x: x.repeat_interleave(1, 0),
        lambda x: x.flip(0),
        lambda x: x.roll(0),
        lambda x: x.triu(),
        lambda x: autobit.nn.functional.pad(x, (0, 0)),
    ],
)
def test_a_rearrangement_that_moves_nothing_still_copies(rearrange):
    x = autobit.ones(1, 2)
    result = rearrange(x.neg_view()).add_(3)
    assert (x.tolist(), result.tolist(), result.is_neg()) == ([[1, 1]], [[2, 2]], False)


def test_a_triangle_drops_infinities():
    assert autobit.full((2, 2), autobit.inf).triu(1).tolist() == [[0, autobit.inf], [0, 0]]
