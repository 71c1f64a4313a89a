"""The `Tensor` class: the fields of `TensorBase`, and the methods of every family of ops."""

from __future__ import annotations

from autobit.ops.copies import conversion, joining, rearranging, view_copies, writes
from autobit.ops.creation import filled, from_data
from autobit.ops.indexing import index_sets, scatter, scatter_reductions, subscripts
from autobit.ops.layers import softmax
from autobit.ops.ordering import histograms, quantiles, searching, sorting
from autobit.ops.pointwise import (
    activations,
    arithmetic,
    bessel,
    comparison,
    elementary,
    floats,
    gamma,
    logic,
    powers,
    rounding,
    selection,
    trigonometry,
)
from autobit.ops.products import matmul, matrix_methods
from autobit.ops.random import from_tensors
from autobit.ops.reductions import calculus, extrema, norms, scans, statistics, sums
from autobit.ops.signal import short_time
from autobit.ops.views import bit_views, dimensions, reshaping, resizing, splitting, strided
from autobit.tensor import (
    constructors,
    dlpack,
    history,
    metadata,
    numpy_functions,
    pickling,
    printing,
    values,
)


class Tensor(
    activations.Methods,
    arithmetic.Methods,
    bessel.Methods,
    bit_views.Methods,
    calculus.Methods,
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
    gamma.Methods,
    histograms.Methods,
    history.Methods,
    index_sets.Methods,
    joining.Methods,
    logic.Methods,
    matmul.Methods,
    matrix_methods.Methods,
    metadata.Methods,
    norms.Methods,
    numpy_functions.Methods,
    pickling.Methods,
    powers.Methods,
    printing.Methods,
    quantiles.Methods,
    rearranging.Methods,
    reshaping.Methods,
    resizing.Methods,
    rounding.Methods,
    scans.Methods,
    scatter.Methods,
    scatter_reductions.Methods,
    searching.Methods,
    selection.Methods,
    short_time.Methods,
    softmax.Methods,
    sorting.Methods,
    splitting.Methods,
    statistics.Methods,
    strided.Methods,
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
