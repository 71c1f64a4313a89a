"""The one mechanism behind every pointwise op.

An op is a NumPy formula, a `Typing`, and a rule for each operand. The formula runs on small arrays
as it stands, and is traced into a vector loop for large ones; so it may branch on `x.dtype`, but
on values only through `np.where` and `unless`.

A rule whose first parameter is `grad` is the whole backward formula. Any other rule is a partial
derivative `d`, and the gradient is `grad * d.conj()`. See Note [Rules ask by name].
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Unpack, cast

import numpy as np

from autobit.bits import BitPolicy
from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of, layouts_of, wrap
from autobit.core.deferring import wake
from autobit.core.gates import meets_override
from autobit.core.layout import (
    Layout,
    Shape,
    broadcast_strides,
    memory_order,
)
from autobit.core.modes import current, intercepted
from autobit.core.promotion import common_dtype, meet_in_uint64
from autobit.core.quiet import quiet
from autobit.core.shapes import broadcast
from autobit.dispatch import Op, Operands, Params, Traits, call_in_modes
from autobit.fallbacks import devices
from autobit.ops.copies.writes import Out, compute
from autobit.ops.pointwise.double_precision import DOUBLE_OF, InDouble, doubled
from autobit.tape.rules import Rule, parameters_of
from autobit.targets.numpy.plans import PLANS, remember
from autobit.targets.numpy.pointwise import Formula, PointwisePlan

if TYPE_CHECKING:
    from autobit.tensor import Tensor

PointwiseRule = Callable[..., Any] | InDouble

_NO_PARAMS: Params = {}
_KIND_NAMES = {"b": "bool", "i": "integer", "f": "floating-point", "c": "complex"}


class Typing(NamedTuple):
    """How an op's dtypes follow from its operands'.

    `accepts` lists the kinds (b, i, f, c) that the operands may meet in. With `to_float`, bools and
    integers go on to the default dtype. The first `masks` operands are bools and take no part.
    The kinds in `doubles` enter the formula in double precision, for the sake of its range.
    """

    accepts: str = "bifc"
    to_float: bool = False
    result: Literal["same", "bool", "real", "complex"] = "same"
    masks: int = 0
    remedy: str = "convert it with .to(dtype)"
    doubles: str = ""

    def apply(self, op: str, operands: Operands) -> tuple[list[np.dtype[Any]], dtypes.dtype]:
        """The dtype in which each operand enters the formula, and the dtype of the result.

        A layout may stand for a tensor.
        """
        values = layouts_of(operands[self.masks :])
        common = common_dtype(op, values)
        if "bifc"[common._category] not in self.accepts:
            kinds = " or ".join(_KIND_NAMES[kind] for kind in self.accepts)
            raise RuntimeError(f"{op}: got {common}, but it takes {kinds} tensors; {self.remedy}")
        if self.to_float and not dtypes.is_inexact(common):
            common = dtypes.get_default_dtype()
        working = common
        if "bifc"[common._category] in self.doubles:
            working = DOUBLE_OF.get(common, common)
        elif common._is_narrow and self.result != "bool":
            working = common._compute
        elif common._category == dtypes.INTEGER and meet_in_uint64(op, values):
            working = dtypes.uint64
        elif common._category == dtypes.INTEGER and any(
            type(x) is not Layout or (not x.ndim and x.dtype != common._numpy) for x in values
        ):
            # A number may lie outside a narrow dtype, as in `uint8_tensor > -3`.
            working = dtypes.int64
        result = {
            "same": common,
            "bool": dtypes.bool,
            "real": common.to_real(),
            "complex": common.to_complex(),
        }[self.result]
        return [np.dtype(bool)] * self.masks + [working._numpy] * len(values), result


ANY = Typing()
NUMERIC = Typing("ifc")
ORDERED = Typing("bif", remedy="complex numbers have no order, so take .abs() or .real")
FLOATING = Typing(to_float=True)
# NumPy's complex quotients and powers overflow in their parts before the result does.
WIDE_COMPLEX = Typing(to_float=True, doubles="c")
REAL_FLOATING = Typing("bif", to_float=True, remedy="take .abs() or .real")


def conjugate(value: Any) -> Any:
    """The conjugate of an operand, which may be a tensor or a number."""
    return value.conj() if isinstance(value, TensorBase) else value.conjugate()  # type: ignore[attr-defined]


def _is_partial(rule: PointwiseRule) -> bool:
    return parameters_of(rule.rule if isinstance(rule, InDouble) else rule)[:1] != ("grad",)


def _widened(x: Any) -> Any:
    return x.to(x._dtype._compute) if hasattr(x, "_dtype") else x


def _as_rule(rule: PointwiseRule | None) -> Rule | None:
    if rule is None:
        return None
    if isinstance(rule, InDouble):
        plain = cast(Rule, _as_rule(rule.rule))
        return Rule(lambda *values: plain.function(*map(doubled, values)), plain.asks)
    if not _is_partial(rule):
        return Rule.of(rule)

    def times_partial(grad: Tensor, *values: Any) -> Tensor:
        # A slope soon leaves the range of float16, even where its product with `grad` does not.
        factor = rule(*map(_widened, values)) if grad._dtype._is_narrow else rule(*values)
        if not isinstance(factor, TensorBase):
            return MUL.pair(grad, factor.conjugate())
        return (_MUL_CONJ if factor._dtype.is_complex else MUL).pair(grad, factor)

    return Rule(times_partial, parameters_of(rule))


def _described(operands: Operands, key: list[Any]) -> tuple[tuple[Any, ...], list[Any]]:
    """All that a plan depends on, and the arrays and numbers that it runs on."""
    values = []
    for x in operands:
        if isinstance(x, TensorBase):
            key.append(x._layout)
            values.append(x._array)
        else:
            key.append(type(x))
            values.append(x)
    return tuple(key), values


class Pointwise(Op):
    """A pointwise op. Any operand may be a Python number.

    The operands of a bare ufunc are named `x` and `y`. Without rules, the result has no gradient.
    """

    elementwise, can_fail, lowering = True, False, "elementwise.pointwise"
    repeats = 1  # how often it may be counted on to run, which decides what repays compiling

    def __init__(
        self,
        name: str,
        formula: Formula,
        typing: Typing,
        *rules: PointwiseRule | None,
        **traits: Unpack[Traits],
    ) -> None:
        names = ("x", "y")[: formula.nin] if isinstance(formula, np.ufunc) else None
        backward = [_as_rule(rule) for rule in rules]
        super().__init__(name, formula, backward, bits=BitPolicy.NATIVE, operands=names, **traits)
        self.typing = typing
        self.holomorphic = [rule is not None and _is_partial(rule) for rule in rules]

    def __call__(self, *operands: Any) -> Tensor:
        if intercepted:
            return call_in_modes(self, operands, {})
        result = self.execute(operands, _NO_PARAMS)
        if self.derivative is not None and current.recording:
            self.derivative.record(operands, _NO_PARAMS, result)
        return result

    def single(self, x: Tensor) -> Tensor:
        """`self(x)` for a tensor, with no loop in it."""
        if intercepted:
            return call_in_modes(self, (x,), {})
        key = self, dtypes._default, x._layout
        if (plan := PLANS.get(key)) is None:
            return self(x)
        result = wrap(quiet().run(plan.fresh, x._array), 0, None, plan.output)
        if current.recording and self.derivative is not None:
            self.derivative.record((x,), _NO_PARAMS, result)
        return result

    def pair(self, x: Any, y: Any) -> Tensor:
        """`self(x, y)`, where `x` is a tensor: the commonest call of all, with no loop in it."""
        if intercepted:
            return call_in_modes(self, (x, y), {})
        on_tape = x._trace or x._node or x._base is not None
        kind: Layout | type
        if isinstance(y, TensorBase):
            kind, value = y._layout, y._array
            on_tape = on_tape or y._trace or y._node or y._base is not None
        else:
            kind, value = type(y), y
        key = self, dtypes._default, x._layout, kind
        if (plan := PLANS.get(key)) is None:
            return self(x, y)
        result = wrap(quiet().run(plan.fresh, x._array, value), 0, None, plan.output)
        if on_tape and self.derivative is not None and current.recording:
            self.derivative.record((x, y), _NO_PARAMS, result)
        return result

    def execute(self, operands: Operands, params: Params) -> Tensor:
        key, values = _described(operands, [self, dtypes._default])
        if (plan := PLANS.get(key)) is None:
            if devices.is_off_the_cpu(operands):
                return devices.results(self, operands, params)
            plan = remember(key, self._plan(operands, None))
        return wrap(quiet().run(plan.fresh, *values), 0, None, plan.output)

    def can_write(self, target: Tensor, operands: Operands) -> bool:
        return self.result_of(operands) == (target._dtype, target._layout.shape)

    def execute_into(self, target: Tensor, operands: Operands, params: Params) -> None:
        key, values = _described(operands, [self, dtypes._default, None, target._layout])
        if (plan := PLANS.get(key)) is None:
            if devices.is_off_the_cpu((target, *operands)):
                return devices.write(self, target, operands, params)
            plan = remember(key, self._plan(operands, target))
        quiet().run(plan.into, *[*values, target._array])

    def write_as_before(self, target: Tensor, operands: Operands) -> bool:
        head = [self, dtypes._default, None, target._layout]
        key, values = _described(operands, head)
        if (plan := PLANS.get(key)) is None or not target._array.flags.writeable:
            return False
        values.append(target._array)
        if not (plan.bare_loop and plan.bare_loop.run(tuple(values))):
            quiet().run(plan.into, *values)
        target._storage.version += 1
        return True

    def result_of(self, operands: Operands) -> tuple[dtypes.dtype, Shape]:
        key, _ = _described(operands, [self, None, dtypes._default])
        if (found := PLANS.get(key)) is None:
            layout = self.shape(*layouts_of(operands))
            found = remember(key, (dtypes.FROM_NUMPY[layout.dtype], layout.shape))
        return found

    def shape(self, *operands: Any) -> Layout:
        dtype = self.typing.apply(self.name, operands)[1]
        layouts = [x for x in operands if type(x) is Layout]
        shape = broadcast(self.name, [x.shape for x in layouts])
        order = memory_order(shape, [broadcast_strides(x, shape) for x in layouts])
        return Layout.dense(dtype._numpy, shape, order)

    def _plan(self, operands: Operands, target: Tensor | None) -> PointwisePlan:
        given = layouts_of(operands)
        working, _ = self.typing.apply(self.name, given)
        output = self.shape(*given) if target is None else target._layout
        layouts = [x if type(x) is Layout else None for x in given]
        return PointwisePlan(self.kernel, layouts, working, output, output.order, self.repeats)


MUL: Pointwise = Pointwise("mul", np.multiply, ANY, lambda y: y, lambda x: x)
# `x * y.conj()` without the view, since every complex chain rule ends in it.
_MUL_CONJ: Pointwise = Pointwise(
    "mul_conj",
    lambda x, y: x * np.conjugate(y),
    ANY,
    lambda grad, y: grad * y,
    lambda grad, x: _MUL_CONJ.pair(x, grad),
)


class _Method(Protocol):
    __name__: str

    def __get__(self, instance: Any, owner: Any = None, /) -> Callable[..., Tensor]: ...


class Unary(_Method, Protocol):
    def __call__(self, input: Tensor, *, out: Out = None) -> Tensor: ...


class Binary(_Method, Protocol):
    def __call__(
        self, input: Tensor | Number, other: Tensor | Number, *, out: Out = None
    ) -> Tensor: ...


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "autobit"
    return function


def unary(name: str, doc: str, formula: Formula, typing: Typing, *rule: PointwiseRule) -> Unary:
    """Declare an op of one operand, and return its public function."""
    op = Pointwise(name, formula, typing, *rule)

    def function(input: Tensor, *, out: Out = None) -> Tensor:
        if out is None and isinstance(input, TensorBase):
            return op.single(input)
        if not isinstance(input, TensorBase) and meets_override([input], {}):
            return function(input) if out is None else function(input, out=out)
        layout_of(name, input)
        return compute(op, out, input)

    return cast(Unary, _named(function, name, doc))


def binary(
    name: str, doc: str, formula: Formula, typing: Typing, *rules: PointwiseRule | None
) -> Binary:
    """Declare an op of two operands, and return its public function."""
    op = Pointwise(name, formula, typing, *rules)

    def function(input: Tensor | Number, other: Tensor | Number, *, out: Out = None) -> Tensor:
        try:
            return op(input, other) if out is None else compute(op, out, input, other)
        except Exception:
            if not meets_override([input, other], {}):
                raise
        return function(input, other) if out is None else function(input, other, out=out)

    return cast(Binary, _named(function, name, doc))


_OPERAND_TYPES = (TensorBase, float, int, complex, np.number, np.bool_)


def operator(function: Callable[..., Tensor], *, reflected: bool = False) -> Callable[..., Tensor]:
    """A function of two operands as a Python operator. The other side may be a NumPy array."""
    op = function if isinstance(function, Pointwise) else None
    if op is not None and not reflected:
        function = op.pair

    def method(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, _OPERAND_TYPES):
            if not isinstance(other, np.ndarray):
                return method(self, other) if meets_override([other], {}) else NotImplemented
            # Beside a tensor of its own dtype, a wide unsigned array is not widened.
            is_alike = other.dtype == self._layout.dtype
            other = self._from_array(other, self._dtype if is_alike else None)
        pulse = current.pulse
        if pulse.stream is None:
            pulse.patience -= 1
            if pulse.patience <= 0:
                wake()
        elif op is not None:
            return pulse.stream.call_op(op, (other, self) if reflected else (self, other), {})
        return function(other, self) if reflected else function(self, other)

    return method
