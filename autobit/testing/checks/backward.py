"""Running an op's backward pass on a sample."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

from autobit.bits import is_conjugated, is_negated
from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.tape.backward import grad
from autobit.tensor import Tensor
from autobit.testing.checks.calls import arrays_in, call, tensors_in, written
from autobit.testing.checks.disguises import column_major, twin
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.samples import Maker, Sample

DOUBLES = (dtypes.float64, dtypes.complex128)
SINGLES = (dtypes.float32, dtypes.complex64)

Disguise = Callable[[Tensor], Tensor]


def double_dtypes(info: OpInfo) -> list[dtypes.dtype]:
    return [dtype for dtype in DOUBLES if dtype in info.dtypes]


def gradient_dtypes(info: OpInfo) -> list[dtypes.dtype]:
    """The widest real and complex dtypes that the op takes, down to single precision."""
    kinds = ([dtype for dtype in kind if dtype in info.dtypes] for kind in zip(DOUBLES, SINGLES))
    return double_dtypes(info) if info.is_builtin else [taken[0] for taken in kinds if taken]


def variables_of(sample: Sample) -> list[Tensor]:
    """The tensors of a sample that are differentiated."""
    inexact = (x for x in sample.tensors if dtypes.is_inexact(x.dtype))
    return [x for x in inexact if not vars(x).get("is_constant")]


def smooth_samples(info: OpInfo) -> Iterator[Sample]:
    for dtype in gradient_dtypes(info):
        yield from (x for x in info.samples_in(dtype) if x.is_smooth and variables_of(x))


def leaf(tensor: Tensor, bits: int = 0) -> Tensor:
    """A copy that requires grad, in which each element can change alone."""
    overlaps = tensor._layout.overlaps_itself()
    return twin(column_major(tensor) if overlaps else tensor, bits).requires_grad_()


def _viewed(tensor: Tensor, bits: int) -> Tensor:
    tensor = tensor.neg_view() if is_negated(bits) else tensor
    return tensor.conj() if is_conjugated(bits) else tensor


def _writable(tensor: Tensor) -> Tensor:
    """A copy on the tape that may be written: a view with the bits of `tensor`."""
    return _viewed(_viewed(tensor, tensor._bits).clone(), tensor._bits)


def as_function(
    info: OpInfo,
    sample: Sample,
    variables: list[Tensor],
    in_place: Function | None = None,
    *,
    whole: bool = False,
) -> Callable[..., list[Tensor]]:
    """The op as a pure function from `variables` to its inexact results, or the `whole` lot."""

    def function(*values: Tensor) -> list[Tensor]:
        given = sample.replacing(variables, values)
        targets = [given.args[0]] if in_place else written(info, given)
        if targets:
            given = given.replacing(targets, map(_writable, targets))
        result = call(info, given, in_place)
        outputs = written(info, given) if result is None else tensors_in(result)
        return [x for x in outputs if whole or dtypes.is_inexact(x.dtype)]

    return function


class Forward:
    """A forward pass on the tape, over copies of a sample's tensors.

    The copies pass through `disguise` and get the bits of `pattern`. Of the sample's variables,
    `only` that one requires grad, if it is given.
    """

    def __init__(
        self,
        info: OpInfo,
        sample: Sample,
        pattern: Sequence[int] = (),
        *,
        disguise: Disguise = lambda x: x,
        only: Tensor | None = None,
        in_place: Function | None = None,
    ) -> None:
        variables = {id(x) for x in variables_of(sample) if only is None or x is only}
        tensors = sample.tensors
        self.arguments = [
            (leaf if id(x) in variables else twin)(disguise(x), bits)
            for x, bits in zip(tensors, pattern or [0] * len(tensors))
        ]
        self.outputs = as_function(info, sample, tensors, in_place)(*self.arguments)

    def gradients(self, disguise: Disguise = twin) -> list[Array]:
        """The gradient of each variable, for fixed seeds that pass through `disguise`."""
        inputs = [x for x in self.arguments if x.requires_grad]
        outputs = {n: x for n, x in enumerate(self.outputs) if x.requires_grad}
        if not outputs:
            return arrays_in([x.new_zeros(x.shape) for x in inputs])
        seeds = [disguise(seed_like(x, n)) for n, x in outputs.items()]
        return arrays_in(grad(list(outputs.values()), inputs, seeds, materialize_grads=True))


def seed_like(output: Tensor, position: int) -> Tensor:
    """A fixed `grad_out` for the result at this position. It is shared, so pass a copy."""
    return _seed(position, output.shape, output.dtype)


@functools.lru_cache(maxsize=256)
def _seed(position: int, shape: tuple[int, ...], dtype: dtypes.dtype) -> Tensor:
    return Maker(dtype, seed=position + 1)(shape)
