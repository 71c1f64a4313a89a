"""What users have from a release keeps working: its files, and programs that use its names."""

import functools
import inspect
import io
import json
import pickle
import pkgutil
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest

import autobit as ab

FIXTURES = Path(__file__).parent / "fixtures"
SCRIPT = runpy.run_path(FIXTURES / "make_release.py")
pytestmark = pytest.mark.parametrize(
    "release", sorted(FIXTURES.glob("release_*")), ids=lambda folder: folder.name
)
RUNS = pytest.mark.parametrize("name", ["run.pt", "run_legacy.pt", "run.pickle"])


def opened(path, **options):
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else ab.load(path, **options)


def expected(release):
    return json.loads((release / "expected.json").read_text())


@RUNS
def test_training_goes_on_as_it_did(release, name):
    state, run = opened(release / name), SCRIPT["start"]()
    for part, saved in zip(run, state["parts"], strict=True):
        part.load_state_dict(saved)
    ab.set_rng_state(state["random"])
    np.testing.assert_allclose(SCRIPT["train"](*run), expected(release)["losses"], rtol=1e-4)
    assert state["names"] == [ab.float16, ab.bfloat16, ab.channels_last, ab.device("cpu"), (2,)]


def test_a_whole_model_trains_on_with_its_optimizer_and_schedule(release):
    run = ab.load(release / "whole_run.pt", weights_only=False)
    ab.set_rng_state(ab.load(release / "run.pt")["random"])
    np.testing.assert_allclose(SCRIPT["train"](*run), expected(release)["losses"], rtol=1e-4)


@RUNS
def test_a_generator_goes_on_with_the_same_numbers(release, name):
    state = opened(release / name)
    for generator in state["generator"], ab.Generator().set_state(state["generator_state"]):
        assert SCRIPT["draws"](generator) == expected(release)["draws"]


@pytest.mark.parametrize("name", ["run.pt", "run_legacy.pt", "run.pickle", "tensors.safetensors"])
def test_tensors_show_their_values(release, name):
    state = opened(release / name)
    assert {key: x.tolist() for key, x in state.get("tensors", state).items()} == {
        "z": [[1 + 2j, 3 - 4j]],
        "adjoint": [[1 - 2j], [3 + 4j]],
        "imag": [[-2, 4]],
        "count": 7,
    }


@pytest.mark.parametrize(("name", "count"), [("models.pt", 7), ("models.pickle", 6)])
def test_whole_models_compute_what_they_did(release, name, count):
    with ab.serialization.safe_globals([(SCRIPT["doubled"], "__main__.doubled")]):
        models = opened(release / name, weights_only=False)
    assert len(models) == count and hasattr(models["compiled"], "explain")
    for key, model in models.items():
        output = model(ab.tensor(SCRIPT["INPUT"]))
        np.testing.assert_allclose(output.tolist(), expected(release)["outputs"][key], atol=1e-5)
        output.sum().backward()
        assert all(parameter.grad is not None for parameter in model.parameters())
        model.load_state_dict(model.state_dict())


def test_a_pickle_finds_each_function_and_class_where_it_was(release):
    for line in (release / "homes.txt").read_text().splitlines():
        module, name = line.split()
        found = pickle.loads(f"\x80\x04c{module}\n{name}\n.".encode("latin-1"))
        assert found.__qualname__.rpartition(".")[2] == name.rpartition(".")[2]


def test_load_finds_a_class_that_has_moved(release):
    data = b"\x80\x02cautobit.ops.extrema\nPicked\n(K\x01K\x02t\x81."
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a/data.pkl", data)
        archive.writestr("a/version", "3\n")
    file.seek(0)
    assert ab.load(file).indices == 2


def calls(released):
    """For a released signature: the shortest call, and each way to pass everything."""
    kinds = inspect.Parameter
    named = [x for x in released if x.kind not in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD)]
    required = [x for x in named if x.default is x.empty]
    for chosen in required, named:
        least = sum(x.kind is kinds.POSITIONAL_ONLY for x in chosen)
        most = sum(x.kind is not kinds.KEYWORD_ONLY for x in chosen)
        for count in range(least, most + 1):
            yield [x.name for x in chosen[:count]], {x.name: x.name for x in chosen[count:]}


def complaint(line):
    """What has become of a released name, if a call of it could now fail."""
    name, _, rest = line.partition("(")
    namespace, _, path = name.partition(":")
    try:
        member = functools.reduce(getattr, path.split("."), pkgutil.resolve_name(namespace))
    except (AttributeError, ImportError):
        return "is gone"
    if not rest:
        return None
    released = inspect.signature(eval(f"lambda {rest[:-1]}: None")).parameters
    present = inspect.signature(member)
    kinds = [{x.kind for x in table.values()} for table in (released, present.parameters)]
    if (kinds[0] - kinds[1]) & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
        return f"takes no more than {present}"
    for args, kwargs in calls(list(released.values())):
        try:
            bound = present.bind(*args, **kwargs).arguments
        except TypeError as error:
            return str(error)
        if any(isinstance(x, str) and key in released and x != key for key, x in bound.items()):
            return f"has the order {present}"
    return None


def test_each_name_takes_its_released_arguments(release):
    lines = (release / "names.txt").read_text().splitlines()
    assert len(lines) > 1000
    assert {line: said for line in lines if (said := complaint(line))} == {}


def test_a_changed_name_would_be_noticed(release):
    for line in [
        "autobit:no_such_name",
        "autobit:matmul(other, input)",
        "autobit:matmul(input)",
        "autobit:matmul(input, other, *, more=...)",
        "autobit:matmul(input, other, **more)",
    ]:
        assert complaint(line)
