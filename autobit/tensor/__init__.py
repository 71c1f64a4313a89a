"""The `Tensor` class: the fields of `TensorBase`, and the methods of every family of ops."""

from __future__ import annotations

from autobit.ops.copies import conversion, joining, rearranging, view_copies, writes
from autobit.ops.creation import filled, from_data
from autobit.ops.indexing import scatter, subscripts
from autobit.ops.layers import softmax
from autobit.ops.ordering import sorting
from autobit.ops.pointwise import (
    activations,
    arithmetic,
    comparison,
    elementary,
    floats,
    logic,
    powers,
    rounding,
    selection,
    trigonometry,
)
from autobit.ops.products import matmul
from autobit.ops.random import from_tensors
from autobit.ops.reductions import extrema, norms, scans, statistics, sums
from autobit.ops.views import bit_views, dimensions, reshaping, resizing, splitting, strided
from autobit.tensor import (
    constructors,
    dlpack,
    history,
    metadata,
    numpy_functions,
    pickling,
    printing,
    rare_ops,
    sparse_methods,
    subclasses,
    values,
)


class Tensor(
    activations.Methods,
    arithmetic.Methods,
    bit_views.Methods,
    comparison.Methods,
    constructors.Methods,
    conversion.Methods,
    dimensions.Methods,
    dlpack.Methods,
    elementary.Methods,
    extrema.Methods,
    filled.Methods,
    floats.Methods,
    from_data.Methods,
    from_tensors.Methods,
    history.Methods,
    joining.Methods,
    logic.Methods,
    matmul.Methods,
    metadata.Methods,
    norms.Methods,
    numpy_functions.Methods,
    pickling.Methods,
    powers.Methods,
    printing.Methods,
    rare_ops.Methods,
    rearranging.Methods,
    reshaping.Methods,
    resizing.Methods,
    rounding.Methods,
    scans.Methods,
    scatter.Methods,
    selection.Methods,
    softmax.Methods,
    sorting.Methods,
    sparse_methods.Methods,
    splitting.Methods,
    statistics.Methods,
    strided.Methods,
    subclasses.Methods,
    subscripts.Methods,
    sums.Methods,
    trigonometry.Methods,
    values.Methods,
    view_copies.Methods,
    writes.Methods,
    result_class=True,
):
    """An n-dimensional array that can require gradients, with lazy neg and conj bits."""

    __module__ = "autobit"
    # `==` compares elements, so a tensor hashes by identity.
    __hash__ = object.__hash__


subclasses.make_overridable(Tensor)
