"""All that differs between Linux, macOS and Windows. No other module asks which one it is on."""

from __future__ import annotations

import _thread
import ctypes
import os
import re
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PosixPath, PurePath, PurePosixPath, PureWindowsPath, WindowsPath
from typing import IO, Any

from autobit.core.loading import load_module

# Against a performance core, where the system gives only the kind of a core.
_INTEL_EFFICIENCY_CORE, _APPLE_EFFICIENCY_CORE = 0.5, 0.3


class Posix:
    posix_path: type[PurePath] = PosixPath
    windows_path: type[PurePath] = PureWindowsPath

    def at_fork(self, **handlers: Callable[[], Any]) -> None:
        os.register_at_fork(**handlers)

    def interrupt_main_thread(self) -> None:
        os.kill(os.getpid(), load_module("signal").SIGINT)

    def kill_this_process(self) -> None:
        os.kill(os.getpid(), load_module("signal").SIGKILL)

    def yield_core(self) -> None:
        os.sched_yield()

    def core_speeds(self) -> list[float]:
        """Of each core that the process may use, in any unit."""
        return [1.0] * (os.cpu_count() or 1)

    def c_symbols(self, names: Iterable[str]) -> dict[str, int]:
        """The addresses that LLVM must be told, for code that calls these C functions."""
        return {}

    def cache_home(self) -> Path:
        return Path.home() / ".cache"

    def give_owners(self, path: str, like: os.stat_result) -> None:
        os.chown(path, like.st_uid, like.st_gid)

    def replace(self, draft: IO[bytes], target: str) -> None:
        """Rename an open file over another. It may be closed on the way."""
        os.replace(draft.name, target)

    def _access_modes(self, file: os.stat_result) -> Iterator[int]:
        """Of this process's descriptors of a file."""
        fcntl = load_module("fcntl")
        for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), file):
                    yield fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE

    def is_open_to_write(self, file: os.stat_result) -> bool:
        """A handle that only reads may be in the middle of a load, and keeps the old file."""
        return any(mode != os.O_RDONLY for mode in self._access_modes(file))

    def may_be_mapped(self, path: str, file: os.stat_result) -> bool:
        """Whether a write into the file might show in memory. Python's maps keep a descriptor."""
        return os.O_RDONLY in self._access_modes(file)

    def nameless_file(self) -> IO[bytes]:
        """One that lasts as long as any process has a descriptor or a mapping of it."""
        return load_module("tempfile").TemporaryFile()

    def sendable(self, descriptor: int) -> Any:
        """What `multiprocessing` can pickle, and `received` makes a descriptor of again."""
        return load_module("multiprocessing.reduction").DupFd(descriptor)

    def received(self, sent: Any) -> int:
        return sent.detach()


class Linux(Posix):
    devices = "/sys/devices"

    def _about(self, name: str) -> str:
        with suppress(OSError), open(f"{self.devices}/{name}", "rb") as file:
            return file.read().decode().strip()
        return ""

    def core_speeds(self) -> list[float]:
        cores = sorted(os.sched_getaffinity(0))
        # Where cores have two threads, the kernel gives Intel's two kinds the same capacity.
        if runs := re.findall(r"(\d+)-?(\d*)", self._about("cpu_atom/cpus")):
            slow = {n for first, last in runs for n in range(int(first), int(last or first) + 1)}
            return [_INTEL_EFFICIENCY_CORE if n in slow else 1 for n in cores]
        return [int(self._about(f"system/cpu/cpu{n}/cpu_capacity") or 1024) for n in cores]

    def may_be_mapped(self, path: str, file: os.stat_result) -> bool:
        with suppress(OSError), open("/proc/self/maps", "rb") as maps:
            return (
                re.search(rb":\w+ %d " % file.st_ino, maps.read()) is not None
            )  # after the device
        return super().may_be_mapped(path, file)

    def nameless_file(self) -> IO[bytes]:
        # Python lacks the function if it was built against an old C library.
        if not hasattr(os, "memfd_create"):
            return super().nameless_file()
        return open(os.memfd_create("autobit"), "r+b")


class MacOS(Posix):
    def _sysctl(self, name: str) -> int:
        """0 for a name that the kernel does not know."""
        value, size = ctypes.c_int(), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
        places = ctypes.byref(value), ctypes.byref(size)
        ctypes.CDLL(None).sysctlbyname(name.encode(), *places, None, ctypes.c_size_t(0))
        return value.value

    def core_speeds(self) -> list[float]:
        count = os.cpu_count() or 1
        levels = [
            self._sysctl(f"hw.perflevel{n}.logicalcpu")
            for n in range(self._sysctl("hw.nperflevels"))
        ]
        slow = levels[-1] if len(levels) > 1 else 0
        return [1.0] * (count - slow) + [_APPLE_EFFICIENCY_CORE] * slow


