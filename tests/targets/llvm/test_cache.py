"""The cache of machine code on disk can only ever save time."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from autobit.targets.llvm import cache

SCRIPT = """
import ctypes
from autobit.targets.llvm import codegen, machine

compiled, object_code = [], codegen.object_code
codegen.object_code = lambda *given: compiled.append(1) or object_code(*given)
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
    cache._path("key").write_bytes(spoil(cache._path("key").read_bytes()))
    assert cache.fetch("key") is None


def test_an_entry_under_another_key_is_a_miss(folder):
    cache.keep("key", b"code")
    cache._path("key").rename(cache._path("other"))
    assert cache.fetch("other") is None


def test_a_folder_that_cannot_be_made_is_harmless(folder):
    folder.write_text("a file is in the way")
    assert in_a_new_process() == "42 compiled"


def test_an_entry_that_cannot_be_written_leaves_nothing_behind(folder):
    cache._path("key").mkdir(parents=True)
    cache.keep("key", b"code")
    assert cache.fetch("key") is None
    assert os.listdir(folder) == [cache._path("key").name]


def test_readers_see_whole_entries_while_others_write(folder):
    codes = [bytes([n]) * 100_000 for n in range(4)]

    def write_and_read(code):
        cache.keep("key", code)
        # On Windows, a file cannot be read while it is being replaced.
        return cache.fetch("key") in codes + [None] * (os.name == "nt")

    with ThreadPoolExecutor(4) as writers:
        assert all(writers.map(write_and_read, codes * 20))
    assert os.listdir(folder) == [cache._path("key").name]


@pytest.mark.posix
def test_the_default_folder_is_the_users(monkeypatch, tmp_path):
    monkeypatch.delenv("AUTOBIT_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.folder() == tmp_path / "autobit"
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache.folder() == tmp_path / ".cache" / "autobit"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert cache.folder() == tmp_path / ".cache" / "autobit"
    monkeypatch.setenv("AUTOBIT_CACHE_DIR", "~/code")
    assert cache.folder() == tmp_path / "code"


@pytest.mark.windows
def test_the_default_folder_on_windows(monkeypatch, tmp_path):
    monkeypatch.delenv("AUTOBIT_CACHE_DIR", raising=False)
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    assert cache.folder() == tmp_path / "autobit"


@pytest.mark.posix
def test_a_user_with_no_home_has_no_cache(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTOBIT_CACHE_DIR", "~no such user/cache")
    cache.keep("key", b"code")
    assert cache.fetch("key") is None and not os.listdir(tmp_path)


def test_an_interrupted_write_leaves_no_draft(folder, monkeypatch):
    def interrupt(*paths):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cache.keep("key", b"code")
    assert not os.listdir(folder)


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_the_least_recently_used_go_first(folder, monkeypatch):
    monkeypatch.setenv("AUTOBIT_CACHE_BYTES", "64k")
    cache.keep("favourite", b"code")
    for n in range(40):
        age(cache._path("favourite"), 2000)
        assert cache.fetch("favourite") == b"code"
        cache.keep(str(n), bytes(8000))
        age(cache._path(str(n)), 1000 - n)
        assert sum(x.stat().st_size for x in folder.iterdir()) <= 64 << 10
    kept = [n for n in range(40) if cache.fetch(str(n))]
    assert len(kept) >= 6 and kept == list(range(40 - len(kept), 40))


@pytest.mark.posix
def test_only_entries_and_abandoned_drafts_are_removed(folder, monkeypatch):
    cache.keep("old", bytes(50_000))
    stem = "a" * 40
    theirs = [folder / x for x in ("notes", stem, "my.autobit", "tmp1234", f"{stem}.autobit.bak")]
    (folder / "inner").mkdir()
    theirs.append(folder / "inner" / f"{stem}.autobit")
    abandoned, in_use = (folder / f"{stem}.autobit.{x}.partial" for x in ("x_1", "y"))
    for path in *theirs, abandoned:
        path.write_bytes(bytes(50_000))
        age(path, 10**6)
    in_use.touch()
    (link := folder / f"{stem}.autobit").symlink_to(theirs[0])
    monkeypatch.setenv("AUTOBIT_CACHE_BYTES", "8192")
    cache.keep("new", b"code")
    assert set(folder.rglob("*")) == {*theirs, folder / "inner", link, in_use, cache._path("new")}


def test_the_folder_is_measured_seldom(folder, monkeypatch):
    scandir, scans = os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda place: scans.append(place) or scandir(place))
    for n in range(50):
        cache.keep(str(n), b"code")
    assert scans == [folder]


def test_writers_that_evict_each_others_entries_read_whole_ones_or_none(folder, monkeypatch):
    monkeypatch.setenv("AUTOBIT_CACHE_BYTES", "16K")

    def write_and_read(n):
        cache.keep(str(n), code := bytes([n]) * 3000)
        return cache.fetch(str(n)) in (code, None)

    with ThreadPoolExecutor(4) as writers:
        assert all(writers.map(write_and_read, range(200)))
    assert write_and_read(200) and 1 <= len(os.listdir(folder)) <= 4


@pytest.mark.parametrize("limit", ["0", "4K"])
def test_an_entry_that_exceeds_the_limit_is_not_kept(folder, monkeypatch, limit):
    monkeypatch.setenv("AUTOBIT_CACHE_BYTES", limit)
    cache.keep("key", bytes(5000))
    assert cache.fetch("key") is None and not folder.exists()


@pytest.mark.parametrize("limit", ["-1", "1.5G", "lots"])
def test_a_limit_that_is_no_size(folder, monkeypatch, limit):
    monkeypatch.setenv("AUTOBIT_CACHE_BYTES", limit)
    with pytest.raises(ValueError, match=f"AUTOBIT_CACHE_BYTES is '{limit}'; set it to"):
        cache.fetch("key")
