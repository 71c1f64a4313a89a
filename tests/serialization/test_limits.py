"""Short pickles that describe huge or deep things, and large honest ones that must still open."""

import collections
import io
import pickle
import zipfile

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.serialization import CheckpointError

DOUBLED = b"K\x01" + b"2\x86" * 90  # a pair of one pair, and so on: 2**90 leaves
DEEP = b")" + b"\x85" * 5000
STORAGE = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nK\x01tQ"
REBUILD = b"ctorch._utils\n_rebuild_tensor_v2\n"
ENDLESS = REBUILD + b"(" + STORAGE + b"K\x00(I1099511627776\nt(K\x00t\x89NtR"  # with a zero stride
NAMESPACE = b"cargparse\nNamespace\n)R"
DEQUE = b"ccollections\ndeque\n)R"


def zipped(pickled, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("a/data.pkl", pickled + b".")
        archive.writestr("a/data/0", bytes(4))
    return io.BytesIO(file.getvalue())


def reloaded(obj, **options):
    file = io.BytesIO()
    ab.save(obj, file, **options)
    return ab.load(io.BytesIO(file.getvalue()))


REFUSED = {
    "a doubled key": (b"}" + DOUBLED + b"Ns", "ages"),
    "a deep key": (b"(" + DEEP + b"Nd", "levels deep"),
    "a deep member": (b"\x8f(" + DEEP + b"\x90", "levels deep"),
    "a deep frozen member": (b"(" + DEEP + b"\x91", "levels deep"),
    "a deep argument": (b"cbuiltins\nset\n" + DEEP + b"\x85R", "levels deep"),
    "a deep storage id": (DEEP + b"Q", "levels deep"),
    "a doubled function": (DOUBLED + b")R", "call a tuple"),
    "a doubled flag": (REBUILD + b"(" + STORAGE + b"K\x00))" + DOUBLED + b"tR", "requires_grad"),
    "a doubled size": (REBUILD + b"(" + STORAGE + b"K\x00" + DOUBLED + b")tR", "tuple as a size"),
    "a set of a tensor's rows": (b"cbuiltins\nset\n" + ENDLESS + b"\x85R", "Tensor as the arg"),
    "a tensor as arguments": (b"cbuiltins\nset\n" + ENDLESS + b"R", "Tensor as the arg"),
    "a write to a tensor": (ENDLESS + b"K\x00K\x01s", "change a Tensor"),
    "a planted append": (NAMESPACE + b"}Vappend\nctorch\nTensor\nsbK\x01a", "change a Namespace"),
    "a planted __setstate__": (NAMESPACE + b"}V__setstate__\ncbuiltins\nint\nsb}b", "change a"),
    "an array without its bytes": (
        pickle.dumps(np.ones(7), 2)[:-1].replace(b"K\x07\x85", b"I%d\n\x85" % 2**62),
        "do not fit its shape",
    ),
    "a chain of deques": (DEQUE * 1100 + b"a" * 1099, "others of their kind"),
    "one text, copied often": (
        b"c_codecs\nencode\nq\x00V" + b"x" * 20_000 + b"\nVlatin1\n\x86q\x01"
        + b"h\x00h\x01R0" * 2000,
        "ages",
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", REFUSED)
def test_a_costly_pickle_is_refused(case):
    pickled, message = REFUSED[case]
    with pytest.raises(CheckpointError, match=message):
        ab.load(zipped(pickled))


def test_what_is_only_held_may_be_deep_or_shared():
    doubled, deep, endless = ab.load(zipped(DOUBLED + DEEP + ENDLESS + b"\x87"))
    assert doubled[0] is doubled[1] and len(deep) == 1 and endless.shape == (2**40,)


def test_compression():
    with pytest.raises(CheckpointError, match="without compression"):
        ab.load(zipped(b"N" * 2**21, zipfile.ZIP_DEFLATED))
    with pytest.raises(CheckpointError, match="other than deflate"):
        ab.load(zipped(b"N", zipfile.ZIP_BZIP2))


@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 5}])
def test_honest_data_earns_its_steps(options, monkeypatch):
    monkeypatch.setattr("autobit.serialization.limits._FREE_STEPS", 0)
    key, words = ("a long and shared key" * 4, 1, 2), [f"word {n}" for n in range(500)]
    data = [
        *([{key: n} for n in range(500)], bytes(range(256)) * 400, set(words)),
        *(collections.Counter(words), collections.deque([collections.deque(words)] * 2000, 2000)),
    ]
    assert reloaded(data, **options) == data


def test_too_deep_to_save(tmp_path):
    nested = []
    for _ in range(5000):
        nested = [nested]
    with pytest.raises(RecursionError, match=r"save: .* flatten"):
        ab.save(nested, tmp_path / "deep.pt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_zip", [True, False])
def test_tensors_among_their_own_attributes(is_zip):
    x, y, z = ab.tensor([1.0, 2.0]), nn.Parameter(ab.tensor([3.0])), ab.tensor([4j]).conj()
    x.me, x.partner, y.partner, y.name, z.listed = x, y, x, "y", [z]
    x, y, z = reloaded((x, y, z), _use_new_zipfile_serialization=is_zip)
    assert x.me is x and x.partner is y and y.partner is x and y.name == "y" and z.listed[0] is z
    assert (x.tolist(), y.tolist(), z.tolist()) == ([1, 2], [3], [-4j])
    assert type(y) is nn.Parameter and y.requires_grad
