"""Checks on the memory that outlives a call, which a replay reaches by its address."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from autobit.compiler.capture.origins import Unreplayable
from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.compiler.capture.snapshot import Snapshot
from autobit.ir.statements import Buffer, fixed_address
from autobit.tensor import Tensor


def check_memory(recorder: CaptureRecorder, snapshot: Snapshot, results: list[Tensor]) -> None:
    """Raise if a replay would write to, or hand out, memory that it must only read."""
    owned = {id(x._storage.root) for x in snapshot.tensors.values()}
    written = {buffer for buffer, _ in recorder.writes}
    exposed = written | {recorder.ref_of(x).buffer for x in results}
    if any(x.fixed is not None and id(x.fixed) not in owned for x in exposed):
        what = "the function writes to, or returns, memory that no named tensor owns"
        remedy = "make the tensor with autobit.tensor, or keep it in a variable outside"
        raise Unreplayable(what, remedy, snapshot.line("as_tensor from_numpy"))
    # A replay reads the options before any kernel runs.
    written_roots = {id(x.fixed) for x in written}
    if any(id(x._storage.root) in written_roots for x in snapshot.tensor_options):
        what = "the function writes to a tensor that is an option of an optimizer"
        raise Unreplayable(what, "set it outside, or use a scheduler", snapshot.line("lr"))
    memories = [x.fixed for x in written if type(x.fixed) is np.ndarray]
    for array, path in snapshot.arrays:
        if any(np.may_share_memory(array, memory) for memory in memories):
            what = f"the function uses `{path}`, and writes to a tensor on the same memory"
            raise Unreplayable(what, "use only the tensor", snapshot.line(path))
    if any(map(recorder.differs_in_a_replay, recorder.read_by_callbacks)):
        what = "the function steps a scheduler that looks at a tensor which the function changes"
        raise Unreplayable(what, "step it outside", snapshot.line("step"))
    if _writes_overlap(recorder.fixed, written):
        what = "the function writes to memory that two unrelated tensors share"
        raise Unreplayable(what, "make one a view of the other", snapshot.line())


def _writes_overlap(fixed: Iterable[Buffer], written: set[Buffer]) -> bool:
    end_of_any = end_of_written = 0
    for buffer in sorted((x for x in fixed if x.layout.span), key=fixed_address):
        start = fixed_address(buffer)
        if start < (end_of_any if buffer in written else end_of_written):
            return True
        end_of_any = max(end_of_any, start + buffer.layout.span)
        if buffer in written:
            end_of_written = max(end_of_written, start + buffer.layout.span)
    return False
