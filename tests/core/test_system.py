"""What differs between systems. Those that this is not are simulated where they can be."""

import os
import re
import struct
from pathlib import Path

import pytest

import autobit
from autobit.core import system, threads

PARTICULAR = re.compile(
    r"sys\.platform|os\.name\b|platform\.system|hasattr\(os,|\bfcntl\b|\bmsvcrt\b|WinDLL|DupFd"
    r"|SIGKILL|os\.(register_at_fork|sched_|fork|chown|pwrite|pread|memfd|kill|getuid|uname)"
)


def test_no_other_module_asks_which_system_it_is_on():
    files = Path(autobit.__file__).parent.rglob("*.py")
    assert [x.name for x in files if PARTICULAR.search(x.read_text("utf-8"))] == ["system.py"]


def test_this_system_has_cores():
    assert 1 <= len(speeds := system.SYSTEM.core_speeds()) <= os.cpu_count() and min(speeds) > 0
    system.SYSTEM.yield_core()


@pytest.mark.parametrize(
    ("capacities", "efficient", "allowed", "count"),
    [
        ([], "", range(8), 8),
        ([1024, 1024, 990, 990], "", range(4), 4),
        ([446] * 4 + [1024] * 4, "", range(8), 4),
        ([280] * 4 + [855] * 3 + [1024], "", range(8), 4),
        ([280] * 4 + [855] * 3 + [1024], "", range(4), 4),
        ([1024] * 20, "12-19", range(20), 12),
        ([1024] * 12, "4-10,11", range(12), 12),
        ([1024] * 12, "4-10,11", [0, 1, 11], 2),
    ],
)
def test_threads_on_linux(tmp_path, monkeypatch, capacities, efficient, allowed, count):
    files = {f"system/cpu/cpu{n}/cpu_capacity": x for n, x in enumerate(capacities)}
    for name, text in (files | ({"cpu_atom/cpus": efficient} if efficient else {})).items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(system.Linux, "devices", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(allowed), raising=False)
    assert threads._useful_cores(system.Linux().core_speeds()) == count


@pytest.mark.parametrize(("levels", "count"), [([], 8), ([8], 8), ([4, 4], 4), ([6, 2], 6)])
def test_threads_on_macos(monkeypatch, levels, count):
    known = {f"hw.perflevel{n}.logicalcpu": x for n, x in enumerate(levels)}
    known["hw.nperflevels"] = len(levels)
    monkeypatch.setattr(system.MacOS, "_sysctl", lambda self, name: known[name])
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    assert threads._useful_cores(system.MacOS().core_speeds()) == count


@pytest.mark.parametrize(
    ("classes", "mask", "count"),
    [
        ([0] * 8, 0, 8),
        ([1] * 12 + [0] * 8, 0, 12),
        ([1] * 4 + [0] * 8, 0, 12),
        ([0] * 8, 0b1010, 2),
    ],
)
def test_threads_on_windows(monkeypatch, classes, mask, count):
    # Size, Type, Id, Group; the indices of the processor, its core, cache and node; the class.
    records = [
        struct.pack("<3IH5B13x", 32, 0, 256 + n, 0, n, n, 0, 0, x) for n, x in enumerate(classes)
    ]
    monkeypatch.setattr(system.Windows, "_cpu_sets", lambda self: (b"".join(records), mask))
    assert threads._useful_cores(system.Windows().core_speeds()) == count


@pytest.mark.posix
def test_without_proc_a_mapping_is_known_by_its_descriptor(tmp_path):
    autobit.save(autobit.ones(9), path := tmp_path / "x.pt")
    assert not system.MacOS().may_be_mapped(str(path), path.stat())
    mapped = autobit.load(path, mmap=True)
    assert system.MacOS().may_be_mapped(str(path), path.stat()) and mapped.sum() == 9


def test_windows_waits_for_a_file_that_is_held_for_a_moment(tmp_path, monkeypatch):
    replace, refusals = os.replace, [PermissionError()] * 2

    def reluctantly(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", reluctantly)
    with open(tmp_path / "draft", "wb") as draft:
        draft.write(b"new")
        system.Windows().replace(draft, str(tmp_path / "target"))
    assert (tmp_path / "target").read_bytes() == b"new"
