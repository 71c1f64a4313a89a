"""A group of statements with its buffers left out, and the kernel that is emitted for that."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.bits import apply_bits
from autobit.core.layout import Shape
from autobit.ir.folds import identity_of
from autobit.ir.passes.fusion import Group
from autobit.ir.scalar.expression import constant, convert
from autobit.ir.scalar.tracing import load, trace
from autobit.ir.statements import (
    Apply,
    Buffer,
    Check,
    Contract,
    Fold,
    IndexedCopy,
    Number,
    Ref,
    Scan,
)
from autobit.ir.steps import FAILED
from autobit.targets.llvm.loops import Access, Lookup, Nest, Store, emit_nest
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products import contraction


class Use(NamedTuple):
    """Which access, read or written through which bits."""

    access: int
    bits: int


class Instruction(NamedTuple):
    kind: type
    action: Any
    inputs: tuple[Any, ...]  # each a Use or a Number
    outputs: tuple[Use, ...]


class KernelSpec(NamedTuple):
    """All that a kernel's code depends on. Equal specs share one kernel."""

    instructions: tuple[Instruction, ...]
    # The accesses that are written to memory. The other results live only in registers.
    stored: frozenset[int]
    extents: tuple[Any, ...] = ()
    accesses: tuple[Access, ...] = ()
    depth: Shape = ()


def with_live_buffers(groups: Sequence[Group]) -> Iterator[tuple[Group, set[Buffer]]]:
    """Each group, with those of its results that outlive it."""
    last_read = {
        buffer: n
        for n, group in enumerate(groups)
        for statement in group.statements
        for buffer in statement.reads
    }
    for n, group in enumerate(groups):
        written = [buffer for statement in group.statements for buffer in statement.writes]
        yield group, {x for x in written if not x.is_temporary or last_read.get(x, -1) > n}


def spec_of(group: Group, live: set[Buffer]) -> tuple[list[Ref], KernelSpec]:
    """The distinct views that a group touches, and a spec in terms of them, as yet without loops.

    Results go to memory only if their buffer is `live`.
    """
    refs: list[Ref] = []
    places: dict[Any, int] = {}
    nowhere = FAILED.whole.broadcast_to(group.extents)

    def use(ref: Ref, *, shared: bool) -> Use:
        if not shared or ref[:5] not in places:
            places[ref[:5]] = len(refs)
            refs.append(ref)
        return Use(places[ref[:5]], ref.bits)

    instructions: list[Instruction] = []
    written: set[int] = set()
    loaded: set[int] = set()
    for action, inputs, outputs in group.statements:
        # The others find their operands by position.
        shared = type(action) in (Apply, Fold, Scan)
        reads = tuple([use(x, shared=shared) if type(x) is Ref else x for x in inputs])
        if isinstance(action, Check):
            action, outputs = Fold(action.formula, action.dtypes, np.logical_or), (nowhere,)
        writes = tuple([use(x, shared=shared) for x in outputs])
        instructions.append(Instruction(type(action), action, reads, writes))
        loaded |= {x.access for x in reads if type(x) is Use} - written
        written |= {x.access for x in writes}
    stored = frozenset(n for n in written if refs[n].buffer in live or refs[n].buffer is FAILED)
    # What never touches memory needs no buffer, and its strides must not tell kernels apart.
    touched = stored | loaded
    refs = [x if n in touched else nowhere._replace(dtype=x.dtype) for n, x in enumerate(refs)]
    return refs, KernelSpec(tuple(instructions), stored)


def stores_of(spec: KernelSpec) -> list[Store]:
    written: dict[int, Store] = {}

    def value_of(x: Use | Number) -> Any:
        if isinstance(x, Number):
            return constant(x.value, x.dtype)
        if x.access in written:
            return apply_bits(written[x.access].value, x.bits)
        return load(x.access, spec.accesses[x.access].dtype, x.bits)

    for kind, action, inputs, outputs in spec.instructions:
        combine = None
        if kind is Contract:
            values = contraction.product(spec.accesses[0].dtype, *(x.bits for x in inputs))
        elif kind is IndexedCopy:
            values, combine = value_of(inputs[0]), action.combine
        else:
            values = trace(action.formula, [value_of(x) for x in inputs], action.dtypes)
            combine = action.ufunc if kind is Fold else None
        for (access, bits), value in zip(outputs, values if type(values) is tuple else [values]):
            dtype = spec.accesses[access].dtype
            identity = combine and identity_of(combine, dtype)
            written[access] = Store(
                access, apply_bits(convert(value, dtype), bits), combine, identity
            )
    return [store for access, store in written.items() if access in spec.stored]


def lookups_of(spec: KernelSpec) -> list[Lookup]:
    kind, action, _, outputs = spec.instructions[0]
    if kind is not IndexedCopy:
        return []
    moved, steps = outputs[0].access if action.scatters else 0, zip(action.strides, action.sizes)
    return [Lookup(index, moved, *step) for index, step in enumerate(steps, 1)]


def contraction_of(spec: KernelSpec, stores: list[Store]) -> contraction.Contraction:
    axes = spec.instructions[0].action.axes
    return contraction.Contraction(spec.extents, spec.depth, axes, spec.accesses, stores)


@functools.lru_cache(maxsize=1024)
def emit_kernel(spec: KernelSpec, processor: Processor) -> str:
    """The kernel's IR."""
    stores = stores_of(spec)
    if spec.instructions[0].kind is Contract:
        return contraction.emit_contraction(contraction_of(spec, stores), processor)
    return emit_nest(Nest(spec.extents, spec.accesses, stores, lookups_of(spec)), processor)
