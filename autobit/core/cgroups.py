"""The CPU quota of the process's control groups, as a container sets it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# For each controller, "" being version 2's: the group that is mounted, and where.
_USUAL_MOUNTS = (("", "/", "/sys/fs/cgroup"), ("cpu", "/", "/sys/fs/cgroup/cpu"))


def quota_in_cores(root: Path = Path("/")) -> int | None:
    """The least quota of the process's group and those above it, rounded up."""
    return min(filter(None, map(_quota_of, set(_group_folders(root)))), default=None)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _unescaped(path: str) -> str:
    """The kernel writes white space and backslashes as a backslash and three octal digits."""
    start, *escaped = path.split("\\")
    return start + "".join(chr(int(x[:3], 8)) + x[3:] for x in escaped)


def _mounts(root: Path) -> Iterator[tuple[str, str, str]]:
    yield from _USUAL_MOUNTS
    for line in _read(root / "proc/self/mountinfo").split("\n"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        if system[0] == "cgroup2" or (system[0] == "cgroup" and "cpu" in system[-1].split(",")):
            yield (
                "" if system[0] == "cgroup2" else "cpu",
                _unescaped(mount[3]),
                _unescaped(mount[4]),
            )


def _group_folders(root: Path) -> Iterator[Path]:
    lines = [line.split(":", 2) for line in _read(root / "proc/self/cgroup").split("\n")]
    groups = {name: line[2] for line in lines if len(line) == 3 for name in line[1].split(",")}
    for controller, top, place in set(_mounts(root)):
        group = PurePosixPath(groups.get(controller, top))
        # A container may see its group's full name, but only the groups from its own down.
        is_visible = group.is_relative_to(top) and ".." not in group.parts
        steps = group.relative_to(top).parts if is_visible else ()
        for depth in range(len(steps) + 1):
            yield root.joinpath(place.lstrip("/"), *steps[:depth])


def _quota_of(group: Path) -> int | None:
    words = _read(group / "cpu.max").split()
    words = words or [_read(group / f"cpu.cfs_{x}_us") for x in ("quota", "period")]
    try:
        quota, period = map(int, words)
    except ValueError:  # "max", or no such file
        return None
    return -(-quota // period) if quota > 0 and period > 0 else None
