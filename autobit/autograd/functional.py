"""Jacobians, Hessians and their products with vectors, for a function at a point.

Inputs and outputs are each a tensor or a tuple of them, and results follow that form. Results have
a history only with `create_graph`. A derivative that is zero because an output does not depend on
an input is an error under `strict`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.base import alias
from autobit.core.grad_mode import enable_grad
from autobit.ops.copies.joining import stack
from autobit.ops.creation.filled import zeros_like
from autobit.tape.backward import grad
from autobit.tensor import Tensor
from autobit.transforms.basis import unit_vectors, unstacked
from autobit.transforms.tangents import checked_dual, dual_level
from autobit.transforms.vmap import vmap

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Function = Callable[..., Any]
Tensors = Tensor | tuple[Tensor, ...]


def _unpacked(op: str, what: str, given: Any) -> tuple[Tensor, ...]:
    tensors = given if isinstance(given, tuple) else (given,)
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"{op}: {what} must be tensors, but one is a {type(x).__name__}")
    return tensors


def _packed(values: Sequence[Any], like: object) -> Any:
    return tuple(values) if isinstance(like, tuple) else values[0]


def _without_history(x: Tensor) -> Tensor:
    """An alias, of the class that a subclass gives to its `detach`."""
    if type(x) is Tensor:
        return alias(x)
    twin = x.detach()
    if x._dual is not None:
        twin._dual = x._dual
    return twin


class _Call:
    """A function, called once on inputs that require gradients."""

    def __init__(
        self, op: str, func: Function, inputs: Tensors, create_graph: bool, strict: bool
    ) -> None:
        self.op, self.create_graph, self.strict = op, create_graph, strict
        self.inputs = tuple(
            x.view_as(x)
            if create_graph and x.requires_grad
            else _without_history(x).requires_grad_()
            for x in _unpacked(op, "the inputs", inputs)
        )
        self.returned = func(*self.inputs)
        self.outputs = _unpacked(op, "the outputs", self.returned)

    def vector(self, v: Tensors | None, like: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if v is None:
            if len(like) != 1 or like[0].numel() != 1:
                raise RuntimeError(f"{self.op}: v can be left out only where it has one element")
            return (zeros_like(like[0]) + 1,)
        vector = _unpacked(self.op, "the parts of v", v)
        given, wanted = ([list(x.shape) for x in tensors] for tensors in (vector, like))
        if given != wanted:
            raise RuntimeError(f"{self.op}: v has the shapes {given}; pass {wanted}")
        return vector

    def pull_back(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        vector: Sequence[Tensor],
        create_graph: bool,
    ) -> list[Tensor]:
        live = [(y, seed) for y, seed in zip(outputs, vector) if y.requires_grad]
        grads = [None] * len(inputs)
        if live:
            ends, seeds = zip(*live)
            grads = grad(ends, inputs, seeds, True, create_graph, allow_unused=True)
        if self.strict and (len(live) < len(outputs) or any(g is None for g in grads)):
            raise RuntimeError(
                f"{self.op}: an output is independent of an input; pass strict=False to get zeros"
            )
        return [zeros_like(x) if g is None else g for x, g in zip(inputs, grads)]

    def result(self, tensors: Sequence[Tensor], like: object) -> Any:
        return _packed([x if self.create_graph else _without_history(x) for x in tensors], like)


@enable_grad()
def vjp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The outputs, and `v` times the Jacobian."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    product = call.pull_back(call.outputs, call.inputs, call.vector(v, call.outputs), create_graph)
    return call.result(call.outputs, call.returned), call.result(product, inputs)


@enable_grad()
def jvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The outputs, and the Jacobian times `v`."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    # The backward pass is linear in its seeds, so its own backward pass is the Jacobian.
    seeds = [zeros_like(y).requires_grad_(y.requires_grad) for y in call.outputs]
    pulled = call.pull_back(call.outputs, call.inputs, seeds, True)
    live = [seed for seed in seeds if seed.requires_grad]
    pushed = iter(call.pull_back(pulled, live, call.vector(v, call.inputs), create_graph))
    product = [next(pushed) if seed.requires_grad else seed for seed in seeds]
    return call.result(call.outputs, call.returned), call.result(product, call.returned)


@enable_grad()
def jacobian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivatives of each output by each input, of shape `output.shape + input.shape`.

    It takes one backward pass for each element of the outputs, which `vectorize` runs as one batch.
    With that, `strategy="forward-mode"` takes a forward pass for each element of the inputs.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(
            f'jacobian: strategy is {strategy!r}; pass "reverse-mode" or "forward-mode"'
        )
    if vectorize and strict:
        raise RuntimeError(
            "jacobian: a batch cannot be checked by strict=True; drop it or vectorize"
        )
    if strategy == "forward-mode":
        if not vectorize:
            raise NotImplementedError('jacobian: strategy="forward-mode" needs vectorize=True')
        return _by_columns(func, inputs, create_graph)
    call = _Call("jacobian", func, inputs, create_graph, strict)
    by_output = []
    for y in call.outputs:

        def row(seed: Tensor, y: Tensor = y) -> list[Tensor]:
            return call.pull_back([y], call.inputs, [seed], create_graph)

        if not y.numel():
            stacks = [x.new_zeros(0) for x in call.inputs]
        elif vectorize:
            stacks = vmap(row)(*unit_vectors([y]))
        else:
            seeds = (_unit_vector(y, n) for n in range(y.numel()))
            stacks = [stack(rows) for rows in zip(*map(row, seeds))]
        blocks = [rows.reshape(y.shape + x.shape) for rows, x in zip(stacks, call.inputs)]
        by_output.append(call.result(blocks, inputs))
    return _packed(by_output, call.returned)


def _unit_vector(like: Tensor, position: int) -> Tensor:
    vector = like.new_zeros(like.numel())
    vector[position] = 1
    return vector.view(like.shape)


def _by_columns(func: Function, inputs: Tensors, create_graph: bool) -> Any:
    primals = _unpacked("jacobian", "the inputs", inputs)

    def column(*tangents: Tensor) -> Any:
        with dual_level() as level:
            returned = func(*[checked_dual("jacobian", level, *x) for x in zip(primals, tangents)])
            outputs = _unpacked("jacobian", "the outputs", returned)
            found = zip(outputs, map(level.tangent_of, outputs))
            return _packed([zeros_like(y) if t is None else t for y, t in found], returned)

    columns = vmap(column, out_dims=-1)(*unit_vectors(primals))
    by_output = [
        _packed(unstacked(y if create_graph else y.detach(), y.ndim - 1, primals), inputs)
        for y in _unpacked("jacobian", "the outputs", columns)
    ]
    return _packed(by_output, columns)


class _Gradient:
    """The gradient of a function of one element, as a function. It keeps the last value."""

    value: Tensor

    def __init__(self, op: str, func: Function, inputs: Tensors, strict: bool) -> None:
        self._op, self._func, self._inputs, self._strict = op, func, inputs, strict

    def __call__(self, *inputs: Tensor) -> Any:
        call = _Call(self._op, self._func, inputs, True, self._strict)
        self.value = call.returned
        if not isinstance(self.value, Tensor) or self.value.numel() != 1:
            raise RuntimeError(f"{self._op}: the function must return one tensor of one element")
        seed = call.vector(None, call.outputs)
        return call.result(call.pull_back(call.outputs, call.inputs, seed, True), self._inputs)


def hessian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function of one element: the Jacobian of its gradient."""
    gradient = _Gradient("hessian", func, inputs, strict)
    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def vhp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """The output, which has one element, and `v` times the Hessian."""
    gradient = _Gradient("vhp", func, inputs, strict)
    _, product = vjp(gradient, inputs, v, create_graph, strict)
    return gradient.value if create_graph else gradient.value.detach(), product


def hvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """The output, which has one element, and the Hessian times `v`. `vhp` is quicker."""
    gradient = _Gradient("hvp", func, inputs, strict)
    _, product = jvp(gradient, inputs, v, create_graph, strict)
    return gradient.value if create_graph else gradient.value.detach(), product
