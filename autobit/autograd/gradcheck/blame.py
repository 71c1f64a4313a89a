"""Finding the node at fault: each step of the function is put to the failed check on its own."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.autograd.gradcheck.causes import KINK
from autobit.autograd.gradcheck.checks import Finding
from autobit.autograd.gradcheck.linearization import Linearization, requiring_grad
from autobit.autograd.gradcheck.report import GradcheckReport
from autobit.autograd.gradcheck.stand_ins import recoded
from autobit.core.listeners import Line, Listener, Run, listening, users_line, without_listeners
from autobit.core.trees import leaves_of
from autobit.tape.nodes import next_turn, private_copy
from autobit.tape.views import node_of
from autobit.tensor import Tensor


class _Step(NamedTuple):
    """A recorded call, with copies of its arguments. Its nodes have their turns in `turns`."""

    call: Callable[..., Any]
    arguments: list[Any]
    turns: range
    name: str
    line: Line


class _Recorder(Listener):
    def __init__(self) -> None:
        self.steps: list[_Step] = []
        # The turn of each node that a backward pass went through, and the operands that it served.
        self.served: dict[int, list[bool]] = {}

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        kept = dict(params)
        return self._record(lambda *operands: op(*operands, **kept), operands, run)

    def function(self, function: Any, args: Sequence[Any], run: Run) -> Any:
        def apply(*args: Any) -> Any:
            # A Function may write to its arguments, which a leaf does not allow.
            return function.apply(*(private_copy(x) if isinstance(x, Tensor) else x for x in args))

        return self._record(apply, args, run, _definition(function))

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        self.served[node.turn] = [need is not None for need in needs]
        return run()

    def _record(
        self, call: Callable[..., Any], args: Sequence[Any], run: Run, note: str = ""
    ) -> Any:
        if not requiring_grad(enumerate(args)):
            return run()
        copies = [_copy(x) if isinstance(x, Tensor) else x for x in args]
        first = next_turn()
        with without_listeners():
            result = run()
        results = requiring_grad(enumerate(leaves_of(result))).values()
        if node := next(map(node_of, results), None):
            turns = range(first, next_turn(), -1)
            self.steps.append(_Step(call, copies, turns, node.name() + note, users_line()))
        return result


def _copy(tensor: Tensor) -> Tensor:
    """On memory of its own, in which each element can change alone."""
    array = tensor._array
    if 0 in array.strides or not array.flags.writeable:
        tensor = tensor.detach().clone().requires_grad_(tensor.requires_grad)
    return recoded(tensor, lambda stored: stored.copy("K"), tensor._bits).requires_grad_(
        tensor.requires_grad
    )


def _definition(function: Any) -> str:
    code = getattr(inspect.unwrap(function.backward), "__code__", None)
    return f" (defined at {Line(code.co_filename, code.co_firstlineno)})" if code else ""


def _steps_behind(at: Linearization, report: GradcheckReport, in_full: bool) -> Iterator[_Step]:
    """The steps between the report's input and output, or `in_full` all that lead to an output."""
    recorder = _Recorder()
    inputs = at.arguments if in_full or report.input is None else [report.input]
    with listening(recorder):
        heard = Linearization(at.function, {key: at.arguments[key] for key in inputs})
    steps = list(recorder.steps)
    outputs = None if in_full or report.output is None else [report.output]
    with listening(recorder), contextlib.suppress(Exception):
        heard.backward(np.ones(heard.outputs.size), outputs)
    for step in steps:
        # The first node of a call is its own; any others put a written argument on the tape.
        served = next((recorder.served[n] for n in step.turns if n in recorder.served), None)
        if served is not None:
            for argument, is_served in zip(step.arguments, served):
                if isinstance(argument, Tensor) and not is_served:
                    argument.requires_grad_(False)
            yield step


def blame(
    report: GradcheckReport,
    at: Linearization,
    check: Callable[[Linearization], Finding],
    in_full: bool,
) -> None:
    """Add to a report the first node that fails `check`, and the cause as it shows in that node."""
    for step in _steps_behind(at, report, in_full):
        own = None
        with contextlib.suppress(Exception):
            own = check(Linearization.of(step.call, step.arguments))
        # A node may sit on a kink or a pole that the whole function masks.
        if own is None or _is_singular(own) > _is_singular(report):
            continue
        report.node, report.line = step.name.split()[0], str(step.line)
        report.details += (f"First wrong node: {step.name}, called at {step.line}",)
        if own.cause or not report.cause:
            report.cause, report.explanation, report.factor = own.cause, own.explanation, own.factor
        return


def _is_singular(report: GradcheckReport) -> bool:
    if report.cause == KINK.name or report.worst is None:
        return report.cause == KINK.name
    return not np.isfinite([report.analytic[report.worst], report.numeric[report.worst]]).all()
