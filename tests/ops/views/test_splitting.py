import pytest

import autobit


@pytest.mark.parametrize("cut", [autobit.unbind, lambda x: x.split(1)])
def test_all_pieces_share_one_backward(cut):
    x = autobit.ones(4, requires_grad=True)
    pieces = cut(x)
    assert len({piece.grad_fn for piece in pieces}) == 1
    (2 * pieces[1] + pieces[3]).sum().backward()
    assert x.grad.tolist() == [0, 2, 0, 1]


def test_a_write_to_one_piece_is_differentiated():
    x = autobit.tensor([1.0, 2.0, 3.0], requires_grad=True)
    whole = x.clone()
    first, rest = whole.split([1, 2])
    first.mul_(5)
    (whole.sum() + rest.sum()).backward()
    assert x.grad.tolist() == [5, 2, 2]


def test_tensor_split_takes_tensors_and_keywords():
    x, expected = autobit.arange(3), [[0, 1], [2]]
    for pieces in (
        x.tensor_split(autobit.tensor(2)),
        x.tensor_split(autobit.tensor([2])),
        x.tensor_split(sections=2),
        x.tensor_split(indices=[2]),
    ):
        assert [piece.tolist() for piece in pieces] == expected