_GENERIC_READ, _OPEN_EXISTING, _SHARING_VIOLATION = 0x80000000, 3, 32
_FILE_GENERIC_READ_AND_WRITE = 0x12019F
# SYSTEM_CPU_SET_INFORMATION's Size, Type, LogicalProcessorIndex and EfficiencyClass.
_CPU_SET = struct.Struct("<II6xB3xB")
# A virus scanner or an indexer holds a file for a moment after each change.
_SECONDS_TO_RETRY = 0, 0.01, 0.05, 0.2, 0.75


class Windows(Posix):
    posix_path, windows_path = PurePosixPath, WindowsPath

    def _library(self, name: str) -> Any:
        return vars(ctypes)["WinDLL"](name, use_last_error=True)

    def at_fork(self, **handlers: Callable[[], Any]) -> None:
        """There is no fork."""

    def interrupt_main_thread(self) -> None:
        _thread.interrupt_main()

    def kill_this_process(self) -> None:
        os.kill(os.getpid(), load_module("signal").SIGTERM)

    def yield_core(self) -> None:
        time.sleep(0)

    def _cpu_sets(self) -> tuple[bytes, int]:
        """The records of all cores, and the process's affinity, which is 0 if it spans groups."""
        kernel, this_process = self._library("kernel32"), ctypes.c_void_p(-1)
        size, mask, whole = ctypes.c_uint32(), ctypes.c_size_t(), ctypes.c_size_t()
        kernel.GetSystemCpuSetInformation(None, 0, ctypes.byref(size), this_process, 0)
        records = ctypes.create_string_buffer(size.value)
        kernel.GetSystemCpuSetInformation(records, size, ctypes.byref(size), this_process, 0)
        kernel.GetProcessAffinityMask(this_process, ctypes.byref(mask), ctypes.byref(whole))
        return records.raw, mask.value if mask.value != whole.value else 0

    def core_speeds(self) -> list[float]:
        (records, mask), start, classes = self._cpu_sets(), 0, []
        while start < len(records):
            size, kind, core, efficiency_class = _CPU_SET.unpack_from(records, start)
            if kind == 0 and (not mask or mask >> core & 1):
                classes.append(efficiency_class)
            start += size or len(records)
        speeds = [1 if x == max(classes) else _INTEL_EFFICIENCY_CORE for x in classes]
        return speeds or super().core_speeds()

    def c_symbols(self, names: Iterable[str]) -> dict[str, int]:
        # LLVM would take any library's function of the name, and ntdll has a `sin` and a `pow`.
        runtime, own = (
            self._library("ucrtbase"),
            {
                "sched_yield": self._library("kernel32").SwitchToThread,
                "__chkstk": self._library("ntdll")["__chkstk"],  # probes the pages of a large frame
            },
        )
        found = {name: runtime[name] for name in names if name not in own} | own
        return {name: ctypes.cast(x, ctypes.c_void_p).value or 0 for name, x in found.items()}

    def cache_home(self) -> Path:
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")

    def give_owners(self, path: str, like: os.stat_result) -> None:
        """A file has those of its folder."""

    def replace(self, draft: IO[bytes], target: str) -> None:
        draft.close()
        for seconds in _SECONDS_TO_RETRY:
            time.sleep(seconds)
            with suppress(PermissionError):
                return os.replace(draft.name, target)
        os.replace(draft.name, target)

    def is_open_to_write(self, file: os.stat_result) -> bool:
        """A handle of any kind counts as a mapping."""
        return False

    def may_be_mapped(self, path: str, file: os.stat_result) -> bool:
        kernel = self._library("kernel32")
        kernel.CreateFileW.restype = ctypes.c_ssize_t
        access = ctypes.c_uint32(_GENERIC_READ)
        handle = kernel.CreateFileW(path, access, 0, None, _OPEN_EXISTING, 0, None)
        if handle != -1:
            kernel.CloseHandle(ctypes.c_ssize_t(handle))
            return False
        return file.st_size > 0 and vars(ctypes)["get_last_error"]() == _SHARING_VIOLATION

    def sendable(self, descriptor: int) -> Any:
        handle = load_module("msvcrt").get_osfhandle(descriptor)
        reduction = load_module("multiprocessing.reduction")
        return reduction.DupHandle(handle, _FILE_GENERIC_READ_AND_WRITE)

    def received(self, sent: Any) -> int:
        return load_module("msvcrt").open_osfhandle(sent.detach(), os.O_RDWR)


SYSTEM = {"linux": Linux, "darwin": MacOS, "win32": Windows}.get(sys.platform, Posix)()
