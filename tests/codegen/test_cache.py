"""The cache of machine code on disk can only ever save time."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from autobit.codegen import cache

SCRIPT = """
import ctypes
from autobit.codegen import machine

compiled, object_code = [], machine._object_code
machine._object_code = lambda modules: compiled.append(1) or object_code(modules)
address = machine.address_of("define i32 @kernel() {\\nret i32 42\\n}")
print(ctypes.CFUNCTYPE(ctypes.c_int)(address)(), "compiled" if compiled else "fetched")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOBIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def in_a_new_process():
    return subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).strip()


def test_a_second_process_reuses_the_code_and_a_third_repairs_it(folder):
    assert [in_a_new_process(), in_a_new_process()] == ["42 compiled", "42 fetched"]
    (entry,) = folder.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(sound[:-9])
    assert in_a_new_process() == "42 compiled"
    assert entry.read_bytes() == sound


@pytest.mark.parametrize(
    "spoil",
    [lambda x: b"", lambda x: x[:5], lambda x: x[:-1], lambda x: x + b"0", lambda x: x[:-1] + b"?"],
)
def test_a_damaged_entry_is_a_miss(folder, spoil):
    cache.keep("key", b"code")
    assert cache.fetch("key") == b"code"
    (folder / "key").write_bytes(spoil((folder / "key").read_bytes()))
    assert cache.fetch("key") is None


def test_an_entry_under_another_key_is_a_miss(folder):
    cache.keep("key", b"code")
    (folder / "key").rename(folder / "other")
    assert cache.fetch("other") is None


def test_a_folder_that_cannot_be_made_is_harmless(folder):
    folder.write_text("a file is in the way")
    assert in_a_new_process() == "42 compiled"


def test_an_entry_that_cannot_be_written_leaves_nothing_behind(folder):
    (folder / "key").mkdir(parents=True)
    cache.keep("key", b"code")
    assert cache.fetch("key") is None
    assert os.listdir(folder) == ["key"]


def test_readers_see_whole_entries_while_others_write(folder):
    codes = [bytes([n]) * 100_000 for n in range(4)]

    def write_and_read(code):
        cache.keep("key", code)
        return cache.fetch("key") in codes

    with ThreadPoolExecutor(4) as writers:
        assert all(writers.map(write_and_read, codes * 20))
    assert os.listdir(folder) == ["key"]


def test_the_default_folder_is_the_users(monkeypatch, tmp_path):
    monkeypatch.delenv("AUTOBIT_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.folder() == tmp_path / "autobit"
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache.folder() == tmp_path / ".cache" / "autobit"
