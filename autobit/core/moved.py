"""Where the modules of earlier releases are now. Their pickles name them."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from autobit.core.loading import load_module

# In release 0.1.0, `ops` had no folders. These of its files held public functions or classes.
_OPS = {
    "activations": "ops.pointwise.activations",
    "arithmetic": "ops.pointwise.arithmetic",
    "bessel": "ops.pointwise.bessel",
    "bit_views": "ops.views.bit_views",
    "calculus": "ops.reductions.calculus",
    "classes": "tensor.constructors",
    "comparison": "ops.pointwise.comparison",
    "constructors": "ops.creation.from_data",
    "conversion": "ops.copies.conversion",
    "convolution": "ops.products.convolution",
    "dlpack": "tensor.dlpack",
    "elementary": "ops.pointwise.elementary",
    "extrema": "ops.reductions.extrema",
    "factories": "ops.creation.filled",
    "floats": "ops.pointwise.floats",
    "gamma": "ops.pointwise.gamma",
    "generator": "ops.random.generator",
    "histograms": "ops.ordering.histograms",
    "history": "tensor.history",
    "index_sets": "ops.indexing.index_sets",
    "indexing": "ops.indexing.subscripts",
    "interop": "tensor.values",
    "joining": "ops.copies.joining",
    "logic": "ops.pointwise.logic",
    "matmul": "ops.products.matmul",
    "matrix_methods": "tensor.rare_ops",
    "metadata": "tensor.metadata",
    "normalization": "ops.layers.normalization",
    "norms": "ops.reductions.norms",
    "padding": "ops.copies.padding",
    "pickling": "tensor.pickling",
    "pooling": "ops.layers.pooling",
    "powers": "ops.pointwise.powers",
    "printing": "tensor.printing",
    "quantiles": "ops.ordering.quantiles",
    "random": "ops.random.from_shapes",
    "ranges": "ops.creation.ranges",
    "rearranging": "ops.copies.rearranging",
    "reductions": "ops.reductions.sums",
    "reshaping": "ops.views.reshaping",
    "resizing": "ops.views.resizing",
    "rounding": "ops.pointwise.rounding",
    "sampling": "ops.random.from_tensors",
    "scans": "ops.reductions.scans",
    "scatter": "ops.indexing.scatter",
    "scatter_reductions": "ops.indexing.scatter_reductions",
    "searching": "ops.ordering.searching",
    "selection": "ops.pointwise.selection",
    "short_time": "ops.signal.short_time",
    "softmax": "ops.layers.softmax",
    "sorting": "ops.ordering.sorting",
    "splitting": "ops.views.splitting",
    "statistics": "ops.reductions.statistics",
    "tapers": "ops.signal.window_functions",
    "trigonometry": "ops.pointwise.trigonometry",
    "view_copies": "ops.copies.view_copies",
    "views": "ops.views.dimensions",
    "windows": "ops.views.strided",
    "writes": "ops.copies.writes",
}
MOVED = {f"autobit.ops.{old}": f"autobit.{new}" for old, new in _OPS.items()}


def names_of_the_file(package: str) -> Callable[[str], Any]:
    """The `__getattr__` of a package that has taken the name of a released module."""

    def look_up(name: str) -> Any:
        # `from package import part` asks first, perhaps while that module is being loaded.
        is_part = name.startswith("_") or find_spec(f"{package}.{name}") is not None
        if is_part or not hasattr(module := load_module(MOVED[package]), name):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(module, name)

    return look_up
