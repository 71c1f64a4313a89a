"""Whole Jacobians: `vjp` or `jvp`, mapped over a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autobit.core import trees
from autobit.func.derivatives import (
    Argnums,
    Function,
    Recording,
    jvp,
    of_arguments,
    split_aux,
    tensors_in,
)
from autobit.ops.copies.joining import stack
from autobit.tensor import Tensor
from autobit.transforms.basis import unit_vectors, unstacked
from autobit.transforms.vmap import vmap

_Blocks = Sequence[Sequence[Tensor]]  # by output, and then by input


def _check_real(op: str, tensors: Sequence[Tensor]) -> None:
    for x in tensors:
        if x.is_complex():
            raise RuntimeError(
                f"{op}: expected real inputs and outputs, but one is {x.dtype}; a complex function "
                "has two Jacobians, which autobit.func.wirtinger returns"
            )


def _nested(blocks: _Blocks, output: Any, primals: Any) -> Any:
    return trees.refilled(output, [trees.refilled(primals, row) for row in blocks])


def _by_rows(call: Recording, basis: Sequence[Tensor], chunk_size: int | None) -> _Blocks:
    output = call.output

    def row(*seeds: Tensor) -> list[Tensor]:
        return trees.leaves_of(call.pull_back(trees.refilled(output, seeds)))

    if chunk_size == 1 and len(basis[0]):
        # With no `vmap`, so that a backward that cannot be batched works too.
        by_input = [stack(rows) for rows in zip(*map(row, *basis))]
    else:
        by_input = vmap(row, chunk_size=chunk_size)(*basis)
    return list(zip(*[unstacked(rows, 0, call.outputs) for rows in by_input]))


def _transform(
    op: str, func: Function, argnums: Argnums, derive: Callable[[Function, Any], Any]
) -> Function:
    @functools.wraps(func, updated=())
    def derivative(*args: Any, **kwargs: Any) -> Any:
        return derive(*of_arguments(op, func, argnums, args, kwargs))

    return derivative


def jacrev(
    func: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
    _preallocate_and_copy: bool = False,  # how PyTorch joins the chunks, to the same result
) -> Function:
    """The Jacobian of a real function, in reverse mode: quicker where the outputs are fewer.

    Each block has the shape `output.shape + input.shape`. They are nested like the outputs, and
    inside that like the inputs. `chunk_size` bounds the rows that are computed at once.
    """

    def derive(of_picked: Function, primals: Any) -> Any:
        call = Recording("jacrev", of_picked, primals, has_aux)
        _check_real("jacrev", [*trees.leaves_of(primals), *call.outputs])
        blocks = _by_rows(call, unit_vectors(call.outputs), chunk_size)
        jacobian = _nested(blocks, call.output, primals)
        return (jacobian, call.aux) if has_aux else jacobian

    return _transform("jacrev", func, argnums, derive)


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """`jacrev` in forward mode: quicker where the inputs are fewer. See `vmap` for `randomness`."""

    def derive(of_picked: Function, primals: Any) -> Any:
        inputs = tensors_in("jacfwd", "inputs", primals)
        _check_real("jacfwd", inputs)

        def with_aux(picked: Any) -> tuple[Any, Any]:
            return split_aux("jacfwd", of_picked(picked), has_aux)

        def column(*tangents: Tensor) -> tuple[Any, list[Tensor]]:
            along = trees.refilled(primals, tangents)
            _, pushed, aux = jvp(with_aux, (primals,), (along,), has_aux=True)
            auxes.append(aux)
            return pushed, [x for x in trees.leaves_of(aux) if isinstance(x, Tensor)]

        auxes: list[Any] = []
        columns, repeated = vmap(column, 0, (-1, 0), randomness)(*unit_vectors(inputs))
        _check_real("jacfwd", trees.leaves_of(columns))
        blocks = [unstacked(x, x.ndim - 1, inputs) for x in trees.leaves_of(columns)]
        jacobian, rest = _nested(blocks, columns, primals), iter(repeated)
        aux = trees.mapped(lambda x: next(rest)[0] if isinstance(x, Tensor) else x, auxes[0])
        return (jacobian, aux) if has_aux else jacobian

    return _transform("jacfwd", func, argnums, derive)


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of a real function: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(func, argnums), argnums)


def wirtinger(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """Both Jacobians of a complex function, each laid out as by `jacrev`: by `z`, and by `conj(z)`.

    A step `dz` changes the output by `by_z @ dz + by_conj @ conj(dz)`, so the second is zero for a
    holomorphic function. A real input has half of its derivative in each. With `has_aux`, the new
    function returns `((by_z, by_conj), aux)`.
    """

    def derive(of_picked: Function, primals: Any) -> Any:
        call = Recording("wirtinger", of_picked, primals, has_aux)
        basis = unit_vectors(call.outputs)
        turned = [x * (1j if x.is_complex() else 0) for x in basis]
        # The gradients of the real and of the imaginary part of each element.
        rows = list(zip(_by_rows(call, basis, chunk_size), _by_rows(call, turned, chunk_size)))
        by_z = [[(re.conj() + 1j * im.conj()) / 2 for re, im in zip(*row)] for row in rows]
        by_conj = [[(re + 1j * im) / 2 for re, im in zip(*row)] for row in rows]
        both = _nested(by_z, call.output, primals), _nested(by_conj, call.output, primals)
        return (both, call.aux) if has_aux else both

    return _transform("wirtinger", func, argnums, derive)
