import dataclasses
import io
import pickle
import sys
import zipfile

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.serialization import CheckpointError, get_safe_globals, safe_globals


def saved(obj, **options):
    file = io.BytesIO()
    ab.save(obj, file, **options)
    return io.BytesIO(file.getvalue())


def zipped(pickled, storage=bytes(16), method=zipfile.ZIP_STORED, byteorder="little"):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("a/data.pkl", pickled)
        archive.writestr("a/data/0", storage)
        archive.writestr("a/byteorder", byteorder)
    return io.BytesIO(file.getvalue())


def vector(count=4, offset=0, size=4, stride=1):
    """The pickle of a float32 tensor, in the text opcodes."""
    storage = f"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI{count}\ntQ"
    fields = f"I{offset}\n(I{size}\nt(I{stride}\ntI00\nN"
    return f"ctorch._utils\n_rebuild_tensor_v2\n({storage}{fields}tR."


class Calls:
    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


@dataclasses.dataclass
class Config:
    width: int


def test_a_compressed_big_endian_file():
    data = np.arange(4, dtype=">f4").tobytes()
    file = zipped(vector(offset=1, size=2, stride=2), data, zipfile.ZIP_DEFLATED, "big")
    assert ab.load(file).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("pickled", "message"),
    [
        (vector(size=5), "outside its storage"),
        (vector(offset=1), "outside its storage"),
        (vector(stride=2**62), "outside its storage"),
        (vector(offset=3, stride=-1), "impossible"),
        (vector(offset=-1), "impossible"),
        (vector(size=2**70, stride=0), "damaged"),
        (vector(count=2**50), "should have"),
        (vector(count=-1), "no storage"),
        (vector().replace("V0", "V1"), "is missing"),
        ("ctorch\nTensor\n(I1000000000000\ntR.", "asks to call"),
        ("ctorch\nTensor\n(N(Vsum\nNdtb.", "asks to change"),
        (vector()[:-1] + "(N(V_bits\nI1\ndtb.", "asks to change"),
        ("(ibuiltins\nset\n.", "instruction"),
        ("cbuiltins\nbytearray\n(I1000000000000\ntR.", "damaged"),
        ("ctorch\nFloat8Storage\n.", "dtypes that autobit has"),
        (pickle.dumps(np.array([None])), "dtype object"),
    ],
)
def test_a_bad_pickle_is_refused(pickled, message):
    with pytest.raises(CheckpointError, match=message):
        ab.load(zipped(pickled), weights_only=False)


@pytest.mark.parametrize("weights_only", [None, True, False])
def test_nothing_is_run_or_imported(weights_only, tmp_path, monkeypatch):
    mark = tmp_path / "ran"
    (tmp_path / "named_by_a_file.py").write_text(f"open({str(mark)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    for file in (
        saved(Calls(open, str(mark), "w")),
        saved(Calls(open, str(mark), "w"), _use_new_zipfile_serialization=False),
        saved(Calls(ab.save, 1, str(mark))),
        saved(Calls(nn.Linear, 1, 1)),
        zipped("cnamed_by_a_file\nThing\n."),
    ):
        with pytest.raises(pickle.UnpicklingError, match="allow"):
            ab.load(file, weights_only=weights_only)
    assert not mark.exists() and "named_by_a_file" not in sys.modules


@pytest.mark.parametrize("is_zip", [True, False])
def test_every_truncation_is_refused(is_zip):
    data = saved({"x": ab.ones(3)}, _use_new_zipfile_serialization=is_zip).getvalue()
    for length in range(len(data)):
        with pytest.raises(CheckpointError, match="cannot read"):
            ab.load(io.BytesIO(data[:length]))


def test_a_flipped_bit_is_noticed():
    x = ab.full((4,), 1.5)
    data = saved(x).getvalue().replace(x.numpy().tobytes(), bytes(16))
    with pytest.raises(RuntimeError, match="damaged"):
        ab.load(io.BytesIO(data))


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=np.ones(1))
    (tmp_path / "page.pt").write_text("<!DOCTYPE html>")
    with pytest.raises(CheckpointError, match=r"arrays\.npz.*without data\.pkl"):
        ab.load(tmp_path / "arrays.npz")
    with pytest.raises(CheckpointError, match=r"not a checkpoint.*DOCTYPE"):
        ab.load(tmp_path / "page.pt")


def test_a_class_of_the_users_needs_their_word():
    with safe_globals([Config]):
        assert ab.load(saved(Config(3))) == Config(3)
    assert get_safe_globals() == []
    with pytest.raises(CheckpointError, match=r"add_safe_globals\(\[Config\]\)"):
        ab.load(saved(Config(3)), weights_only=False)


def test_a_whole_model_needs_weights_only_off():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    model.squash = nn.functional.gelu
    with pytest.raises(CheckpointError, match="weights_only=False"):
        ab.load(saved(model))
    optimizer = ab.optim.SGD(model.parameters(), 0.1)
    twin, optimizer = ab.load(saved((model, optimizer)), weights_only=False)
    assert optimizer.param_groups[0]["params"][0] is twin[0].weight
    assert twin(ab.ones(2)).tolist() == model(ab.ones(2)).tolist()
    assert twin.squash is model.squash
