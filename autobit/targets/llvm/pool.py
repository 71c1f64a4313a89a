"""The threads that share a generated loop.

The caller posts a job of a few chunks and runs the first, whose data is likeliest to be in its
cache. It then takes any that are left, so it never waits for a thread that is asleep or off its
core. An idle worker polls briefly, yielding its core to BLAS now and then, and then sleeps in
Python. A caller that finds the pool taken works alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading

import numpy as np

from autobit.core.layout import Array
from autobit.core.system import SYSTEM
from autobit.targets.llvm import machine
from autobit.targets.llvm.float_modes import emit_access
from autobit.targets.llvm.processor import HOST

# A poll takes a few nanoseconds. A yield can take microseconds, in which a chunk would wait.
_IDLE_POLLS = 1 << 19
_POLLS_PER_YIELD = 1 << 13

# The pool's words: taken, chunks unclaimed, chunks finished, the job, and its caller's flushing.
_CLAIM = """
%pool = type {i64, i64, i64, i64, i64, i64, ptr, ptr, ptr, i64}
declare i32 @sched_yield()
declare i64 @llvm.smin.i64(i64, i64)

define internal i64 @count_poll(i64 %polls) nounwind {
  %next = add i64 %polls, 1
  %phase = urem i64 %next, POLLS_PER_YIELD
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret i64 %next
}

define internal i1 @run_one_chunk(ptr %p) nounwind {
  %unclaimed = getelementptr %pool, ptr %p, i32 0, i32 1
  %left = load atomic i64, ptr %unclaimed monotonic, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %claim, label %none
none:
  ret i1 false
claim:
  %fewer = sub i64 %left, 1
  %swap = cmpxchg ptr %unclaimed, i64 %left, i64 %fewer acquire monotonic
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %run, label %again
run:
  %posted = getelementptr %pool, ptr %p, i32 0, i32 3
  %job = load {i64, i64, i64, ptr, ptr, ptr}, ptr %posted
  %chunks = extractvalue {i64, i64, i64, ptr, ptr, ptr} %job, 0
  %length = extractvalue {i64, i64, i64, ptr, ptr, ptr} %job, 1
  %extent = extractvalue {i64, i64, i64, ptr, ptr, ptr} %job, 2
  %code = extractvalue {i64, i64, i64, ptr, ptr, ptr} %job, 3
  %pointers = extractvalue {i64, i64, i64, ptr, ptr, ptr} %job, 4
  %sizes = extractvalue {i64, i64, i64, ptr, ptr, ptr} %job, 5
  %chunk = sub i64 %chunks, %left
  %start = mul i64 %chunk, %length
  %end = add i64 %start, %length
  %stop = call i64 @llvm.smin.i64(i64 %end, i64 %extent)
  %posted_mode = getelementptr %pool, ptr %p, i32 0, i32 9
  %mode = load i64, ptr %posted_mode
  call void @set_flushing(i64 %mode)
  call void %code(ptr %pointers, ptr %sizes, i64 %start, i64 %stop)
  %finished = getelementptr %pool, ptr %p, i32 0, i32 2
  atomicrmw add ptr %finished, i64 1 release
  br label %again
again:
  ret i1 true
}
""".replace("POLLS_PER_YIELD", str(_POLLS_PER_YIELD))

_SERVE = f"""
define void @serve(ptr %p) nounwind {{
entry:
  br label %poll
poll:
  %idle = phi i64 [0, %entry], [0, %poll], [%longer, %rest]
  %worked = call i1 @run_one_chunk(ptr %p)
  br i1 %worked, label %poll, label %rest
rest:
  %longer = call i64 @count_poll(i64 %idle)
  %stay = icmp slt i64 %longer, {_IDLE_POLLS}
  br i1 %stay, label %poll, label %leave
leave:
  ret void
}}
"""

SHARE = (
    _CLAIM
    + """
