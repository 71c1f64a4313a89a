"""Each job's arithmetic, as a share of what the machine can do."""

import ctypes
import math
import time
from concurrent.futures import ThreadPoolExecutor

from engines import Engine, print_table, race
from training import JOBS, MORE_JOBS, built, compiled

# Enough independent sums to hide a multiply-add's latency, and few enough for any registers.
SUMS, TURNS = 12, 20_000_000


def _operations(call):
    """Those that the op calls for, however it is lowered. A complex product is four real ones."""
    tensors = [x for x in (*call.operands, *call.results) if hasattr(x, "shape")]
    name, parts = call.op.name, 2 if any(x.dtype.kind == "c" for x in tensors) else 1
    if name == "scan":
        return _operations_of_a_scan(call)
    if name == "matmul":
        return 2 * parts**2 * call.results[0].size * tensors[0].shape[-1]
    if name.startswith("convolution"):
        y, weight = {"convolution": (2, 1), "convolution_input": (0, 1)}.get(name, (0, 2))
        return 2 * parts**2 * tensors[y].size * math.prod(tensors[weight].shape[1:])
    largest = max(tensors, key=lambda x: x.size, default=None)
    if name.startswith("fft"):
        length = math.prod(largest.shape[dim] for dim in call.params["dims"])
        return (5 if name == "fft_c2c" else 2.5) * largest.size * math.log2(length)
    # Any other formula counts once for each element, and a copy not at all.
    return parts * largest.size if type(call.op).__name__ in ("Pointwise", "Reduction") else 0


def _operations_of_a_scan(call):
    from autobit.programs.tracing import traced

    body, form = call.params["loop"]
    carries, sequences, constants = form.split(call.operands)
    items = [x.arranged(range(1, len(x.shape))) for x in sequences]
    calls, _ = traced(body, [x.layout for x in (*carries, *items, *constants)])
    return sequences[0].shape[0] * sum(map(_operations, calls))


def count(T, job, **scales):
    """The floating-point operations of one step, and the bytes of one of its numbers."""
    step, batch = built(T, job, **scales)
    step = T.compile(step, fullgraph=True)
    while not step._latest:
        loss = step(*batch)
    return sum(map(_operations, step._latest.program.calls)), loss.element_size()


def peak(T):
    """Single-precision operations a second, from nothing but multiply-adds on every thread."""
    from autobit.targets.llvm import builder as ir, machine
    from autobit.targets.llvm.processor import current_processor

    lanes, function = current_processor().vector_bytes // 4, ir.Function("kernel", "ptr %memory")
    vector = f"<{lanes} x float>"
    places = [function.advance("%memory", n, 4 * lanes) for n in range(SUMS + 1)]
    factor, *starts = [(vector, function.let(f"load {vector}, ptr {x}, align 1")) for x in places]

    def turn(_, sums):
        calls = ([factor, factor, (vector, total)] for total in sums)
        name = f"llvm.fmuladd.v{lanes}f32"
        return [function.let(function.call_text(vector, name, operands)) for operands in calls]

    for place, total in zip(places, function.loop(0, TURNS, 1, turn, starts)):
        function.do(f"store {vector} {total}, ptr {place}, align 1")
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(machine.address_of(function.module()))
    threads, times = T.get_num_threads(), []
    with ThreadPoolExecutor(threads) as workers:
        for _ in range(9):
            start = time.perf_counter()
            list(workers.map(kernel, [(ctypes.c_float * 256)() for _ in range(threads)]))
            times.append(time.perf_counter() - start)
    return 2 * lanes * SUMS * TURNS * threads / min(times)


def share_of_peak():
    rows = []
    with Engine("autobit") as ours:
        most = ours.run(peak)
        for job in JOBS + MORE_JOBS:
            (seconds,) = race({"compiled": (ours, compiled, job)})[0].values()
            operations, size = ours.run(count, job)
            rate = operations / seconds
            shown = f"{operations / 1e6:.2f}", f"{seconds * 1e3:.3f}", f"{rate / 1e9:.1f}"
            rows.append([job, *shown, f"{rate / (most * 4 / size):.0%}"])
    rows.append(["peak, in float32", "", "", f"{most / 1e9:.1f}", "100%"])
    print_table("Arithmetic", ["Job", "MFLOP", "Compiled ms", "GFLOP/s", "Share of peak"], rows)
