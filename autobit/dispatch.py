"""The op record, the registry, and the path that every call takes.

    public function -> Op.__call__ -> [vmap] -> [interceptors] -> Op.execute -> kernel
                            `-> the tape, and then [tangents]

A public function checks its arguments and calls ops. An op's operands (tensors, numbers, None) are
positional and its parameters are keywords. Memory changes only in `mutate`, and values reach Python
only through `read`, so an interceptor sees all that happens to data, in forward and backward alike.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, Unpack

import numpy as np

from autobit.bits import BitPolicy
from autobit.core.autocast import SWITCHED_OFF
from autobit.core.base import (
    TensorBase,
    is_writable,
    layout_of,
    stored_values,
    wrap,
)
from autobit.core.deferring import READ_BEATS, awake, before_use, streams
from autobit.core.device import CPU, device
from autobit.core.gpu import on_host
from autobit.core.layout import (
    Array,
    Layout,
    elsewhere,
    narrow_in_use,
    refuse_if_too_large,
)
from autobit.core.levels import Batch, Level
from autobit.core.listeners import with_listeners
from autobit.core.modes import autocasting, call_switched, current, intercepted
from autobit.core.quiet import quiet
from autobit.core.storage import is_still_lent, lend, lent
from autobit.fallbacks import devices, math_bits, meta, narrow_floats
from autobit.tape.rules import Derivative, Rule, parameters_of
from autobit.tape.views import link_view
from autobit.targets.numpy.pointwise import resolved

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Operands = Sequence[Any]
Params = dict[str, Any]
Kernel = Callable[..., Any]
Rules = Sequence[Callable[..., Any] | Rule | None]
# From one sample's call to the results of all, along a first dimension; None declines.
BatchRule = Callable[[Batch, "Op", Operands, Params], Any]

OPS: dict[str, Op] = {}
_are_numbers = frozenset([int, float]).issuperset
_NATIVE = BitPolicy.NATIVE  # looking a member up is slow


class Interceptor(Protocol):
    """Stands between the tape and the kernels. It runs with only those below it switched on."""

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        """Stand in for `op.execute`, or for `op.execute_into` if there is a target."""

    def observe(self, tensor: Tensor, reason: str) -> None:
        """Hear that the values of `tensor` are about to leave for Python."""


class Traits(TypedDict, total=False):
    """What an op declares besides its kernel, derivative and bit policy."""

    # The kernel's twin: from the layout of each tensor, and the other arguments, to the layout of
    # the result, or a tuple of them. It does every check of the kernel's that needs no values.
    shape: Callable[..., Any]
    repeatable: bool  # it draws no random numbers
    static_shape: bool  # the shape of its result does not depend on values
    takes_host_indices: bool  # its `*indices` may be on the CPU, wherever the others are
    # Its kernel gets float16 and bfloat16 as they are stored, like one that gets the bits.
    takes_narrow_floats: bool
    can_fail: bool  # some values make its kernel raise, as a bad index does
    elementwise: bool  # each element of the result comes from those at its place
    selects: bool  # its result is some of the elements of its first operand
    # In all its operands together, in the first alone, or in each while the others are fixed.
    linear: Literal["jointly", "first", "each"]
    # For a view that needs certain strides or bits: the same elements, of a tensor that has any.
    of_any_layout: Callable[..., Any]
    # The function that turns a call into statements, by its path in `programs/lowering`.
    lowering: str
    # Its function in `targets/cuda/libraries.py`, for what has no kernel on the GPU or is large.
    library: str

    # Under `vmap` its own rule is asked first, then the next three. Else it runs for each sample.
    batching: BatchRule
    # The parameters that name dimensions or their memory `order`. It treats all others alike.
    dim_params: tuple[str, ...]
    # How many last dimensions it works on, in all operands or in each. The others are a stack.
    core_dims: int | tuple[int, ...]
    samples_first: bool  # the first dimension of each tensor counts independent samples


class Op:
    """A primitive. Its kernel takes arrays and returns new dense memory, or a tuple of such.

    `backward` has a rule for each operand and `joint` is one rule for all; see Note [Rules ask by
    name]. `backward=()` declares a result that has no gradient. A kernel with the NATIVE policy
    gets the stored arrays, and the bits of each as `bits=`.
    """

    is_composite = False
    is_users = False  # its kernel may read and change any state
    shape: Callable[..., Any] | None = None
    repeatable = static_shape = True
    takes_host_indices = takes_narrow_floats = False
    can_fail = True
    elementwise = selects = samples_first = False
    linear: str | None = None
    of_any_layout: Callable[..., Any] | None = None
    lowering: str | None = None
    library: str | None = None
    crosses_devices = False
    dim_params: tuple[str, ...] = ()
    core_dims: int | tuple[int, ...] | None = None
    batching: BatchRule | None = None

    def __init__(
        self,
        name: str,
        kernel: Callable[..., Any],
        backward: Rules | None = None,
        *,
        joint: Callable[..., Any] | None = None,
        bits: BitPolicy = BitPolicy.FALLBACK,
        operands: Sequence[str] | None = None,
        **traits: Unpack[Traits],
    ) -> None:
        if name in OPS:
            raise ValueError(f"an op named {name!r} is already registered; choose another name")
        self.name, self.kernel, self.bits = name, kernel, bits
        if bits is not BitPolicy.FALLBACK:
            self.takes_narrow_floats = True
        vars(self).update(traits)
        self.operands = _operands_of(kernel) if operands is None else tuple(operands)
        if backward is None and joint is None:
            joint = self._no_derivative
        self.derivative = None
        if backward or joint:
            self.derivative = Derivative(name, self.operands, backward or (), joint)
        OPS[name] = self

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    @property
    def _no_derivative(self) -> Callable[..., Any]:
        def refuse(grad: Tensor) -> None:
            raise NotImplementedError(f"{self.name} has no derivative; detach its operands")

        return refuse

    def __call__(self, *operands: Any, **params: Any) -> Tensor:
        if intercepted:
            return call_in_modes(self, operands, params)
        result: Tensor = self.execute(operands, params)
        if current.recording and self.derivative is not None:
            for x in operands:
                if isinstance(x, TensorBase) and (x._trace or x._node or x._base is not None):
                    self.derivative.record(operands, params, result)
                    break
        return result

    def connect(self, operands: Operands, params: Params, result: Any) -> None:
        """Put a result on the tape, if an operand is on it."""
        if current.recording and self.derivative is not None:
            self.derivative.record(operands, params, result)

    def results(self, *operands: Any, **params: Any) -> tuple[Tensor, ...]:
        """Call an op that has several results. Its rules get a list of gradients, some None."""
        return self(*operands, **params)  # type: ignore[return-value]

    def execute(self, operands: Operands, params: Params) -> Any:
        """Compute the result, below the tape."""
        if elsewhere and devices.is_off_the_cpu(operands):
            return devices.results(self, operands, params)
        try:
            if self.bits is _NATIVE:
                arrays, bits = [], []
                for x in operands:
                    arrays.append(x._array)
                    bits.append(x._bits)
                result = quiet().run(self.kernel, *arrays, bits=bits, **params)
            elif narrow_in_use and not self.takes_narrow_floats:
                values = math_bits.plain_values(operands)
                result = quiet().run(narrow_floats.run, self.kernel, values, params)
            else:
                result = quiet().run(self.kernel, *math_bits.plain_values(operands), **params)
        except (MemoryError, ValueError) as error:
            refuse_if_too_large(self.name, error)
            raise
        if type(result) is np.ndarray:
            return wrap(result)
        if type(result) is tuple:
            return tuple([wrap(np.asarray(array)) for array in result])
        return wrap(np.asarray(result))

    def can_write(self, target: Tensor, operands: Operands) -> bool:
        """Whether `execute_into` can put the result straight into `target`."""
        return False

    def execute_into(self, target: Tensor, operands: Operands, params: Params) -> None:
        """Compute the result into `target`, through its bits, below the tape."""
        raise NotImplementedError

    def write_as_before(self, target: Tensor, operands: Operands) -> bool:
        """`execute_into` with no checks, if a write with these very layouts has passed them."""
        return False


def _operands_of(kernel: Callable[..., Any]) -> tuple[str, ...]:
    kernel = inspect.unwrap(kernel)
    code, names = kernel.__code__, parameters_of(kernel)
    if code.co_flags & inspect.CO_VARARGS:
        names += ("*" + code.co_varnames[code.co_argcount + code.co_kwonlyargcount],)
    return names


class Factory(Op):
    """An op that may have no tensor to follow, and is therefore told its `device`.

    That keyword reaches neither the kernel nor the shape rule, and the CPU goes without saying.
    """

    def __call__(self, *operands: Any, device: device = CPU, **params: Any) -> Tensor:
        if device is not CPU:
            params["device"] = device
        elif not intercepted and (self.derivative is None or _are_numbers(map(type, operands))):
            result: Tensor = Op.execute(self, operands, params)
            return result
        return Op.__call__(self, *operands, **params)

    def execute(self, operands: Operands, params: Params) -> Any:
        if "device" not in params:
            return Op.execute(self, operands, params)
        others = {k: v for k, v in params.items() if k != "device"}
        return devices.results(self, operands, others, params["device"])


class SizedByValues(Op):
    """An op whose results' shapes depend on values, so that no call around it can wait whole."""

    static_shape = False

    def execute(self, operands: Operands, params: Params) -> Any:
        current.pulse.is_unusual = True
        return Op.execute(self, operands, params)


