"""Families that few programs use. Each loads on first need, which keeps `import autobit` quick."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from autobit.core.loading import load_module

# The `__all__` of each, and the names in its `Methods`.
_FUNCTIONS = {
    "linalg.returned": "return_types",
    "linalg.toplevel": """
        addbmm addr cdist chain_matmul cholesky cholesky_inverse cholesky_solve corrcoef cov cross
        det dist einsum frobenius_norm geqrf inner inverse kron lobpcg logdet lu lu_solve lu_unpack
        matrix_exp matrix_power nuclear_norm orgqr ormqr pca_lowrank pinverse qr slogdet svd
        svd_lowrank tensordot triangular_solve vander
    """,
    "nn.functional": "bilinear celu_ max_pool1d_with_indices rrelu rrelu_ selu_ threshold_",
    "nn.functional.grouped": "_grouped_mm",
    "nn.functional.recurrent": """
        gru gru_cell lstm lstm_cell rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell
    """,
    "nn.functional.toplevel": """
        adaptive_max_pool1d affine_grid_generator alpha_dropout alpha_dropout_ batch_norm conv_tbc
        convolution dropout dropout_ embedding embedding_renorm_ feature_alpha_dropout
        feature_alpha_dropout_ feature_dropout feature_dropout_ grid_sampler grid_sampler_2d
        grid_sampler_3d group_norm instance_norm layer_norm native_batch_norm native_channel_shuffle
        native_dropout native_group_norm native_layer_norm
    """,
    "nn.functional.toplevel_losses": """
        binary_cross_entropy_with_logits cosine_embedding_loss ctc_loss hinge_embedding_loss kl_div
        margin_ranking_loss poisson_nll_loss triplet_margin_loss
    """,
    "ops.control": """
        _assert _assert_async _check _check_index _check_is_size _check_not_implemented
        _check_tensor_all _check_tensor_all_with _check_type _check_value _check_with cond
        sym_constrain_range sym_constrain_range_for_size sym_float sym_int sym_ite sym_max sym_min
        sym_not sym_sqrt sym_sum while_loop
    """,
    "ops.indexing.index_sets": """
        cartesian_prod combinations nonzero_static tril_indices triu_indices unravel_index
    """,
    "ops.indexing.scatter_reductions": "index_reduce scatter_reduce",
    "ops.ordering.histograms": "bincount histc histogram histogramdd",
    "ops.ordering.quantiles": "kthvalue median mode nanmedian nanquantile quantile",
    "ops.ordering.searching": "bucketize isin searchsorted unique unique_consecutive",
    "ops.pointwise.bessel": "i0 i0_",
    "ops.pointwise.gamma": "digamma igamma igammac lgamma mvlgamma polygamma",
    "ops.reductions.calculus": "cumulative_trapezoid diff gradient trapezoid trapz",
    "ops.reductions.hashing": "hash_tensor",
    "ops.reductions.segments": """
        _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo _segment_reduce
        segment_reduce
    """,
    "ops.signal.short_time": "istft stft",
    "ops.signal.window_functions": """
        bartlett_window blackman_window hamming_window hann_window kaiser_window
    """,
    "ops.spellings": """
        _dim_arange _is_all_true _is_any_true _log_softmax _shape_as_tensor _softmax
        _softmax_backward_data _weight_norm addmv_ as_strided_ detach_ legacy_contiguous_format
        norm_except_dim range typename
    """,
}
_METHODS = {
    "linalg.toplevel": """
        addbmm addbmm_ addr addr_ cholesky cholesky_inverse cholesky_solve corrcoef cov cross det
        dist geqrf inner inverse kron logdet lu lu_solve matrix_exp matrix_power orgqr ormqr
        pinverse qr slogdet svd triangular_solve
    """,
    "nn.functional.toplevel": "hardshrink prelu",
    "ops.indexing.index_sets": "nonzero_static",
    "ops.indexing.scatter_reductions": "index_reduce index_reduce_ scatter_reduce scatter_reduce_",
    "ops.ordering.histograms": "bincount histc histogram",
    "ops.ordering.quantiles": "kthvalue median mode nanmedian nanquantile quantile",
    "ops.ordering.searching": "unique unique_consecutive",
    "ops.pointwise.bessel": "i0 i0_",
    "ops.pointwise.gamma": """
        digamma digamma_ igamma igamma_ igammac igammac_ lgamma lgamma_ mvlgamma mvlgamma_ polygamma
        polygamma_
    """,
    "ops.reductions.calculus": "diff",
    "ops.reductions.hashing": "hash_tensor",
    "ops.signal.short_time": "istft stft",
    "ops.spellings": "_is_all_true _is_any_true map2_ map_ resize resize_as",
}
# The ops that have a `_foreach_` form, and first those that also have one in place.
_ON_LISTS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1
    floor frac lerp lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal round rsqrt
    sigmoid sign sin sinh sqrt sub tan tanh trunc
""".split()  # noqa: SIM905
_ON_LISTS += [f"{name}_" for name in _ON_LISTS]
_ON_LISTS += ["clone", "copy_", "max", "mm", "norm", "powsum", "zero_"]

FAMILY_OF = {name: family for family, names in _FUNCTIONS.items() for name in names.split()}
FAMILY_OF |= {f"_foreach_{name}": "ops.pointwise.lists" for name in _ON_LISTS}


@functools.cache
def _method(family: str, name: str) -> Any:
    return getattr(load_module(f"autobit.{family}").Methods, name)


class _RareMethod:
    def __init__(self, family: str, name: str) -> None:
        self._family, self._name = family, name

    def __get__(self, tensor: Any, owner: Any = None) -> Any:
        return _method(self._family, self._name).__get__(tensor, owner)


if TYPE_CHECKING:
    from autobit.linalg import toplevel
    from autobit.nn.functional import toplevel as layers
    from autobit.ops import spellings
    from autobit.ops.indexing import index_sets, scatter_reductions
    from autobit.ops.ordering import histograms, quantiles, searching
    from autobit.ops.pointwise import bessel, gamma
    from autobit.ops.reductions import calculus, hashing
    from autobit.ops.signal import short_time

    class Methods(
        bessel.Methods,
        calculus.Methods,
        gamma.Methods,
        hashing.Methods,
        histograms.Methods,
        index_sets.Methods,
        layers.Methods,
        quantiles.Methods,
        scatter_reductions.Methods,
        searching.Methods,
        short_time.Methods,
        spellings.Methods,
        toplevel.Methods,
    ): ...

else:
    Methods = type(
        "Methods",
        (),
        {
            name: _RareMethod(family, name)
            for family, names in _METHODS.items()
            for name in names.split()
        },
    )
