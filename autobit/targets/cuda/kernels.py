"""A kernel runs the tasks of a wave, each on blocks of its own.

The words of several tasks begin with a table: their count; for each, its first block, the place of
its words and the number of its body; and the count of all the blocks. A lone task has no table.
"""

from __future__ import annotations

import functools

from autobit.targets.cuda.grid import BLOCK
from autobit.targets.cuda.phases import Body, emit_phases
from autobit.targets.llvm.builder import Function, Index

ROW_WORDS = 3


@functools.lru_cache(maxsize=4096)
def emit_kernel(bodies: tuple[Body, ...], *, has_table: bool) -> str:
    phases, needs = zip(*map(emit_phases, bodies))
    modules = [
        text.replace("define void @phase(", f"define internal void @phase{n}.{k}(")
        for n, each in enumerate(phases)
        for k, text in enumerate(each)
    ]
    memory = f"@shared = internal addrspace(3) global [{max(needs)} x i8] undef, align 16\n"
    has_terms = any(len(x.spec.extents) > len(x.grid.tile) for x in bodies)
    entry = _entry([*map(len, phases)], has_table, has_terms)
    lines = "".join([*modules, memory, entry]).splitlines()
    declared = {x for x in lines if x.startswith(("declare ", "!"))}
    return "\n".join(sorted(declared) + [x for x in lines if x not in declared])


def _entry(phases: list[int], has_table: bool, has_terms: bool) -> str:
    # Unless it is told that two blocks at a time will do, the assembler spills some sums.
    bounds = f'"nvvm.maxntid"="{BLOCK}" "nvvm.minctasm"="2" ' * has_terms
    function = Function("kernel", "ptr %words, ptr %status", attributes=bounds)
    let, words = function.let, "%words"
    names = (f"llvm.nvvm.read.ptx.sreg.{x}.x" for x in ("tid", "ctaid", "nctaid"))
    thread, first, blocks = (
        let(f"zext i32 {let(function.call_text('i32', x, []))} to i64") for x in names
    )
    if has_table:
        row = _row_of(function, first)
        start, place, number, end = (function.field(row, n) for n in range(ROW_WORDS + 1))
        first, blocks = let(f"sub i64 {first}, {start}"), let(f"sub i64 {end}, {start}")
        words = function.advance(words, place, 8)
    count = function.field(words, 0)
    # A failed check leaves the address of its words, and stops all the kernels after its own.
    status = let(f"sub i64 {function.field('%status', 0)}, 1")
    own = let(f"sub i64 {let('ptrtoint ptr %words to i64')}, 1")
    function.return_if(let(f"icmp ult i64 {status}, {own}"), "")
    shared = let("addrspacecast ptr addrspace(3) @shared to ptr")

    def run(body: int, block: Index, _: list[str]) -> None:
        arguments = f"ptr {words}, ptr %status, ptr {shared}, i64 {block}, i64 {thread}"
        for n in range(phases[body]):
            function.do(f"call void @phase{body}.{n}({arguments})")
            if phases[body] > 1:
                function.do(function.call_text("void", "llvm.nvvm.barrier0", []))

    def take_turns(body: int) -> None:
        function.loop(first, count, blocks, functools.partial(run, body), unrolled=1)

    for body in range(len(phases)):
        is_own = let(f"icmp eq i64 {number}, {body}") if len(phases) > 1 else "true"
        function.only_if(is_own, functools.partial(take_turns, body))
    return function.module().replace("define void", "define ptx_kernel void")


def _row_of(function: Function, block: str) -> str:
    """That of the last task which starts no later than this block."""
    let, rows = function.let, function.advance("%words", 8)

    def keep_if_started(task: Index, found: list[str]) -> list[str]:
        start = function.field(function.advance(rows, task, 8 * ROW_WORDS), 0)
        return [
            let(f"select i1 {let(f'icmp sle i64 {start}, {block}')}, i64 {task}, i64 {found[0]}")
        ]

    (task,) = function.loop(1, function.field("%words", 0), 1, keep_if_started, [("i64", "0")], 4)
    return function.advance(rows, task, 8 * ROW_WORDS)
