"""No op escapes the generated checks."""

import pytest

import autobit
from autobit.testing.coverage import undescribed_functions, unreached_primitives
from autobit.testing.registry import opinfos

# Functions that compute no tensor from values. They have tests of their own.
NOT_OPS = {
    "sparse tensors": """
        ccol_indices coalesce col_indices crow_indices dense_dim dsmm indices is_coalesced
        native_norm
        row_indices sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor
        sparse_dim sparse_mask spmm to_sparse to_sparse_coo to_sparse_csc to_sparse_csr values""",
    "questions about devices": """
        get_autocast_cpu_dtype get_autocast_gpu_dtype get_device_module is_autocast_cpu_enabled""",
    "placement": "dim_order get_device is_nonzero is_pinned is_same_size is_set_to is_shared",
    "storages": "from_file is_storage module_load share_memory_ storage",
    "resizing": "resize_ resize_as_",
    "Python callbacks": "apply_ cond map2_ map_ while_loop",
    "Python numbers and names": """
        sym_constrain_range sym_constrain_range_for_size sym_float sym_int sym_ite sym_max sym_min
        sym_not sym_sqrt sym_sum typename""",
    "other spellings, which only reorder or rename arguments": """
        alpha_dropout alpha_dropout_ batch_norm binary_cross_entropy_with_logits convolution
        cosine_embedding_loss ctc_loss dropout dropout_ embedding embedding_renorm_
        feature_alpha_dropout feature_alpha_dropout_ feature_dropout feature_dropout_ grid_sampler
        grid_sampler_2d grid_sampler_3d group_norm gru gru_cell hinge_embedding_loss instance_norm
        kl_div layer_norm lstm lstm_cell margin_ranking_loss native_dropout poisson_nll_loss range
        resize resize_as rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell triplet_margin_loss""",
    "unique only up to a phase": "lobpcg",
    "metadata": """
        broadcast_shapes can_cast data_ptr dim element_size is_complex is_conj is_contiguous
        is_floating_point is_inference is_neg is_signed is_tensor ndimension nelement numel
        promote_types result_type size storage_offset stride untyped_storage""",
    "wrappers": "compile vmap",
    "settings": """
        get_default_dtype get_num_threads get_rng_state initial_seed is_grad_enabled
        is_inference_mode_enabled manual_seed seed set_default_dtype set_num_threads
        set_printoptions set_rng_state""",
    "files and compatibility": """
        are_deterministic_algorithms_enabled get_default_device get_float32_matmul_precision
        get_autocast_dtype get_deterministic_debug_mode set_deterministic_debug_mode
        get_num_interop_threads install_as_torch is_anomaly_enabled is_autocast_enabled
        is_deterministic_algorithms_warn_only_enabled load save set_default_device
        set_default_tensor_type set_float32_matmul_precision set_flush_denormal
        set_num_interop_threads use_deterministic_algorithms""",
    "the tape": """
        backward register_hook register_post_accumulate_grad_hook requires_grad_ retain_grad
        set_""",
    "foreign memory": """
        as_subclass cuda from_dlpack from_numpy frombuffer item numpy to_dlpack to_numpy tolist""",
}
# No function runs these outside `vmap`, whose checks run them for every OpInfo.
PARTS_OF_VMAP = {"vmap_enter", "vmap_leave", "vmap_window"}
# `tests/targets/cuda` has its checks.
NEEDING_A_GPU = {"transfer"}


@pytest.mark.slow
def test_every_primitive_is_reached_by_an_opinfo():
    missing = " ".join(sorted(unreached_primitives(opinfos(), PARTS_OF_VMAP | NEEDING_A_GPU)))
    assert not missing, f"no sample runs {missing}"


@pytest.mark.parametrize(
    ("namespace", "prefix"),
    [
        (autobit, ""),
        (autobit.Tensor, ""),
        (autobit.fft, "fft."),
        (autobit.linalg, "linalg."),
        (autobit.special, "special."),
        (autobit.signal.windows, "signal.windows."),
        (autobit.nn.functional, "nn.functional."),
    ],
    ids=["autobit", "Tensor", "fft", "linalg", "special", "windows", "nn.functional"],
)
def test_every_public_function_has_an_opinfo(namespace, prefix):
    exempt = set(" ".join(NOT_OPS.values()).split())
    missing = " ".join(sorted(undescribed_functions(opinfos(), namespace, prefix) - exempt))
    assert not missing, f"no OpInfo names {missing}"
