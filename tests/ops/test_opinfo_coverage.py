"""No op escapes the generated checks."""

import pytest

import autobit
from autobit.testing.coverage import undescribed_functions, unreached_primitives
from autobit.testing.registry import opinfos

# Functions that compute no tensor from values. They have tests of their own.
NOT_OPS = {
    "placement": "dim_order get_device is_nonzero is_pinned is_same_size is_set_to is_shared",
    "resizing": "resize_ resize_as_",
    "Python callbacks": "apply_",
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
        get_autocast_dtype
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


@pytest.mark.slow
def test_every_primitive_is_reached_by_an_opinfo():
    missing = " ".join(sorted(unreached_primitives(opinfos(), PARTS_OF_VMAP)))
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
