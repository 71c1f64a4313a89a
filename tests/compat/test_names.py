import functools
import importlib
from pathlib import Path

import pytest

import autobit as ab
from autobit.compat.aliases import SUBMODULES
from autobit.nn.modules.utils import consume_prefix_in_state_dict_if_present
from autobit.version import Version


def test_the_names_that_projects_use_resolve():
    _, *names = (Path(__file__).parent / "surface.txt").read_text().splitlines()
    missing = []
    for name in names:
        try:
            functools.reduce(getattr, name.split(".")[1:], ab)
        except AttributeError:
            missing.append(name)
    assert not missing


@pytest.mark.parametrize("name", [*SUBMODULES, "backends.cudnn", "cuda.amp"])
def test_a_module_is_one_object_under_both_names(name):
    module = importlib.import_module(f"autobit.{name}")
    assert module is importlib.import_module(f"autobit.compat.{name}")
    assert module.__spec__.name == f"autobit.compat.{name}"


def test_no_accelerator_is_claimed():
    for module in ab.cuda, ab.mps, ab.backends.cudnn, ab.backends.mps:
        assert module.is_available() is False
    assert ab.version.cuda is None and not isinstance(ab.ones(1), ab.cuda.FloatTensor)
    for call in ab.cuda.current_device, ab.cuda.Event, lambda: ab.set_default_device("cuda"):
        with pytest.raises(RuntimeError, match="CPU only"):
            call()


@pytest.mark.parametrize("dtype", [ab.complex32])
def test_an_absent_dtype_can_be_named_but_not_used(dtype):
    assert isinstance(dtype, ab.dtype) and ab.ones(1).dtype not in {dtype}
    for call in (
        lambda: ab.zeros(1, dtype=dtype),
        lambda: ab.tensor([1.0], dtype=dtype),
        lambda: ab.ones(1).to(dtype),
        lambda: ab.nn.Linear(1, 1).to(dtype),
    ):
        with pytest.raises(NotImplementedError, match="autobit has no"):
            call()


def test_a_mixed_precision_loop_for_cuda_runs_in_full_precision():
    x = ab.ones(1, 1, requires_grad=True)
    optimizer = ab.optim.SGD([x], lr=0.25)
    with pytest.warns(UserWarning, match="no mixed precision"):
        scaler, context = ab.cuda.amp.GradScaler(), ab.autocast("cuda", dtype=ab.bfloat16)
    with context:
        loss = x @ x
        assert loss.dtype is ab.float32 and not ab.is_autocast_enabled()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert x.item() == 0.5 and not scaler.is_enabled()
    assert ab.amp.autocast("cuda", enabled=False)(abs)(-1) == 1


def test_jit_leaves_code_as_it_is():
    for mark in ab.jit.script, ab.jit.trace, ab.jit.export, ab.jit.ignore, ab.jit.ignore(drop=True):
        assert mark(abs) is abs
    with pytest.raises(NotImplementedError, match="state_dict"):
        ab.jit.load("model.pt")


def test_versions_compare_by_number():
    version = Version("2.13.0+autobit.0.1.0")
    assert "2.9" < version < "10" and version >= (2, 13) and version == "2.13"
    assert version > "2.13.0rc1" and version != "unknown" and version.split(".")[1] == "13"
    assert isinstance(ab.__version__, Version)


def test_fork_rng():
    with ab.random.fork_rng():
        inside = ab.rand(2).tolist()
    assert ab.rand(2).tolist() == inside


def test_data_parallel_only_wraps():
    layer = ab.nn.Linear(2, 1)
    wrapped = ab.nn.DataParallel(layer)
    assert wrapped(ab.ones(2)).item() == layer(ab.ones(2)).item()
    state = wrapped.state_dict()
    assert list(state) == ["module.weight", "module.bias"]
    consume_prefix_in_state_dict_if_present(state, "module.")
    layer.load_state_dict(state)


@pytest.mark.parametrize(
    ("name", "is_signed"), [("int4", True), ("uint4", False), ("bits8", False)]
)
def test_a_packed_dtype_has_a_name_and_no_tensors(name, is_signed):
    assert getattr(ab, name).is_signed is is_signed
    with pytest.raises(NotImplementedError, match=f"no {name} tensors"):
        ab.zeros(1, dtype=getattr(ab, name))
