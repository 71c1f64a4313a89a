import operator

import numpy as np
import pytest
from matplotlib import cbook
from matplotlib.figure import Figure

import autobit as ab
from autobit.testing.recording import recording

Z = np.array([1 + 2j, -3 + 0.5j])
BIT_VIEWS = pytest.mark.parametrize(
    ("view", "shown", "bit"),
    [
        (ab.conj, Z.conj(), "conj"),
        (ab.neg_view, -Z, "neg"),
        (lambda z: z.conj().imag, -Z.imag, "neg"),
    ],
)


@pytest.mark.parametrize("export", [ab.Tensor.numpy, np.asarray, np.from_dlpack])
def test_exports_share_memory_and_refuse_a_tensor_on_the_tape(export):
    x = ab.zeros(2, 4)
    array = export(x[:, ::2])
    x.fill_(1)
    assert array.tolist() == [[1, 1], [1, 1]]
    with pytest.raises((RuntimeError, BufferError), match="detach"):
        export(x.requires_grad_())


def test_array_copies_when_asked():
    x = ab.zeros(2)
    np.array(x)[0] = 1
    assert x.tolist() == [0, 0] and np.asarray(x, np.float64).dtype == np.float64
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, np.float64, copy=False)


@BIT_VIEWS
def test_a_bit_view_gives_numpy_a_read_only_copy(view, shown, bit):
    x = view(ab.tensor(Z))
    for array in x.numpy(), np.asarray(x):
        assert (array == shown).all() and not array.flags.writeable
    assert np.array(x).flags.writeable
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(x, copy=False)


@BIT_VIEWS
def test_dlpack_takes_a_bit_view_only_as_a_copy(view, shown, bit):
    x = view(ab.tensor(Z))
    for consume in np.from_dlpack, ab.from_dlpack:
        with pytest.raises(BufferError, match=f"resolve_{bit}"):
            consume(x)
        assert consume(x, copy=True).tolist() == shown.tolist()


def test_from_dlpack():
    array = np.zeros(3)
    shared = ab.from_dlpack(array), ab.from_dlpack(array.__dlpack__())
    copies = ab.from_dlpack(array, copy=True), ab.from_dlpack(array[::-1])
    array[:] = 1
    assert [x.sum().item() for x in shared + copies] == [3, 3, 0, 0]
    with pytest.raises(BufferError, match="negative"):
        ab.from_dlpack(array[::-1], copy=False)
    with pytest.raises(TypeError, match="__dlpack__"):
        ab.from_dlpack([1])


def test_numpy_on_the_left_gives_a_tensor():
    x = ab.ones(2, requires_grad=True)
    for result in np.float32(2) * x, np.ones(2) + x:
        assert result.requires_grad and result.tolist() == [2, 2]
    assert isinstance(np.exp(x.detach()), ab.Tensor)


@pytest.mark.parametrize("convert", [bool, int, float, complex, operator.index, ab.Tensor.item])
def test_python_numbers(convert):
    x = ab.tensor([[3]]).neg_view()
    with recording() as record:
        assert convert(x) == (True if convert is bool else -3)
    assert len(record.reads) == 1
    for shape in 0, 2:
        with pytest.raises((RuntimeError, ValueError, TypeError), match=r"element|ambiguous"):
            convert(ab.ones(shape, dtype=ab.int64))


def test_conversions_that_would_lose_something():
    with pytest.raises(RuntimeError, match="imaginary part"):
        float(ab.tensor(1j))
    with pytest.raises(TypeError, match="only integer"):
        operator.index(ab.tensor(1.0))


def test_format():
    assert f"{ab.tensor(1.5).neg_view():.2f} {ab.tensor([1])}" == "-1.50 tensor([1])"
    with pytest.raises(TypeError, match="0-dim"):
        f"{ab.ones(2):.2f}"


def test_views_report_the_whole_storage():
    x = ab.zeros(2, 3)
    storage = x[1, 1:].untyped_storage()
    assert (storage.data_ptr(), storage.nbytes()) == (x.data_ptr(), 24)


def test_apply_works_on_the_shown_values():
    x = ab.tensor([[1, 2], [3, 4]]).t().neg_view()
    assert x.apply_(lambda value: value + 10).tolist() == [[9, 7], [8, 6]]


def test_matplotlib_takes_the_columns_of_a_matrix_as_its_data_sets():
    x = ab.tensor([[1.0, 10.0], [2.0, 20.0], [3.0, 30.0]])
    assert [box["med"] for box in cbook.boxplot_stats(x.neg_view())] == [-2, -20]
    counts, _, _ = Figure().subplots().hist(x, bins=[0, 5, 50])
    assert counts.tolist() == [[3, 0], [0, 3]]