class ViewOp(Op):
    """An op whose kernel returns a view of its one operand, or a tuple of them.

    The bits fall through, changed by `rebit` if there is one. The shape rule leaves them out, and
    gives a `Window` for each view.
    """

    linear, selects, can_fail = "first", True, False

    def __init__(
        self,
        name: str,
        kernel: Callable[..., Any],
        adjoint: Callable[..., Any] | None,
        rebit: Callable[[int], int] | None = None,
        **traits: Unpack[Traits],
    ) -> None:
        rules = [adjoint] if adjoint else ()
        super().__init__(name, kernel, rules, bits=BitPolicy.FALL_THROUGH, **traits)
        self.rebit = rebit

    def bits_after(self, bits: int, params: Params) -> int:
        """Those of a view whose source has these."""
        return bits if self.rebit is None else self.rebit(bits)

    def __call__(self, source: Tensor, /, **params: Any) -> Tensor:
        if intercepted:
            return call_in_modes(self, (source,), params)
        operands = (source,)
        result: Tensor = self.execute(operands, params)
        self.connect(operands, params, result)
        return result

    def connect(self, operands: Operands, params: Params, result: Any) -> None:
        if self.derivative is not None:
            source, recording = operands[0], current.recording
            if type(result) is tuple:
                for view in result:
                    link_view(view, source, recording)
            else:
                link_view(result, source, recording)
            if recording and (source._node is not None or source._base is not None):
                self.derivative.record(operands, params, result)

    def execute(self, operands: Operands, params: Params) -> Any:
        (source,) = operands
        bits = self.bits_after(source._bits, params)
        if elsewhere and source._layout.device is not CPU:
            return meta.views(self, source, params, bits)
        if lent and id(root := source._storage.root) in lent and source._array is root:
            is_still_lent(root)  # now, since NumPy would count the view as one more holder
        view = self.kernel(source._array, **params)
        if type(view) is tuple:
            return tuple([wrap(array, bits, source._storage) for array in view])
        return wrap(view, bits, source._storage)


