"""An eager op on the GPU: a program of that one call, or NVIDIA's library, or else the host."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.core import dtypes, gpu
from autobit.core.base import TensorBase, layouts_of, wrap
from autobit.core.device import CUDA
from autobit.core.gpu import DeviceArray
from autobit.core.layout import Layout
from autobit.dispatch import Op, Operands, Params
from autobit.fallbacks import host
from autobit.ir.statements import Buffer, Call, Ref
from autobit.ops.copies.conversion import CONVERT
from autobit.ops.pointwise.kind import Pointwise
from autobit.ops.products.matmul import MATMUL
from autobit.programs.backup import Stopped
from autobit.programs.carriers import INEXACT, NUMBERS, Carriers, carriers_of, with_tensors
from autobit.programs.program import Program
from autobit.targets.cuda import cublas, libraries
from autobit.tensor import Tensor

_MOST_WAYS, _MOST_ARENA_BYTES = 4096, 1 << 28


class _Way(NamedTuple):
    """What is worked out once for all the calls with the same layouts and constants."""

    wanted: Sequence[Layout]  # of the new results
    is_several: bool
    program: Program | None
    is_for_cublas: bool = False


_ways: dict[Any, _Way] = {}


def forget_programs() -> None:
    _ways.clear()


def _arena_bytes() -> int:
    return sum([x.program.memory.arena_bytes for x in [*_ways.values()] if x.program])


def _new(layout: Layout) -> Tensor:
    array = gpu.empty(layout)
    return wrap(array, 0, None, array.layout)  # type: ignore[arg-type]


def _whole(layout: Layout) -> Ref:
    buffer = Buffer(layout.replace(bits=0), given=True, is_apart=True)
    return buffer.whole._replace(bits=layout.bits)


def _worked_out(op: Op, operands: Operands, params: Params, target: Tensor | None) -> _Way:
    """Its program takes the tensors among the operands, but for a target, and then the results."""
    found = () if target is not None else op.shape(*layouts_of(operands), **params)  # type: ignore[misc]
    wanted = [x.replace(device=CUDA) for x in (found if type(found) is tuple else (found,))]
    way = _Way(wanted, type(found) is tuple, None)
    if op is MATMUL and cublas.takes(*layouts_of(operands)):
        return way._replace(is_for_cublas=True)
    written = tuple(map(_whole, wanted if target is None else [target._layout]))
    given = [
        x if not isinstance(x, TensorBase) else written[0] if x is target else _whole(x._layout)
        for x in operands
    ]
    call = Call(op, tuple(given), dict(params), written, target is not None)
    inputs = [x.buffer for x in given if type(x) is Ref and x not in written]
    outputs = [x.buffer for x in written]
    program = Program([call], *((inputs + outputs, []) if call.in_place else (inputs, outputs)))
    return way if program.not_lowered else way._replace(program=program)


def _constant(x: Any) -> Any:
    return repr(x) if type(x) in INEXACT else x  # since 0.0 == -0.0, and nan != nan


@functools.lru_cache(maxsize=_MOST_WAYS)
def _carriers(op: Pointwise, default: dtypes.dtype, *kinds: Any) -> Carriers:
    return carriers_of(op, [x(1) if x in NUMBERS else x for x in kinds])


def _way_for(
    op: Op, operands: Operands, params: Params, target: Tensor | None = None
) -> tuple[_Way, list[Any]]:
    """With the arrays that its program takes first."""
    if isinstance(op, Pointwise) and not NUMBERS.isdisjoint(map(type, operands)):
        kinds: list[Any] = [x._layout if isinstance(x, TensorBase) else type(x) for x in operands]
        if all(type(x) is Layout or x in NUMBERS for x in kinds):
            operands = with_tensors(operands, _carriers(op, dtypes._default, *kinds)) or operands
    forms: list[Any] = [op, dtypes._default, gpu.State.is_deterministic]
    forms.append(None if target is None else target._layout)
    arrays = []
    for x in operands:
        if not isinstance(x, TensorBase):
            forms.append(repr(x))
        elif x is target:
            forms.append(...)
        else:
            forms.append(x._layout)
            arrays.append(x._array)
    if params:
        forms += *params, *map(_constant, params.values())
    if (way := _ways.get(key := tuple(forms))) is None:
        way = _ways[key] = _worked_out(op, operands, params, target)
        has_arena = way.program and way.program.memory.arena_bytes
        while len(_ways) > _MOST_WAYS or (has_arena and _arena_bytes() > _MOST_ARENA_BYTES):
            _ways.pop(next(iter(_ways)), None)
    return way, arrays


def _run(program: Program, arrays: list[Any]) -> None:
    try:
        program(tuple(arrays))
    except Stopped as stopped:
        raise stopped.error from None


def _plain(x: Tensor, dtype: dtypes.dtype) -> Tensor:
    """Row-major, with no bits."""
    if x._bits or x._dtype is not dtype or not x._layout.is_contiguous:
        return CONVERT.execute((x,), {"dtype": dtype, "order": None})
    return x


def _by_cublas(a: Tensor, b: Tensor, out: Layout) -> Tensor:
    dtype, batch = a._dtype._compute, out.shape[:-2]
    operands = []
    for x in a, b:
        if x._dtype is not dtype or cublas.matrices_of(x._layout, batch) is None:
            shape = (*batch, *x._layout.shape[-2:]) if x._layout.ndim > 2 else x._layout.shape
            spread = cublas.broadcast(x._layout, shape)
            x = _plain(wrap(spread.within(x._array, 0), x._bits, None, spread), dtype)
        operands.append(x)
    result = _new(Layout.dense(dtype._numpy, out.shape))
    left, right = [(x._array, x._layout) for x in operands]
    cublas.multiply(left, right, result._array)
    return _plain(result, a._dtype)


def _by_library(op: Op, operands: Operands, params: Params, wanted: Sequence[Layout]) -> Any:
    if not all(x._layout.size and x._layout.dtype.char in "fdFD" for x in operands):
        return None
    driver, plain = gpu.driver(), [_plain(x, x._dtype)._array for x in operands]
    function = functools.partial(getattr(libraries, op.library or ""), driver.xp, **params)

    def run() -> Any:
        found = function(*map(driver.as_array, plain))  # type: ignore[arg-type]
        if found is None:
            return None
        found = found if type(found) is tuple else (found,)
        return [driver.xp.array(x, y.dtype, order="C") for x, y in zip(found, wanted)]

    try:
        found = driver.run_library(run)
    except np.linalg.LinAlgError:
        return None
    except MemoryError:
        raise gpu.out_of_memory(f"the workspace of {op.name}") from None
    if found is None:
        return None
    assert [x.shape for x in found] == [x.shape for x in wanted]
    arrays: list[Any] = [DeviceArray(y, driver.address_of(x), x) for x, y in zip(found, wanted)]
    return [*map(wrap, arrays)]


def results(op: Op, operands: Operands, params: Params) -> Any:
    if not (op.lowering or op.library) or op.shape is None:
        return host.results(op, operands, params)
    (wanted, is_several, program, is_for_cublas), arrays = _way_for(op, operands, params)
    if program is not None:
        made = [*map(_new, wanted)]
        _run(program, arrays + [x._array for x in made])
    elif is_for_cublas:
        made = [_by_cublas(operands[0], operands[1], wanted[0])]
    elif not (op.library and (made := _by_library(op, operands, params, wanted))):
        return host.results(op, operands, params)
    return tuple(made) if is_several else made[0]


def write(op: Op, target: Tensor, operands: Operands, params: Params) -> None:
    """As if all operands were read first."""

    def apart(x: Any) -> Any:
        is_other = isinstance(x, TensorBase) and x is not target
        if is_other and gpu.may_share_memory(x._array, target._array):
            return wrap(x._array.copy(), x._bits, None, x._layout)
        return x

    assert target._layout.device is CUDA
    operands = [*map(apart, operands)]
    if op.lowering:
        way, arrays = _way_for(op, operands, params, target)
        if way.program is not None:
            return _run(way.program, [*arrays, target._array])
    return host.write(op, target, operands, params)
