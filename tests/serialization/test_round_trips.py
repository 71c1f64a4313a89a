"""Whatever `save` writes, `load` opens."""

import argparse
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import io
import pathlib
import pickle
import re
import uuid
import zipfile

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.serialization import CheckpointError, safe_globals

PROTOCOLS = pytest.mark.parametrize("protocol", [2, 3, 4, 5, -1])

# Where it is no longer than a double, NumPy pickles it as one.
LONG_DOUBLE = np.dtype(np.dtype(np.longdouble).str).type


def reloaded(obj, protocol=2, is_zip=True, **options):
    file = io.BytesIO()
    ab.save(obj, file, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    file.seek(0)
    return ab.load(file, **options)


def zipped(pickled):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a/data.pkl", pickled)
    file.seek(0)
    return file


@PROTOCOLS
def test_names_of_ours_come_back_as_themselves(protocol):
    kinds = ab.dtype, ab.layout, ab.memory_format
    names = [x for name in dir(ab) if isinstance(x := getattr(ab, name), kinds)]
    assert {ab.bfloat16, ab.chalf, ab.strided, ab.channels_last} <= set(names)
    assert reloaded(names, protocol) == names == pickle.loads(pickle.dumps(names, protocol))


@PROTOCOLS
@pytest.mark.parametrize("is_zip", [True, False])
def test_plain_values(protocol, is_zip):
    values = [
        *(range(1, 10**20, 3), ..., slice(None, ..., range(2)), {range(2)}, frozenset({(1, 2)})),
        *(ab.Size(), ab.device("cuda:1"), "\ud800", 10**5000, datetime.time(1, 2), int, list),
        *(datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), pathlib.PureWindowsPath("c:/a")),
        *(np.True_, np.str_(""), np.str_("a"), np.bytes_(b"a"), LONG_DOUBLE(1), np.uint64(3)),
        *(np.datetime64("2020-01-02"), np.timedelta64(3, "25ms"), np.float32, np.dtype("M8")),
    ]
    loaded = reloaded(values, protocol, is_zip)
    assert loaded == values and list(map(type, loaded)) == list(map(type, values))


@PROTOCOLS
def test_arrays(protocol):
    cube = np.arange(24).reshape(2, 3, 4)
    arrays = cube.transpose(1, 0, 2), cube.T, cube[::-1, ::2], cube.astype("M8[D]"), cube[:0]
    for loaded, array in zip(reloaded(arrays, protocol), arrays):
        assert loaded.dtype == array.dtype and np.array_equal(loaded, array)
        assert loaded.flags.writeable


def test_results_that_are_named_tuples():
    x = ab.tensor([[2.0, 0.0], [0.0, 1.0]])
    results = [x.max(0), ab.linalg.eigh(x), nn.utils.rnn.pack_sequence(list(x))]
    for loaded, result in zip(reloaded(results), results):
        assert type(loaded) is type(result) and loaded[0].equal(result[0])


class Colour(enum.Enum):
    RED = 1


class Outer:
    @dataclasses.dataclass(frozen=True, slots=True)
    class Inner:
        width: int

    class Marked(ab.Tensor):
        pass


class Zone(datetime.tzinfo):
    def utcoffset(self, moment):
        return datetime.timedelta(hours=1)


class Grid(np.ndarray):
    pass


class Tags(set):
    pass


class Rows(list):
    pass


Point = collections.namedtuple("Point", "x y")


@PROTOCOLS
@pytest.mark.parametrize(
    ("value", "allowed"),
    [
        (Colour.RED, [Colour]),
        (Outer.Inner(3), [Outer, Outer.Inner]),
        (ab.ones(1).as_subclass(Outer.Marked), [Outer, Outer.Marked]),
        (datetime.datetime(2020, 1, 2, tzinfo=Zone()), [Zone]),
        (np.ones(1).view(Grid), [Grid]),
        (collections.defaultdict(functools.partial(int, 3)), [functools.partial]),
        (Tags({1}), [Tags]),
        (Rows([1, 2]), [Rows]),
        (Point(1, 2), [Point]),
        (decimal.Decimal("1.5"), [decimal.Decimal]),
        (fractions.Fraction(1, 3), [fractions.Fraction]),
        (uuid.UUID(int=5), [uuid.UUID]),
        (re.compile("a+"), [re._compile]),
        (collections.UserDict(a=1), [collections.UserDict]),
        (functools.reduce, [functools.reduce]),
        (zip, [zip]),
        (KeyError, [KeyError]),
    ],
)
def test_what_the_user_allows(value, allowed, protocol):
    with pytest.raises(CheckpointError, match="add_safe_globals"):
        reloaded(value, protocol)
    with safe_globals(allowed):
        loaded = reloaded(value, protocol)
    assert type(loaded) is type(value) and loaded == value