class UpdateOp(Op):
    """An op whose kernel changes its first operand, after checking all that could fail.

    Called, it works on a copy; in place, the fallback hands it the target itself.
    """

    takes_narrow_floats = True  # or a write to one element would convert them all

    @staticmethod
    def shape(target: Layout, *others: Any, **params: Any) -> Layout:
        return Layout.dense(target.dtype, target.shape, target.order)

    def execute(self, operands: Operands, params: Params) -> Any:
        if elsewhere and devices.is_off_the_cpu(operands):
            return devices.results(self, operands, params)
        result = wrap(resolved(operands[0]._array, operands[0]._bits))
        self.execute_into(result, operands, params)
        return result

    def can_write(self, target: Tensor, operands: Operands) -> bool:
        return target is operands[0]

    def execute_into(self, target: Tensor, operands: Operands, params: Params) -> None:
        if elsewhere and devices.is_off_the_cpu(operands):
            if meta.applies(operands):
                devices.results(self, operands, params)
                return None
            return devices.write(self, target, operands, params)
        try:
            quiet().run(math_bits.update, self.kernel, target, operands[1:], params)
        except (MemoryError, ValueError) as error:
            refuse_if_too_large(self.name, error)
            raise


class FusedOp(Op):
    """An op whose kernel is written in other ops, but which is one node with rules of its own.

    The kernel takes tensors, and returns tensors on new memory.
    """

    is_composite = True

    def execute(self, operands: Operands, params: Params) -> Any:
        if autocasting and current.autocast:
            return call_switched(SWITCHED_OFF, self.execute, operands, params)
        recording = current.recording
        try:
            current.recording = False
            result = self.kernel(*operands, **params)
        finally:
            current.recording = recording
        for tensor in result if type(result) is tuple else (result,):
            tensor._base = None
        return result


