"""Checkpoints of meta tensors, and checkpoints opened on the meta device."""

import io
import tracemalloc
import zipfile

import pytest

import autobit as ab
from autobit import nn
from autobit.serialization import CheckpointError
from autobit.serialization.tensors import rebuild_on_meta


def saved(obj, **options):
    file = io.BytesIO()
    ab.save(obj, file, **options)
    file.seek(0)
    return file


def form(x):
    return type(x), x.dtype, x.shape, x.stride(), x.requires_grad, vars(x)


def test_a_meta_tensor_is_saved_without_a_storage():
    x = ab.empty(10**6, 10**6, dtype=ab.float16, device="meta")
    noted = x[:3].requires_grad_()
    noted.note = "kept"
    tensors = [x.T[::2], nn.Parameter(x), noted]
    file = saved(tensors)
    loaded = ab.load(file, map_location="cpu")
    assert all(x.is_meta for x in loaded)
    assert list(map(form, loaded)) == list(map(form, tensors))
    with zipfile.ZipFile(file) as archive:
        assert b"torch._utils\n_rebuild_meta_tensor_no_storage" in archive.read("archive/data.pkl")


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("map_location", ["meta", ab.device("meta"), {"cpu": "meta"}])
def test_loading_onto_meta_keeps_layouts_and_sharing(map_location, is_zip):
    x = ab.randn(4, 3, dtype=ab.complex64)
    tensors = [nn.Parameter(x), x[1:].conj(), ab.empty(0)]
    file = saved(tensors, _use_new_zipfile_serialization=is_zip)
    whole, view, _ = loaded = ab.load(file, map_location)
    assert all(x.is_meta for x in loaded)
    assert list(map(form, loaded)) == list(map(form, tensors))
    assert view.is_set_to(whole[1:].conj())
    assert file.read() == b""


def test_loading_onto_meta_reads_no_storage(tmp_path):
    ab.save(ab.zeros(1 << 22), tmp_path / "large.pt")
    ab.load(saved(ab.zeros(1)), "meta")
    tracemalloc.start()
    try:
        assert ab.load(tmp_path / "large.pt", "meta").shape == (1 << 22,)
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


def test_the_default_device_does_not_move_a_checkpoint():
    x = ab.arange(3)
    with ab.device("meta"):
        assert ab.load(saved(x)).tolist() == [0, 1, 2]


def test_safetensors(tmp_path):
    path = tmp_path / "weights.safetensors"
    ab.save({"x": ab.ones(2)}, path)
    weights = ab.load(path, "meta")
    with pytest.raises(NotImplementedError, match="meta device has none"):
        ab.save(weights, path)


@pytest.mark.parametrize("fields", [((2,), (-1,)), ((2, 2), (1,)), ((2**62, 4), (4, 1))])
def test_an_impossible_meta_tensor_is_refused(fields):
    with pytest.raises(CheckpointError, match="impossible"):
        rebuild_on_meta(ab.float32, *fields, False)
