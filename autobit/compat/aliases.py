"""Where the names of the top level that load on first need are."""

# The modules of this package that are also `autobit.NAME`, where PyTorch has them.
SUBMODULES = (
    *("amp", "backends", "cpu", "cuda", "jit", "multiprocessing"),
    *("overrides", "random", "types"),
    *("_custom_ops", "_ops", "_utils", "futures", "hub", "quasirandom", "storage"),
)
# And those that are `autobit.utils.NAME`.
UTILS = "flop_counter", "model_zoo"
# The names that are also `autobit.NAME`, each with the module that has it.
TOP_LEVEL = {
    name: module
    for module, names in {
        "autograd.anomaly": "is_anomaly_enabled",
        "compat.answers": """
            get_autocast_cpu_dtype get_autocast_gpu_dtype get_device_module
            is_autocast_cpu_enabled""",
        "core.absent_dtypes": """
            chalf complex32 float4_e2m1fn_x2 float8_e4m3fn float8_e4m3fnuz float8_e5m2
            float8_e5m2fnuz float8_e8m0fnu qint8 qint32 quint2x4 quint4x2 quint8
            bits1x8 bits2x4 bits4x2 bits8 bits16 int1 int2 int3 int4 int5 int6 int7
            uint1 uint2 uint3 uint4 uint5 uint6 uint7""",
        "compat.amp": "GradScaler autocast get_autocast_dtype is_autocast_enabled",
        "compat.settings": """
            are_deterministic_algorithms_enabled get_float32_matmul_precision
            get_num_interop_threads is_deterministic_algorithms_warn_only_enabled
            get_deterministic_debug_mode set_deterministic_debug_mode
            set_default_tensor_type set_float32_matmul_precision
            set_flush_denormal set_num_interop_threads use_deterministic_algorithms""",
        "compat.torch_name": "install_as_torch",
        "library.namespaces": "ops",
        "tensor.mapped_files": "from_file",
        "tensor.storages": """
            BFloat16Storage BoolStorage ByteStorage CharStorage ComplexDoubleStorage
            ComplexFloatStorage DoubleStorage FloatStorage HalfStorage IntStorage LongStorage
            ShortStorage Storage TypedStorage UntypedStorage is_storage""",
    }.items()
    for name in names.split()
}