def mutate(op: Op, target: Tensor, operands: Operands, params: Params) -> None:
    """Write an op's result into `target` and move its version. The tape is the caller's concern."""
    if intercepted:
        with_listeners(
            "write", partial(below_tape, op, operands, params, target), op, target, operands
        )
    else:
        op.execute_into(target, operands, params)
    target._storage.version += 1


def check_writable(op: str, target: Tensor, *, may_overlap: bool = False) -> None:
    layout = layout_of(op, target)
    if not is_writable(target):
        raise RuntimeError(f"{op}: the tensor wraps read-only memory; write to a clone of it")
    if not (layout.is_contiguous or may_overlap or layout.is_dense) and layout.overlaps_itself():
        raise RuntimeError(
            f"{op}: more than one element of the written-to tensor (shape {list(target.shape)}, "
            f"strides {list(target.stride())}) refers to a single memory location; clone it first"
        )


def read(tensor: Tensor, reason: str, *, lends: bool = False) -> Array:
    """The shown values, for Python's eyes: the tensor's own array unless it has a bit.

    A caller that lets that array out of its hands `lends` it.
    """
    lends = lends and not tensor._bits
    if (stream := awake(READ_BEATS)) is not None:
        if (deferred := stream.read(tensor, lends)) is not None:
            deferred = on_host(deferred) if elsewhere else deferred
            return resolved(deferred, tensor._bits) if tensor._bits else deferred
        if len(intercepted) == 1 and not (lends or tensor._bits or elsewhere):
            return tensor._array
    elif lends:
        before_use((), tensor)
    array = stored_values(tensor, reason)
    if lends:
        lend(tensor._storage.root)
    if intercepted:
        if tensor._storage.levels:
            raise RuntimeError(
                f"vmap: {reason} needs the values of one tensor, but this one stands for each "
                "sample of a batch; choose with autobit.where, or return it from the function"
            )
        for interceptor in current.interceptors:
            interceptor.observe(tensor, reason)
        shown = tensor if array is tensor._array else wrap(array, tensor._bits)
        return with_listeners("read", lambda: math_bits.plain_values([shown])[0], tensor)
    return resolved(array, tensor._bits) if tensor._bits else array


def read_unresolved(tensor: Tensor) -> Array:
    """What the memory holds, for a display. Apply the bits to the part you pick, not to all."""
    return read(wrap(tensor._array, 0, tensor._storage), "repr()")


def call_in_modes(op: Op, operands: Operands, params: Params) -> Any:
    """The path of a call while any thread has a mode switched on, or the stream is awake."""
    if (stream := current.pulse.stream) is not None:
        return stream.call_op(op, operands, params)
    if autocasting and current.autocast:
        return call_switched(SWITCHED_OFF, call_in_modes, op, operands, params)
    if current.listeners:
        return with_listeners("op", partial(_call, op, operands, params), op, operands, params)
    if current.observer is not None and not (current.duals or current.saving or current.vmaps):
        return current.observer.unwatched(_call, op, operands, params)
    return _call(op, operands, params)


def _call(op: Op, operands: Operands, params: Params) -> Any:
    for x in operands if op.derivative is not None else ():
        if isinstance(x, TensorBase) and x._dual is not None:
            x._dual.check_thread(op.name)
    if current.duals:
        return current.duals[-1].execute(op, operands, params, None)
    result = below_tape(op, operands, params)
    op.connect(operands, params, result)
    return result


def below_tape(op: Op, operands: Operands, params: Params, target: Tensor | None = None) -> Any:
    """`op.execute`, or `op.execute_into` if there is a target, through vmap and interceptors."""
    levels = current.vmaps
    for x in (*operands, target):
        if isinstance(x, TensorBase):
            levels += x._storage.levels
        elif isinstance(x, Level):
            levels += (x,)
    if levels:
        return max(levels).execute(op, operands, params, target)
    if not current.interceptors:
        if streams and not isinstance(op, ViewOp):
            before_use(operands, target)
            current.pulse.ops_eager += not op.is_composite
        if target is None:
            return op.execute(operands, params)
        return op.execute_into(target, operands, params)
    stack: tuple[Interceptor, ...] = current.interceptors
    return call_switched(
        {"interceptors": stack[:-1]}, stack[-1].execute, op, operands, params, target
    )
