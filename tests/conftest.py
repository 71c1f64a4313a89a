import gc
import os
import sys

import pytest
from hypothesis import settings

from autobit.core import deferring

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def _a_fresh_stream():
    """Whether a test's ops are deferred must not depend on the tests before it."""
    deferring.restart()


@pytest.fixture
def generated_kernels(monkeypatch):
    """Eager ops get their kernels at once, as they do where nothing is being fused."""
    deferring.hope(False)
    monkeypatch.setattr(deferring, "hope", lambda is_hopeful: None)


def pytest_addoption(parser):
    parser.addoption(
        "--family",
        action="append",
        default=[],
        help="generate OpInfo tests only from this file of autobit/testing/registry",
    )
    parser.addoption(
        "--one-in",
        type=int,
        default=1,
        help="run only about one in this many OpInfo tests, the same ones each time",
    )
    parser.addoption("--every-cuda-op", action="store_true", help="emulate all ops, not a sample")
    parser.addoption("--on-gpu", action="store_true", help="use a real GPU, not the emulator")


def pytest_configure(config):
    # Compiled loops outlive a run, without touching the user's own cache.
    if hasattr(config, "cache"):
        os.environ["AUTOBIT_CACHE_DIR"] = str(config.cache.mkdir("autobit"))


def pytest_runtest_setup(item):
    systems = {
        "posix": os.name == "posix",
        "linux": sys.platform == "linux",
        "windows": os.name == "nt",
    }
    for name, is_this in systems.items():
        if not is_this and item.get_closest_marker(name):
            pytest.skip(f"only for {name}")


def pytest_collection_finish():
    # The collected tests live to the end, so the cycle collector need not walk them each time.
    gc.collect()
    gc.freeze()