def test_getattr_reaches_only_what_is_allowed():
    for owner, name in [("cbuiltins\nint\n", "__subclasses__"), ("Va\n", "format")]:
        with pytest.raises(CheckpointError, match="allow"):
            ab.load(zipped(f"cbuiltins\ngetattr\n({owner}V{name}\ntR."))


@pytest.mark.parametrize("is_zip", [True, False])
def test_the_oldest_protocols(is_zip):
    assert reloaded({"epoch": 3}, 0, is_zip) == {"epoch": 3}
    assert reloaded(nn.Linear(2, 3).state_dict(), 1, is_zip)["weight"].shape == (3, 2)
    with pytest.raises(ValueError, match="pass 2 or more"):
        reloaded(ab.ones(1), 0, is_zip)
    with pytest.raises(CheckpointError, match=r"save: .*pickle_protocol"):
        reloaded(argparse.Namespace(), 1, is_zip)


@pytest.mark.parametrize(
    "obj",
    [
        np.array([None]),
        np.zeros(1, "i4,f4"),
        {functools.reduce(lambda inner, _: (inner,), range(110), ()): 1},
        [collections.deque([collections.deque()]) for _ in range(1001)],
        [{key: n} for key in ["k" * 100_000] for n in range(1000)],
    ],
    ids=["objects", "records", "a deep key", "linked deques", "a long key reused"],
)
def test_what_load_would_refuse_is_not_written(obj, tmp_path):
    file = io.BytesIO()
    for target in file, tmp_path / "x.pt":
        with pytest.raises(CheckpointError, match="save: nothing was written"):
            ab.save(obj, target)
    assert not file.getvalue() and not list(tmp_path.iterdir())


class Watched:
    made = 0

    def __reduce__(self):
        return Watched, (), {"a": 1}

    def __init__(self):
        Watched.made += 1


def test_saving_builds_nothing_of_the_users():
    watched, before = Watched(), Watched.made
    with safe_globals([Watched]):
        ab.save(watched, io.BytesIO())
    assert Watched.made == before


@pytest.mark.parametrize("module", ["pathlib", "pathlib._local"])  # the second is Python 3.13's
@pytest.mark.parametrize(
    ("name", "cls"),
    [("PosixPath", pathlib.PurePosixPath), ("WindowsPath", pathlib.PureWindowsPath)],
)
def test_a_path_loads_whichever_python_wrote_it(module, name, cls):
    path = ab.load(zipped(f"c{module}\n{name}\n(Vruns\ntR."))
    assert path == cls("runs")
    assert isinstance(path, pathlib.Path) == (name == type(pathlib.Path()).__name__)


def doubled(module, args, output):
    return 2 * output


MODELS = {
    "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(4, 4)),
    "spectral_norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
    "compiled": lambda: ab.compile(nn.Linear(4, 4)),
    "GRU": lambda: nn.GRU(4, 4),
    "LSTMCell": lambda: nn.LSTMCell(4, 4),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, activation="gelu"),
}


@pytest.mark.parametrize("name", MODELS)
def test_whole_models(name):
    model, x = MODELS[name]().eval(), ab.randn(3, 4)
    model.prior = ab.distributions.Normal(0.0, 2.0)
    model.others = ab.relu, ab.sin, ab.distributions.AffineTransform(0.0, 1.0)
    twin = reloaded(model, weights_only=False)
    ab.testing.assert_close(twin(x), model(x))
    assert twin.prior.variance.item() == 4 and twin.others[:2] == (ab.relu, ab.sin)


def test_a_data_set():
    data = ab.utils.data.Subset(ab.utils.data.TensorDataset(ab.arange(5)), range(2, 4))
    assert [x.item() for (x,) in reloaded(data, weights_only=False)] == [2, 3]


def test_a_model_keeps_its_hooks_and_their_handles(monkeypatch):
    model, x = nn.Identity(), ab.ones(1)
    model.handle = model.register_forward_hook(doubled, always_call=True)
    with safe_globals([doubled]):
        twin = reloaded(model, weights_only=False)
    # Another process numbers its hooks from the start again.
    monkeypatch.setattr(type(model.handle), "_ids", iter(range(model.handle.id, 10**9)))
    twin.register_forward_hook(doubled)
    assert twin(x).item() == 4
    twin.handle.remove()
    assert twin(x).item() == 2
