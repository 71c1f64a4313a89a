"""What the OpInfos leave out."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from autobit.dispatch import OPS
from autobit.tape.backward import grad
from autobit.testing.checks.backward import Forward, as_function, leaf, variables_of
from autobit.testing.checks.calls import blaming, call, typical_dtypes
from autobit.testing.opinfo import OpInfo, look_up
from autobit.testing.recording import recording
from autobit.testing.samples import Sample


def unreached_primitives(infos: Sequence[OpInfo], exempt: Iterable[str] = ()) -> set[str]:
    """The registered ops that no sample runs, in forward, backward or double backward."""
    reached = set(exempt)
    # Every op's first sample comes before any op's second, so a full table ends the search early.
    for rank in itertools.zip_longest(*map(_cases, infos)):
        for info, sample in filter(None, rank):
            with blaming(sample, f"of {info}"), recording() as record:
                _exercise(info, sample)
            reached.update(op.name for op in record.ops)
        if reached.issuperset(OPS):
            break
    return set(OPS) - reached


def _cases(info: OpInfo) -> Iterator[tuple[OpInfo, Sample]]:
    by_dtype = [info.samples_in(dtype) for dtype in reversed(typical_dtypes(info))]
    for rank in itertools.zip_longest(*by_dtype):
        yield from ((info, sample) for sample in rank if sample)


def _exercise(info: OpInfo, sample: Sample) -> None:
    variables = variables_of(sample)
    if info.differentiable and sample.is_smooth and variables:
        # A rule may take a fused path when its own result need not be differentiable.
        Forward(info, sample).gradients()
        inputs = [leaf(x) for x in variables]
        outputs = as_function(info, sample, variables)(*inputs)
        for _ in "backward", "double backward":
            outputs = [x for x in outputs if x is not None and x.requires_grad]
            seeds = [leaf(x) for x in outputs]
            if outputs:
                inputs += seeds
                outputs = list(grad(outputs, inputs, seeds, create_graph=True, allow_unused=True))
    call(info, sample)


def undescribed_functions(infos: Sequence[OpInfo], namespace: Any, prefix: str = "") -> set[str]:
    """The public functions of a module or class that no OpInfo names, under `prefix`.

    An OpInfo also stands for its aliases and in-place form, and for other names of one function.
    """
    names = {name for info in infos for name in (info.name, *info.aliases)}
    names |= {f"{name}_" for name in names}
    described = {look_up(name) for name in names}
    functions = dict(inspect.getmembers(namespace, inspect.isfunction))
    public = getattr(namespace, "__all__", [name for name in functions if name[0] != "_"])
    return {
        name
        for name in functions.keys() & public
        if prefix + name not in names and functions[name] not in described
    }