define internal void @share(ptr %p, ptr %code, ptr %pointers, ptr %sizes, i64 %extent,
                            i64 %length) nounwind {
  %several = icmp slt i64 %length, %extent
  br i1 %several, label %take, label %alone
take:
  %swap = cmpxchg ptr %p, i64 0, i64 1 acquire monotonic
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %post, label %alone
alone:
  call void %code(ptr %pointers, ptr %sizes, i64 0, i64 %extent)
  ret void
post:
  %last = sub i64 %extent, 1
  %whole = udiv i64 %last, %length
  %chunks = add i64 %whole, 1
  %j0 = insertvalue {i64, i64, i64, ptr, ptr, ptr} poison, i64 %chunks, 0
  %j1 = insertvalue {i64, i64, i64, ptr, ptr, ptr} %j0, i64 %length, 1
  %j2 = insertvalue {i64, i64, i64, ptr, ptr, ptr} %j1, i64 %extent, 2
  %j3 = insertvalue {i64, i64, i64, ptr, ptr, ptr} %j2, ptr %code, 3
  %j4 = insertvalue {i64, i64, i64, ptr, ptr, ptr} %j3, ptr %pointers, 4
  %job = insertvalue {i64, i64, i64, ptr, ptr, ptr} %j4, ptr %sizes, 5
  %posted = getelementptr %pool, ptr %p, i32 0, i32 3
  store {i64, i64, i64, ptr, ptr, ptr} %job, ptr %posted
  %posted_mode = getelementptr %pool, ptr %p, i32 0, i32 9
  %mode = call i64 @flushing()
  store i64 %mode, ptr %posted_mode
  %finished = getelementptr %pool, ptr %p, i32 0, i32 2
  store atomic i64 0, ptr %finished monotonic, align 8
  %unclaimed = getelementptr %pool, ptr %p, i32 0, i32 1
  store atomic i64 %whole, ptr %unclaimed release, align 8
  call void %code(ptr %pointers, ptr %sizes, i64 0, i64 %length)
  br label %work
work:
  %worked = call i1 @run_one_chunk(ptr %p)
  br i1 %worked, label %work, label %wait
wait:
  %polls = phi i64 [0, %work], [%longer, %rest]
  %count = load atomic i64, ptr %finished acquire, align 8
  %all = icmp eq i64 %count, %whole
  br i1 %all, label %release, label %rest
rest:
  %longer = call i64 @count_poll(i64 %polls)
  br label %wait
release:
  store atomic i64 0, ptr %p release, align 8
  ret void
}
"""
)

# Workers poll the pool's words, so nothing else may share their cache line, of up to this size.
_LINE = 128
_room = (ctypes.c_char * 2 * _LINE)()
_state = (ctypes.c_char * _LINE).from_buffer(_room, -ctypes.addressof(_room) % _LINE)
ADDRESS = ctypes.addressof(_state)
# Each worker sleeps on its own lock, which is held except to wake it.
_wakeups: list[threading.Lock] = []
_starting = threading.Lock()


def _forget_workers() -> None:
    global _starting
    _wakeups.clear()
    _starting = threading.Lock()
    ctypes.memset(_state, 0, ctypes.sizeof(_state))


SYSTEM.at_fork(after_in_child=_forget_workers)


@functools.cache
def _serve() -> ctypes._CFunctionType:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
        machine.address_of(emit_access(HOST.triple) + _CLAIM + _SERVE, "serve")
    )


@functools.cache
def sharing_table() -> Array:
    """For a kernel that shares others: the address of `share`, and then its first argument."""
    code = emit_access(HOST.triple) + SHARE.replace("internal void @share(", "void @share(")
    return np.array([machine.address_of(code, "share"), ADDRESS], np.uint64)


def _work(wakeup: threading.Lock, serve: ctypes._CFunctionType, state: object) -> None:
    # Holding `state` keeps it alive while the interpreter shuts down around this thread.
    while wakeup.acquire():
        serve(state)


def wake(workers: int) -> None:
    """Have this many workers polling, starting them on first need."""
    if len(_wakeups) < workers:
        _start_workers(workers)
    for wakeup in _wakeups[:workers]:
        if wakeup.locked():
            try:  # noqa: SIM105, as that takes longer than all the rest
                wakeup.release()
            except RuntimeError:
                pass  # another caller was quicker


def _start_workers(workers: int) -> None:
    serve = _serve()
    # Where no more threads may start, the caller takes their chunks.
    with _starting, contextlib.suppress(RuntimeError):
        while len(_wakeups) < workers:
            wakeup = threading.Lock()
            arguments = wakeup, serve, _state
            threading.Thread(target=_work, args=arguments, name="autobit", daemon=True).start()
            _wakeups.append(wakeup)
