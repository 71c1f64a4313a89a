"""`register_op`, and the object that it returns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, overload

from autobit.bits import BitPolicy
from autobit.core import dtypes as dt, modes
from autobit.core.layout import Array
from autobit.core.shapes import UndeclaredShape
from autobit.dispatch import OPS, Op, ViewOp
from autobit.library import derivatives, fakes, kernels, names
from autobit.library.calls import Call
from autobit.library.kernels import Kernel

Function = Callable[..., Any]
Given = TypeVar("Given")

_POLICIES = {policy.name.lower(): policy for policy in BitPolicy}


class UserOp:
    """An op that `register_op` has made. Call it like its kernel, with tensors for arrays."""

    _kernel_class = Kernel

    def __init__(
        self,
        kernel: Function,
        name: str,
        bits: BitPolicy,
        dtypes: Iterable[dt.dtype] | None,
        differentiable: bool,
        static_shape: bool,
    ) -> None:
        self.__name__ = self.__qualname__ = name
        self.__doc__, self.__module__ = kernel.__doc__, getattr(kernel, "__module__", __name__)
        self._bits, self._differentiable, self._static_shape = bits, differentiable, static_shape
        first = self._kernel_class(name, kernel, bits is BitPolicy.NATIVE)
        self.__signature__ = first.signature
        keys: Iterable[dt.dtype | None] = [None] if dtypes is None else _as_dtypes(name, dtypes)
        self._kernels = dict.fromkeys(keys, first)
        self._rules: derivatives.Rules = {}
        self._fake: Function | None = None
        # A primitive for each way in which tensors have been spread over the parameters.
        self._primitives: dict[tuple[str, ...], Op] = {}
        # `compile` follows `__wrapped__` to guard what the rules read, and to see them replaced.
        self._guarded: dict[str, Any] = {"view": kernel} if bits is BitPolicy.FALL_THROUGH else {}
        self.__wrapped__ = functools.partial(self._call, self._guarded)

    def __repr__(self) -> str:
        return f"<op {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return names.look_up, (self.__name__, self.__module__)

    def __deepcopy__(self, memo: Any) -> UserOp:
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(args, kwargs)

    @property
    def dtypes(self) -> tuple[dt.dtype, ...] | None:
        """Those that it has kernels for, or None if it has one for any."""
        return None if None in self._kernels else tuple(filter(None, self._kernels))

    def register_kernel(self, *dtypes: dt.dtype) -> Callable[[Given], Given]:
        """A decorator for the kernel that runs where the tensors promote to one of `dtypes`.

        It has the parameters of the first kernel, whose defaults hold.
        """
        chosen = _as_dtypes(self.__name__, dtypes)
        if self._bits is BitPolicy.FALL_THROUGH:
            raise ValueError(f"{self.__name__}: a view is the same in every dtype; keep one kernel")

        def register(function: Any) -> Any:
            kernel = self._kernel_class(self.__name__, function, self._bits is BitPolicy.NATIVE)
            ours, theirs = self.__signature__.parameters, kernel.signature.parameters
            # A ufunc takes its arguments by position, whatever they are called.
            if len(ours) != len(theirs) if hasattr(function, "nin") else list(ours) != list(theirs):
                raise TypeError(
                    f"{self.__name__}: the new kernel's signature {kernel.signature} does not "
                    f"match the op's {self.__signature__}; give it the same parameters"
                )
            self._kernels.update(dict.fromkeys(chosen, kernel))
            return function

        return register

    def register_backward(self, backward: Given) -> Given:
        """Set the derivative, as `backward=` of `register_op` does. It may be a decorator."""
        if not self._differentiable:
            raise ValueError(
                f"{self.__name__}: an op with differentiable=False takes no backward; drop one"
            )
        self._rules = derivatives.rules_from(self.__name__, backward, self.__signature__)
        self._guarded["backward"] = backward
        self._primitives.clear()
        return backward

    def register_fake(self, fn: Given, /) -> Given:
        """Set the function that stands for the kernel on the meta device. It may be a decorator.

        It takes the kernel's arguments, with meta tensors for arrays, and returns meta tensors with
        the results' shapes and dtypes, such as `autobit.empty_like(x)`.
        """
        if not callable(fn):
            raise TypeError(f"{self.__name__}: the fake is a {type(fn).__name__}; pass a function")
        self._fake = fn
        self._primitives.clear()
        return fn

    def _call(self, guarded: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = Call(self.__name__, self.__signature__)
        tensors = call.bind(args, kwargs)
        owners = tuple([slot.parameter for slot in call.slots])
        primitive = self._primitives.get(owners)
        if primitive is None:
            primitive = self._primitives[owners] = self._primitive(owners)
        if (
            self._bits is BitPolicy.FALL_THROUGH
            and modes.current.interceptors
            and tensors[0].is_cpu
        ):
            # A replay keeps the captured view, so `compile` must see what the kernel reads.
            self._view(tensors[0]._array, call)
        return primitive(*tensors, call=call)

    def _primitive(self, owners: tuple[str, ...]) -> Op:
        rules, operands = self._rules, list(map(derivatives.operand_name, range(len(owners))))
        each = [derivatives.rule_for_one(rules, owners, n) for n in range(len(owners))]
        unique = f"{self.__name__} at {id(each)}"
        op: Op
        if self._bits is BitPolicy.FALL_THROUGH:
            if len(owners) != 1:
                raise TypeError(
                    f"{self.__name__}: got {len(owners)} tensors, but a view has one source; "
                    "leave out bits='fall_through'"
                )
            adjoint: Any = each[0] if self._differentiable else None
            op = ViewOp(unique, lambda operand0, *, call: self._view(operand0, call), adjoint)
        else:
            joint: Any = None
            if isinstance(rules, derivatives.UsersRule):
                joint = derivatives.rule_for_all(rules, owners)
            op = Op(
                unique,
                self._compute,
                each if self._differentiable and not joint else (),
                takes_narrow_floats=True,
                joint=joint,
                bits=self._bits,
                operands=operands,
                static_shape=self._static_shape,
            )
        # The table is of autobit's own ops, and users' have names of their own.
        del OPS[unique]
        op.name, op.is_users = self.__name__, True
        if self._fake is not None:
            op.shape = functools.partial(
                fakes.window if type(op) is ViewOp else fakes.layouts, self._fake
            )
        if op.derivative is not None:
            op.derivative.op = op.name
        return op

    def _kernel_for(self, dtype: dt.dtype) -> Kernel:
        kernel = self._kernels.get(dtype) or self._kernels.get(None)
        if kernel is None:
            raise NotImplementedError(
                f"{self.__name__}: there is no kernel for {dtype}, only for "
                f"{', '.join(map(str, self._kernels))}; convert the tensors, or add one with "
                "register_kernel"
            )
        return kernel

    def _compute(self, *arrays: Array, call: Call, bits: list[int] | None = None) -> Any:
        dtype = kernels.widest(arrays)
        result = kernels.new_memory(call.op, self._kernel_for(dtype)(call, arrays, bits), dtype)
        is_same = call.note_results(arrays, result if isinstance(result, tuple) else [result])
        if self._static_shape and not is_same:
            now = ", ".join(f"{dtype}{list(shape)}" for shape, dtype in call.results)
            raise UndeclaredShape(
                f"{call.op}: the kernel now returns ({now}), unlike before on tensors of the same "
                "shapes and dtypes, which compile and vmap rely on; register it with "
                "static_shape=False"
            )
        return result

    def _view(self, array: Array, call: Call) -> Array:
        kernel = self._kernel_for(dt.FROM_NUMPY[array.dtype])
        return kernels.view_of(call.op, kernel(call, [array], None), array)


def _as_dtypes(op: str, given: Any) -> list[dt.dtype]:
    chosen = [dt.as_dtype(op, x) for x in (given if isinstance(given, Iterable) else [given])]
    if not chosen:
        raise ValueError(f"{op}: a kernel was given no dtypes; name at least one")
    return chosen


@overload
def register_op(kernel: Function, /, **options: Any) -> UserOp: ...
@overload
def register_op(**options: Any) -> Callable[[Function], UserOp]: ...
def register_op(  # type: ignore[misc]
    kernel: Function | None = None,
    /,
    *,
    name: str | None = None,
    backward: Any = None,
    bits: Literal["fallback", "native", "fall_through"] = "fallback",
    dtypes: Iterable[dt.dtype] | None = None,
    differentiable: bool = True,
    static_shape: bool = True,
    replace: bool = False,
) -> Any:
    """Make an op on tensors from a function on NumPy arrays, or from a Numba kernel or ufunc.

        @register_op(backward=lambda grad, x, k: grad * k * (k * x).cos().conj())
        def wave(x, k=1.0):
            return np.sin(k * x)

    The kernel gets a read-only array for each tensor, and other arguments as they are. It returns
    an array or a number, or a tuple of them, which is copied. The op is right on neg and conj
    views, and runs under `compile` and `vmap`.

    - `name` is the kernel's by default. It must be new, unless `replace` is set.
    - `backward` is a rule in tensor ops. It takes `grad` (a tuple, for several results), and then
      names what it needs: parameters of the kernel, `out` for the result, or `x_shape` for the
      shape of `x`. It returns a gradient, or None, for each parameter up to the last tensor.
      It may also be a list or dict with a rule, or None, for each parameter. Without a rule,
      asking for a gradient is an error.
    - `bits="fallback"` gives the kernel the values that a tensor shows. A `"native"` kernel gets
      the stored values, and in a last parameter `bits` a pair `(neg, conj)` for each tensor.
      A `"fall_through"` kernel returns a view of its one array, and the op a view with the same
      bits.
    - `dtypes` limits the kernel to tensors that promote to one of these.
    - `differentiable=False` keeps the results off the tape.
    - `static_shape=False` says that the results' shapes depend on values. `compile` then runs the
      function eagerly, and `vmap` refuses it.
    """
    if bits not in _POLICIES:
        raise ValueError(f"register_op: bits is {bits!r}; pass one of {list(_POLICIES)}")
    if bits == "fall_through" and not static_shape:
        raise ValueError("register_op: a view cannot depend on values; leave out bits=")

    def register(kernel: Function) -> UserOp:
        if not callable(kernel):
            raise TypeError(
                f"register_op: the kernel is {kernel!r}; pass a function, and a name as name="
            )
        chosen = getattr(kernel, "__name__", "<lambda>") if name is None else name
        if not isinstance(chosen, str) or chosen in ("", "<lambda>"):
            raise ValueError(f"register_op: {chosen!r} cannot name an op; pass a string as name=")
        op = UserOp(kernel, chosen, _POLICIES[bits], dtypes, differentiable, static_shape)
        if backward is not None:
            op.register_backward(backward)
        names.enter(chosen, op, kernel, replace)
        return op

    return register if kernel is None else register(kernel)
