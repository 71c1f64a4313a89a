"""Numba's loops are kept in autobit's cache, which can only ever save time."""

import os
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import SourceFileLoader
from pathlib import Path

import numpy as np
import pytest

import autobit

SOURCE = """
from autobit.targets.numpy.jit import compiled

@compiled
def term(x):
    return x + {}

@compiled
def loop(values):
    return term(values[0])
"""

SCRIPT = """
import autobit as T
from autobit.targets.numpy import sliding_loops

T.compiler.set_stance("force_eager")  # or so small an op would wait to be fused
total = T.nn.functional.max_pool2d(T.ones(2, 1, 4, 4), 2).sum().item()
print(total, "compiled" if sliding_loops.pick.stats.cache_misses else "fetched")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOBIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def call(folder, tmp_path, monkeypatch):
    """The value of a new copy of a module's loop, and whether its code came from the cache."""

    def call(added=1, dtype=np.int64):
        (path := tmp_path / "loops.py").write_text(SOURCE.format(added))
        module = types.ModuleType("loops")
        module.__file__, module.__loader__ = str(path), SourceFileLoader("loops", str(path))
        monkeypatch.setitem(sys.modules, "loops", module)
        exec(path.read_text(), vars(module))
        return module.loop(np.ones(1, dtype)), bool(module.loop.stats.cache_hits)

    return call


@pytest.mark.slow
def test_code_is_reused_only_for_the_same_source_types_and_settings(call, monkeypatch):
    assert [call(), call()] == [(2, False), (2, True)]
    assert call(added=2) == (3, False)
    assert call(dtype=np.float64) == (2, False)
    monkeypatch.setenv("NUMBA_OPT", "3")
    assert call() == (2, False)


def flip_a_bit_of_machine_code(stored):
    at = stored.index(b"\x7fELF") + 80 if b"\x7fELF" in stored else len(stored) // 2
    return stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]


@pytest.mark.slow
def test_damage_costs_one_compilation(call, folder):
    call()
    for spoil in lambda x: b"", lambda x: x[:-20], lambda x: x[::-1], flip_a_bit_of_machine_code:
        for entry in folder.iterdir():
            entry.write_bytes(spoil(entry.read_bytes()))
        assert [call(), call()] == [(2, False), (2, True)]


@pytest.mark.slow
def test_a_folder_that_cannot_be_made_is_harmless(call, folder):
    folder.write_text("a file is in the way")
    assert call() == (2, False)


def in_a_new_process(before=""):
    return subprocess.check_output([sys.executable, "-c", before + SCRIPT], text=True).strip()


@pytest.mark.slow
def test_processes_share_the_cache_and_write_nowhere_else(folder, tmp_path, monkeypatch):
    def numbas_files():
        return {x: x.stat().st_mtime for x in Path(autobit.__file__).parent.rglob("*.nb[ic]")}

    before = numbas_files()
    with ThreadPoolExecutor(2) as processes:
        assert all(x.startswith("8.0") for x in processes.map(in_a_new_process, ["", ""]))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    assert in_a_new_process() == "8.0 fetched"
    assert numbas_files() == before and os.listdir(tmp_path) == ["cache"]


@pytest.mark.slow
@pytest.mark.posix
def test_no_room_on_the_disk(folder):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert in_a_new_process(no_room) == "8.0 compiled"
    assert not os.listdir(folder)
