"""An eager op on the GPU: a program of that one call, or NVIDIA's library, or else the host."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core import dtypes, gpu
from autobit.core.base import TensorBase, layouts_of, wrap
from autobit.core.device import CUDA
from autobit.core.gpu import DeviceArray
from autobit.core.layout import Layout
from autobit.dispatch import Op, Operands, Params
from autobit.fallbacks import host
from autobit.ir.statements import Buffer, Call
from autobit.ops.copies.conversion import CONVERT
from autobit.ops.products.matmul import MATMUL
from autobit.programs.backup import Stopped
from autobit.programs.program import Program
from autobit.targets.cuda import cublas, libraries
from autobit.tensor import Tensor

_MOST_PROGRAMS, _MOST_ARENA_BYTES = 4096, 1 << 28
_programs: dict[Any, Program | None] = {}


def forget_programs() -> None:
    _programs.clear()


def _arena_bytes() -> int:
    return sum([x.memory.arena_bytes for x in [*_programs.values()] if x])


def _new(layout: Layout) -> Tensor:
    array = gpu.empty(layout)
    return wrap(array, 0, None, array.layout)  # type: ignore[arg-type]


def _program(
    op: Op, operands: Operands, params: Params, outputs: Sequence[Tensor], in_place: bool
) -> Program | None:
    tensors = _tensors(operands, outputs)
    buffers = {id(x): Buffer(x._layout.replace(bits=0), given=True, is_apart=True) for x in tensors}
    given, written = (
        tuple(
            [
                buffers[id(x)].whole._replace(bits=x._bits) if isinstance(x, TensorBase) else x
                for x in side
            ]
        )
        for side in (operands, outputs)
    )
    inputs = [buffers[id(x)] for x in tensors[: len(tensors) - len(outputs) * (not in_place)]]
    call, results = (
        Call(op, given, dict(params), written, in_place),
        [*buffers.values()][len(inputs) :],
    )
    program = Program([call], inputs, results)
    return None if program.not_lowered else program


def _tensors(operands: Operands, outputs: Sequence[Tensor]) -> list[Any]:
    return [*{id(x): x for x in (*operands, *outputs) if isinstance(x, TensorBase)}.values()]


def _ran_lowered(
    op: Op, operands: Operands, params: Params, outputs: Sequence[Tensor], in_place: bool
) -> bool:
    tensors = _tensors(operands, outputs)
    place = {id(x): n for n, x in enumerate(tensors)}
    forms = [
        (x._layout, place[id(x)]) if id(x) in place else repr(x) for x in (*operands, *outputs)
    ]
    key = op, in_place, dtypes._default, gpu.State.is_deterministic, *forms, *params.items()
    if key in _programs:
        program = _programs[key]
    else:
        program = _programs[key] = _program(op, operands, params, outputs, in_place)
        while len(_programs) > _MOST_PROGRAMS or (
            program and program.memory.arena_bytes and _arena_bytes() > _MOST_ARENA_BYTES
        ):
            _programs.pop(next(iter(_programs)), None)
    if program is None:
        return False
    try:
        program(tuple([x._array for x in tensors]))
    except Stopped as stopped:
        raise stopped.error from None
    return True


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


def _on_device(op: Op, operands: Operands, params: Params, wanted: Sequence[Layout]) -> Any:
    if op is MATMUL and cublas.takes(*[x._layout for x in operands]):
        return [_by_cublas(operands[0], operands[1], wanted[0])]
    if op.lowering and _ran_lowered(op, operands, params, made := [*map(_new, wanted)], False):
        return made
    return _by_library(op, operands, params, wanted) if op.library else None


def results(op: Op, operands: Operands, params: Params) -> Any:
    if (op.lowering or op.library) and op.shape is not None:
        found = op.shape(*layouts_of(operands), **params)
        is_several = type(found) is tuple
        if made := _on_device(op, operands, params, found if is_several else (found,)):
            return tuple(made) if is_several else made[0]
    return host.results(op, operands, params)


def write(op: Op, target: Tensor, operands: Operands, params: Params) -> None:
    """As if all operands were read first."""

    def apart(x: Any) -> Any:
        is_other = isinstance(x, TensorBase) and x is not target
        if is_other and gpu.may_share_memory(x._array, target._array):
            return wrap(x._array.copy(), x._bits, None, x._layout)
        return x

    assert target._layout.device is CUDA
    operands = [*map(apart, operands)]
    if not (op.lowering and _ran_lowered(op, operands, params, [target], True)):
        host.write(op, target, operands, params)
