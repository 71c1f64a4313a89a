"""Counting the multiplications and additions of products, convolutions and attention."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from types import FrameType
from typing import Any, Self

from autobit.core.listeners import Listener, Run, listening, tensors_in
from autobit.library.namespaces import ops
from autobit.nn import Module
from autobit.ops.products.convolution import CONV, CONV_INPUT, CONV_WEIGHT
from autobit.ops.products.matmul import LINEAR, MATMUL

__all__ = ["FlopCounterMode"]

_GLOBAL = "Global"


def _running_modules() -> list[Module]:
    """Those whose `forward` is on the call stack, the outermost first."""
    found: list[Module] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        if code.co_name == "forward" and code.co_argcount:
            owner = frame.f_locals.get(code.co_varnames[0])
            found += [owner] if isinstance(owner, Module) else []
        frame = frame.f_back
    return found[::-1]


class _Counter(Listener):
    def __init__(self, counts: dict[str, dict[Any, int]]) -> None:
        self._counts = counts
        self._names: dict[int, tuple[Module, str]] = {}
        # The modules in which each node was made, and those of the nodes that are running.
        self._makers: dict[Any, list[str]] = {}
        self._in_backward: list[list[str]] = []
        self._adds_bias = False

    def _places(self) -> list[str]:
        places = [name for names in self._in_backward for name in names]
        for module in _running_modules():
            if id(module) not in self._names:
                for name, part in module.named_modules(prefix=type(module).__name__):
                    self._names.setdefault(id(part), (part, name))
            places.append(self._names[id(module)][1])
        return places

    def _count(self, op: Any, operands: Sequence[Any], result: Any) -> None:
        # Under `vmap` an op comes twice: for one sample, and then for the batch.
        if op not in (MATMUL, CONV, CONV_INPUT, CONV_WEIGHT) or result._storage.levels:
            return
        first, second = operands
        if op is MATMUL:
            name = "bmm" if second.ndim > 2 else "addmm" if self._adds_bias else "mm"
            products = result.numel() * first.shape[-1]
        else:
            name = "convolution_backward" if self._in_backward else "convolution"
            filtered = result if op is CONV else first
            weight = result if op is CONV_WEIGHT else second
            products = filtered.numel() * math.prod(weight.shape[1:])
        for place in dict.fromkeys([_GLOBAL, *self._places()]):
            self._counts[place][getattr(ops.aten, name)] += 2 * products

    def _note_makers(self, result: Any) -> Any:
        for tensor in tensors_in(result):
            if tensor._node is not None:
                self._makers.setdefault(tensor._node, self._places())
        return result

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        before = self._adds_bias
        try:
            self._adds_bias = before or (op is LINEAR and operands[2] is not None)
            result = run()
        finally:
            self._adds_bias = before
        self._count(op, operands, result)
        return self._note_makers(result)

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        return self._note_makers(run())

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        self._in_backward.append(self._makers.get(node, []))
        try:
            return run()
        finally:
            self._in_backward.pop()


class FlopCounterMode:
    """A block in which two operations are counted for each product of two numbers in a matrix
    product or a convolution, forward and backward, on the meta device too.

    With `display` it ends by printing a table of the modules, down to `depth`. These are found as
    they run, so `mods` is not needed.
    """

    def __init__(
        self,
        mods: object = None,
        depth: int = 2,
        display: bool = True,
        custom_mapping: dict[Any, Any] | None = None,
    ) -> None:
        if custom_mapping:
            raise NotImplementedError(
                "FlopCounterMode: autobit does not run ATen's ops, so no formula of custom_mapping "
                "would be used; add those counts to get_total_flops()"
            )
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, dict[Any, int]] = defaultdict(lambda: defaultdict(int))
        self._block = ExitStack()

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        self._block.enter_context(listening(_Counter(self.flop_counts)))
        return self

    def __exit__(self, *exception: object) -> None:
        self._block.close()
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        """The count of the whole block."""
        return sum(self.flop_counts.get(_GLOBAL, {}).values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """By "Global" or the path of a module, the count of each op of `ops.aten`."""
        return {place: dict(counts) for place, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts as text."""
        total, rows = self.get_total_flops(), []
        for place in sorted(self.flop_counts, key=lambda name: (name != _GLOBAL, name)):
            if (level := place.count(".")) < ((self.depth if depth is None else depth) or math.inf):
                counts = self.flop_counts[place]
                rows.append((" " * level + place, sum(counts.values())))
                rows += [(f"{' ' * level} - {op}", count) for op, count in counts.items()]
        width = max([len(name) for name, _ in rows], default=0)
        lines = [f"{name:{width}} {count:18,} {count / (total or 1):8.2%}" for name, count in rows]
        return "\n".join([f"{'Module':{width}} {'FLOP':>18} {'% Total':>8}", *lines])
