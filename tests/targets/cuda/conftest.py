"""Each test here gets a GPU: the emulator, or with `--on-gpu` the real one."""

import pytest

from autobit.core import deferring, gpu

from .emulator import Emulator


@pytest.fixture(scope="session")
def _driver(pytestconfig):
    if not pytestconfig.getoption("--on-gpu"):
        pytest.importorskip("cuda.pathfinder", reason="the dev extra has it on Linux alone")
        return Emulator()
    from autobit.targets.cuda.driver import CupyDriver

    return CupyDriver()


@pytest.fixture(autouse=True)
def driver(_driver, monkeypatch):
    monkeypatch.setattr(gpu.State, "driver", _driver)
    yield _driver
    deferring.restart()


@pytest.fixture
def emulator(driver):
    if not isinstance(driver, Emulator):
        pytest.skip("it counts what only the emulator counts")
    return driver
