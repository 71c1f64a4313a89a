"""Replays in which every buffer is fenced in, so that a stray read or write shows."""

import contextlib
import itertools
import mmap
from unittest import mock

import numpy as np
import pytest

import autobit
from autobit.core import threads
from autobit.core.layout import Layout, address, memory_of
from autobit.ir.statements import Ref
from autobit.programs import program
from autobit.testing.checks.disguises import twin
from tests.fences import forbid_page

POISON = 0xFF  # NaN, in every float
FENCE = 256


def before_a_dead_page(size):
    """Poisoned bytes that end where no access is allowed, and the fence in front of them."""
    end = -(-(size + FENCE) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    memory[:end] = POISON
    forbid_page(address(memory) + end)
    return memory[end - size : end], memory[: end - size]


def arena_with_fences(uses, room_for):
    buffers = [x for x in dict.fromkeys(itertools.chain(*uses)) if x.is_temporary]
    sizes = [-(-room_for(x.layout.span) // FENCE) * FENCE + FENCE for x in buffers]
    starts = list(itertools.accumulate(sizes, initial=FENCE))
    return dict(zip(buffers, starts)), starts[-1]


def check_views_lie_inside(steps):
    for ref in (x for step in steps for x in step.refs if type(x) is Ref and x.size):
        reaches = [(n - 1) * stride for n, stride in zip(ref.shape, ref.strides)]
        assert ref.offset + sum(min(n, 0) for n in reaches) >= 0
        end = ref.offset + sum(max(n, 0) for n in reaches) + ref.dtype.itemsize
        assert end <= ref.buffer.layout.span or ref.buffer is program.FAILED


def run_fenced(self, arrays):
    check_views_lie_inside(self.steps)
    instance = program.Instance(self)
    arena = instance._executable.arena
    arena[:] = POISON
    places = [before_a_dead_page(Layout.of(x).span) for x in arrays]
    for (memory, _), array, _ in zip(places, arrays, self.memory.inputs):
        memory[:] = memory_of(array)
    instance.start(tuple(Layout.of(x).over(memory) for x, (memory, _) in zip(arrays, places)))()
    for (memory, fence), array in zip(places, arrays):
        assert (fence == POISON).all(), "a write before a tensor"
        memory_of(array)[:] = memory
    for buffer, start in self.memory.offsets.items():
        arena[start : start + buffer.layout.span] = POISON
    assert (arena == POISON).all(), "a write outside a temporary"


def replayed(function, *arguments, fenced=True, thread_count=1, lowered=True):
    """What a replay returns for these arguments, after a capture on zeros."""
    compiled, decoys = (
        autobit.compile(function, fullgraph=True),
        [twin(x, x._bits) for x in arguments],
    )
    for decoy, argument in zip(decoys, arguments):
        decoy._array[...] = 0
        decoy.requires_grad_(argument.requires_grad)
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(threads, "_count", thread_count))
        if fenced:
            patches.enter_context(mock.patch.object(program, "plan_arena", arena_with_fences))
            patches.enter_context(mock.patch.object(program.Program, "__call__", run_fenced))
        compiled(*decoys)
        result = compiled(*arguments)
    assert compiled.explain().replays == 1
    assert not (lowered and compiled.explain().not_lowered)
    return result


@pytest.fixture(scope="session")
def replay():
    return replayed


@pytest.fixture(scope="module", params=[16, 32, 64])
def vector_bytes(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOBIT_VECTOR_BYTES", str(request.param))
        yield request.param
