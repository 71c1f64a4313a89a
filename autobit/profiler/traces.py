"""Events in the Trace Event format, which Perfetto and chrome://tracing read."""

from __future__ import annotations

import gzip
import json
import os
from collections.abc import Sequence
from typing import Any

from autobit.profiler.events import Event


def _complete_event(event: Event, process: int) -> dict[str, Any]:
    details = {
        "line": event.line,
        "bytes moved": event.bytes_moved,
        "bytes allocated": event.cpu_memory_usage,
        "bit materialisations": event.materialisations,
        "input shapes": event.input_shapes or None,
        "stack": event.stack or None,
        "args": event.args,
    }
    return {
        "name": event.name,
        "cat": f"{event.kind},{'backward' if event.is_backward else 'forward'}",
        "ph": "X",
        "ts": event.start,
        "dur": event.cpu_time_total,
        "pid": process,
        "tid": event.thread,
        "args": {name: value for name, value in details.items() if value is not None},
    }


def write_trace(events: Sequence[Event], path: str | os.PathLike[str], /, **metadata: Any) -> None:
    process = os.getpid()
    title = {"name": "process_name", "ph": "M", "pid": process, "args": {"name": "autobit"}}
    records = [title, *[_complete_event(event, process) for event in events]]
    text = json.dumps({**metadata, "traceEvents": records, "displayTimeUnit": "ms"}, default=str)
    with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wb") as file:
        file.write(text.encode())
