"""The `Tensor` class: the fields of `TensorBase`, and the methods of every family of ops."""

from __future__ import annotations

from autobit.ops import (
    activations,
    arithmetic,
    bit_views,
    comparison,
    conversion,
    elementary,
    extrema,
    factories,
    history,
    indexing,
    interop,
    joining,
    logic,
    matmul,
    metadata,
    printing,
    random,
    rearranging,
    reductions,
    reshaping,
    rounding,
    scans,
    scatter,
    selection,
    softmax,
    sorting,
    splitting,
    statistics,
    views,
    windows,
    writes,
)


class Tensor(
    activations.Methods,
    arithmetic.Methods,
    bit_views.Methods,
    comparison.Methods,
    conversion.Methods,
    elementary.Methods,
    extrema.Methods,
    factories.Methods,
    history.Methods,
    indexing.Methods,
    interop.Methods,
    joining.Methods,
    logic.Methods,
    matmul.Methods,
    metadata.Methods,
    printing.Methods,
    random.Methods,
    rearranging.Methods,
    reductions.Methods,
    reshaping.Methods,
    rounding.Methods,
    scans.Methods,
    scatter.Methods,
    selection.Methods,
    softmax.Methods,
    sorting.Methods,
    splitting.Methods,
    statistics.Methods,
    views.Methods,
    windows.Methods,
    writes.Methods,
    result_class=True,
):
    """An n-dimensional array that can require gradients, with lazy neg and conj bits."""

    __module__ = "autobit"
    # `==` compares elements, so a tensor hashes by identity.
    __hash__ = object.__hash__
