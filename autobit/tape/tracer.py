"""The interceptor that writes a shortcut; see Note [Shortcuts].

In the source that it writes, `a3` is an array, and `t3` the tensor whose own array that is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core import modes
from autobit.core.base import TensorBase, wrap
from autobit.core.source import Source
from autobit.tape.views import link_view

if TYPE_CHECKING:
    from autobit.dispatch import Op, Operands, Params
    from autobit.tensor import Tensor

_MOST_STEPS = 200


class _Step(NamedTuple):
    line: str
    reads: list[int]


class Tracer:
    """Arrays are numbered as they appear, those of the arguments first."""

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        self._source = Source(["tensors"])
        self._source.lines.append(
            f"[{', '.join(f't{n}' for n in range(len(arguments)))}] = tensors"
        )
        self._arguments = arguments
        self._arrays = [x._array for x in arguments]  # held, so that no identity is reused
        self._numbers = {id(array): n for n, array in enumerate(self._arrays)}
        self._roots = list(range(len(arguments)))  # for each array, the one that it is a view of
        self._steps: list[_Step] = []
        # An array that is given twice could not be told from itself.
        self._is_whole = len(self._numbers) == len(arguments)

    def observe(self, tensor: Tensor, reason: str) -> None:
        self._is_whole = False

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if op.is_composite:
            return modes.call_switched({"interceptors": (self,)}, op.execute, operands, params)
        # It stays False if the op raises, since the function may catch that.
        was_whole, self._is_whole = self._is_whole, False
        if target is None:
            result = op.execute(operands, params)
        else:
            op.execute_into(target, operands, params)
            result = None
        self._is_whole = was_whole and self._note(op, operands, params, target, result)
        return result

    def _note(
        self, op: Op, operands: Operands, params: Params, target: Tensor | None, result: Any
    ) -> bool:
        given = [*operands] if target is None else [*operands, target]
        tensors = [x for x in given if isinstance(x, TensorBase)]
        reads = [self._numbers.get(id(x._array), -1) for x in tensors]
        if -1 in reads or not (op.repeatable and op.static_shape):
            return False
        if target is not None and self._roots[reads[-1]] < len(self._arguments):
            return False
        kernel = op.bound(operands, params, target, result)
        if kernel is None or len(self._steps) >= _MOST_STEPS:
            return False
        source, arrays = self._source, iter([f"a{n}" for n in reads])
        line = source.call(
            kernel, *[next(arrays) if isinstance(x, TensorBase) else source.name(x) for x in given]
        )
        roots = {x._storage: self._roots[n] for x, n in zip(tensors, reads)}
        if type(result) is tuple:
            line = f"[{', '.join([self._new_array(x, roots) for x in result])}] = {line}"
        elif target is None:
            line = f"{self._new_array(result, roots)} = {line}"
        self._steps.append(_Step(line, reads))
        return True

    def _new_array(self, tensor: Tensor, roots: dict[Any, int]) -> str:
        number = self._numbers[id(tensor._array)] = len(self._arrays)
        self._arrays.append(tensor._array)
        self._roots.append(roots.get(tensor._storage, number))
        return f"a{number}"

    def shortcut(self, result: Any) -> Callable[..., Any] | None:
        """The function of the arguments that returns the like of `result`, if there can be one."""
        is_single = isinstance(result, TensorBase)
        returned = [result] if is_single else result
        names = {id(None): "None"} | {id(x): f"t{n}" for n, x in enumerate(self._arguments)}
        made = {id(x): x for x in returned if id(x) not in names}.values()
        if not self._is_whole or not self._numbers.keys() >= {id(x._array) for x in made}:
            return None
        numbers = [self._numbers[id(x._array)] for x in made]
        self._write_steps({*numbers, *[self._roots[n] for n in numbers]})
        names |= self._write_tensors(made, numbers)
        items = [names[id(x)] for x in returned]
        tail = items[0] if is_single else f"({''.join(f'{item},' for item in items)})"
        self._source.lines.append(f"return {tail}")
        return self._source.function()

    def _write_steps(self, kept: set[int]) -> None:
        lines, given = self._source.lines, range(len(self._arguments))
        last_read = {number: n for n, step in enumerate(self._steps) for number in step.reads}
        lines += [f"a{n} = t{n}._array" for n in given if n in last_read or n in kept]
        for n, (line, reads) in enumerate(self._steps):
            done = {number for number in reads if last_read[number] == n}.difference(kept, given)
            lines += [line, *[f"del a{number}" for number in sorted(done)]]

    def _write_tensors(self, tensors: Iterable[Tensor], numbers: list[int]) -> dict[int, str]:
        source, names = self._source, {}
        layouts = {n: x._layout for x, n in zip(tensors, numbers) if not x._bits}
        for root in sorted({self._roots[n] for n in numbers}):
            if root >= len(self._arguments):
                layout = source.name(layouts.get(root))
                source.lines.append(f"t{root} = {source.call(wrap, f'a{root}, 0, None', layout)}")
        for position, (tensor, n) in enumerate(zip(tensors, numbers)):
            owner = names[id(tensor)] = f"t{self._roots[n]}"
            if self._roots[n] != n or n < len(self._arguments):
                view = names[id(tensor)] = f"v{position}"
                fields = f"a{n}, {tensor._bits}, {owner}._storage, {source.name(tensor._layout)}"
                source.lines.append(f"{view} = {source.call(wrap, fields)}")
                if tensor._base is not None:
                    source.lines.append(source.call(link_view, view, owner, "False"))
        return names
