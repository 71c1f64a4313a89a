import argparse
import collections
import io
import os
import pickletools
import zipfile
from pathlib import Path

import numpy as np
import pytest

import autobit as ab
from autobit import nn

FIXTURES = Path(__file__).parents[1] / "fixtures"


def saved(obj, **options):
    file = io.BytesIO()
    ab.save(obj, file, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize(
    ("writer", "mmap"),
    [("torch", False), ("torch", True), ("torch_legacy", False), ("autobit", True)],
)
def test_the_fixtures_open(writer, mmap):
    state = ab.load(FIXTURES / f"written_by_{writer}.pt", mmap=mmap)
    view = state["view"]
    assert (view.tolist(), view.stride()) == ([[1, 9], [2, 10], [3, 11]], (1, 8))
    view.zero_()
    assert state["base"][0].tolist() == [0, 0, 0, 0] and state["base"]._version == 1
    assert state["conj"].is_conj() and state["neg"].is_neg()
    state["z"].mul_(2)
    assert state["conj"].tolist() == [2 - 4j, 6 + 8j] and state["neg"].tolist() == [
        -2 - 4j,
        -6 + 8j,
    ]
    assert type(state["parameter"]) is nn.Parameter and state["parameter"].requires_grad
    assert state["tagged"].note == "kept" and state["tagged"].requires_grad
    for name, tensor in state["dtypes"].items():
        assert (tensor.dtype, tensor.tolist()) == (getattr(ab, name), [0, 1])
    assert state["empty"].shape == (0, 3)
    assert state["plain"] == [(2, 3), ab.float64, ab.device("cpu"), (1, 2j, b"\xff", {None})]
    assert type(state["plain"][0]) is ab.Size
    layer = nn.Linear(2, 1)
    layer.load_state_dict(state["model"])
    optimizer = ab.optim.Adam(layer.parameters())
    optimizer.load_state_dict(state["optimizer"])
    layer(ab.ones(2)).backward()
    optimizer.step()
    # Under a constant gradient, each step of Adam is as long as the learning rate.
    np.testing.assert_allclose(layer.weight.tolist(), [[0, 1]], atol=1e-5)
    if writer != "autobit":
        assert state["bfloat16"].dtype is ab.bfloat16
        assert state["bfloat16"].tolist() == [1.5, -226 * 2.0**120]


def test_a_file_has_only_pytorchs_names_and_aligned_records():
    z = ab.ones(3, dtype=ab.complex64)
    file = saved([nn.Parameter(z), z.imag, z.shape, z.dtype, z.device, ab.__version__])
    with zipfile.ZipFile(file) as archive:
        codes = pickletools.genops(archive.read("archive/data.pkl"))
        names = {argument for code, argument, _ in codes if code.name == "GLOBAL"}
        assert len([name for name in archive.namelist() if "/data/" in name]) == 1
    assert {name.split()[0] for name in names} == {"torch", "torch._utils", "collections"}
    assert file.getvalue().index(z.numpy().tobytes()) % 64 == 0


@pytest.mark.parametrize("zipped", [True, False])
def test_views_in_other_dtypes_still_share(zipped):
    z = ab.tensor([1 + 2j, 3 - 4j])
    views = [z.conj().imag, z, z[0].expand(2), z[2:]]
    imag, z, spread, empty = ab.load(saved(views, _use_new_zipfile_serialization=zipped))
    z.mul_(2)
    assert imag.is_neg() and imag.tolist() == [-4, 8]
    assert (spread.tolist(), spread.stride(), empty.shape) == ([2 + 4j] * 2, (0,), (0,))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_data(protocol):
    values = [
        *(argparse.Namespace(lr=0.1), Path("runs"), bytearray(b"a"), b"", np.float32(2.5)),
        *(collections.defaultdict(list, a=[1]), collections.Counter("aab"), np.dtype("i2")),
    ]
    arrays = [np.arange(6, dtype=">i4").reshape(2, 3).T, np.array(["ab", "c"])]
    loaded, loaded_arrays = ab.load(saved((values, arrays), pickle_protocol=protocol))
    assert loaded == values
    assert [x.tolist() for x in loaded_arrays] == [x.tolist() for x in arrays]


def test_training_resumes_exactly(tmp_path):
    def start():
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        optimizer = ab.optim.AdamW(model.parameters(), lr=0.1)
        return model, optimizer, ab.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)

    def train(model, optimizer, scheduler):
        for _ in range(3):
            optimizer.zero_grad()
            model(ab.randn(5, 3)).square().mean().backward()
            optimizer.step()
            scheduler.step()
        return [x.tolist() for x in model.state_dict().values()]

    first, second = start(), start()
    train(*first)
    ab.save(([part.state_dict() for part in first], ab.get_rng_state()), tmp_path / "run.pt")
    expected = train(*first)
    states, random_state = ab.load(str(tmp_path / "run.pt"))
    for part, state in zip(second, states):
        part.load_state_dict(state)
    ab.set_rng_state(random_state)
    assert train(*second) == expected


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.pt"
    ab.save(ab.ones(1), path)

    def full(descriptor):
        raise OSError("no space")

    with pytest.raises(TypeError, match="generator"):
        ab.save([ab.zeros(1), (x for x in ())], path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        ab.save(ab.zeros(1), path)
    assert ab.load(path).tolist() == [1] and list(tmp_path.iterdir()) == [path]


@pytest.mark.posix
def test_saving_keeps_links_permissions_and_mapped_tensors(tmp_path):
    path, link = tmp_path / "model.pt", tmp_path / "latest.pt"
    ab.save(ab.ones(1), path)
    path.chmod(0o600)
    link.symlink_to(path)
    mapped = ab.load(path, mmap=True).add_(1)
    assert ab.load(path).item() == 1
    ab.save(ab.zeros(1), link)
    assert (mapped.item(), ab.load(path).item()) == (2, 0)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


def test_a_pipe():
    source, sink = os.pipe()
    with open(sink, "wb") as file:
        ab.save(ab.arange(3), file)
    with open(source, "rb") as file:
        assert ab.load(file).tolist() == [0, 1, 2]


def test_map_location():
    for place in "cpu", ab.device("cpu"), {"cuda:0": "cpu"}, lambda storage, location: storage:
        assert ab.load(saved(ab.ones(1)), place).item() == 1
    for place in "cuda", {"cpu": "cuda:0"}, lambda storage, location: storage.cuda():
        with pytest.raises(RuntimeError, match="CPU only"):
            ab.load(saved(ab.ones(1)), map_location=place)


def test_bad_arguments(tmp_path):
    for call, error in [
        (lambda: ab.load(tmp_path / "absent.pt"), FileNotFoundError),
        (lambda: ab.save(1, tmp_path / "absent" / "x.pt"), RuntimeError),
        (lambda: ab.save("x.pt", ab.ones(1)), TypeError),
        (lambda: ab.load(io.StringIO()), TypeError),
        (lambda: ab.load(saved(1), weight_only=True), TypeError),
        (lambda: ab.load(saved(1), mmap=True), ValueError),
        (lambda: ab.load(saved(1), pickle_module=io), NotImplementedError),
    ]:
        with pytest.raises(error):
            call()
