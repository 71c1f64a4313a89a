"""The one table of names that libraries import or ask about, and that autobit has no work for.

| Entry | What it is |
|---|---|
| `name` | A function that raises NotImplementedError |
| `Name` | A class to derive from, which raises when called; or, by its ending, an exception |
| `Name*` | The same, with a constant for any member that is asked for |
| `Name+` | The same, and an `nn.Module` |
| `name?`, `name#` | A question about what is never active: the answer is False, or 0 |
| `name!` | A hint or a switch that nothing here could act on. It returns None |
| `name@`, `name^` | A decorator that leaves its function as it is; the second takes arguments |
| `name%` | A block, or a decorator, that changes nothing |
| `name=path` | The real thing: a constant, a built-in, or an attribute of `autobit` |
| `*=path` | Any other name is that module's |

A module that exists gains the names, and any other is made on first need.
"""

_CPU_ONLY = "autobit runs on the CPU only, or on cuda; call this only if that device is available"
_NO_GRAPHS = "it traces no graphs of Python code; run the model itself, or use autobit.compile"
# The first whose key starts a full name is given in that name's error.
REASONS = {
    **dict.fromkeys(["jit.load", "jit.save"], "it has no TorchScript files; save the state_dict()"),
    **dict.fromkeys(["mps.", "mtia.", "xpu.", "Stream", "Event"], _CPU_ONLY),
    "cuda.": "use device='cuda', and compile for graphs; see docs/cuda.md",
    **dict.fromkeys(["_dynamo.", "_inductor.", "export.", "fx.", "jit."], _NO_GRAPHS),
    **dict.fromkeys(["ao.", "nn.quantized.", "quantiz"], "no tensor is quantized; keep to floats"),
    "distributed.": "its ranks form one group, with collectives alone; see docs/distributed.md",
    "_functorch.": "use func.functional_call, func.stack_module_state and vmap, on plain tensors",
    "library.": "define ops with register_op or custom_op, and test them with testing.op_tests",
    "onnx.": "save the state_dict(), and export it from PyTorch",
    "nested.": "pad the tensors to one length, and pass a mask",
    "nn.utils._per_sample_grad.": "map func.grad over the samples with vmap",
    "nn.attention.": "use scaled_dot_product_attention with a mask",
    "utils.cpp_extension.": "define the op with autobit.library, from NumPy or Numba",
    "utils._python_dispatch.": "use overrides.TorchFunctionMode",
    "": "only its name is here, for code that imports it; see docs/from-pytorch.md",
}

_DEVICE = """
    Event Stream StreamContext current_device current_stream default_stream device get_device_name
    get_device_capability get_device_properties get_rng_state mem_get_info set_device set_rng_state
    stream is_available? is_bf16_supported? is_current_stream_capturing? is_initialized?
    device_count# max_memory_allocated# max_memory_reserved# memory_allocated# memory_reserved#
    empty_cache! manual_seed! manual_seed_all! reset_peak_memory_stats! seed! seed_all! synchronize!
    memory_stats=compat.answers:no_statistics
"""
_QUANTIZATION = """
    DeQuantStub+ FakeQuantize+ QConfig QuantStub+ QuantWrapper+ convert fuse_modules
    fuse_modules_qat get_default_qat_qconfig get_default_qconfig prepare prepare_qat
    quantize_dynamic
"""
_FSDP = """
    BackwardPrefetch* CPUOffload CPUOffloadPolicy FSDPModule FullOptimStateDictConfig
    FullStateDictConfig FullyShardedDataParallel+ MixedPrecision MixedPrecisionPolicy OffloadPolicy
    OptimStateDictConfig OptimStateKeyType* ShardedOptimStateDictConfig ShardedStateDictConfig
    ShardingStrategy* StateDictConfig StateDictType* fully_shard register_fsdp_forward_method
"""
_SHARDED = "DTensor DeviceMesh Partial Placement Replicate Shard distribute_tensor"
_GROUPS = """
    Backend* FileStore GradBucket GroupMember* P2POp PrefixStore Store TCPStore all_to_all
    all_to_all_single batch_isend_irecv gather gather_object get_global_rank get_process_group_ranks
    irecv isend monitored_barrier new_group recv reduce_scatter reduce_scatter_tensor scatter
    scatter_object_list send is_torchelastic_launched? is_xccl_available?
"""
_SCRIPT_MARKS = "_copy_to_script_wrapper@ _overload@ _overload_method@ _script_if_tracing@"
_ANNOTATIONS = "*=typing: BroadcastingList1 BroadcastingList2 BroadcastingList3"


def _as_in_aten(names: str) -> str:
    """For those that take or return something else than the public function of their name."""
    return " ".join([f"{name}=ops.aten.{name}" for name in names.split()])


_ATEN_LAYERS = _as_in_aten("""
    adaptive_max_pool2d adaptive_max_pool3d binary_cross_entropy elu elu_ fractional_max_pool2d
    fractional_max_pool3d huber_loss l1_loss max_unpool2d max_unpool3d mse_loss multi_margin_loss
    multilabel_margin_loss nll_loss smooth_l1_loss soft_margin_loss
""")
_ATEN_FUNCTIONS = _as_in_aten("""
    block_diag broadcast_tensors cartesian_prod chain_matmul tensordot unique_consecutive
""")

NAMES = {
    "": """
        DeviceObjType Event OutOfMemoryError=cuda.OutOfMemoryError PyTorchFileReader ScriptObject
        ScriptModule=jit.ScriptModule Stream SymBool SymFloat SymInt Tag* TensorType qscheme
        Future=futures.Future quantize_per_channel quantize_per_tensor torch=
        _cast_Byte=Tensor.byte _cast_Char=Tensor.char _cast_Double=Tensor.double
        _cast_Float=Tensor.float _cast_Half=Tensor.half _cast_Int=Tensor.int _cast_Long=Tensor.long
        _cast_Short=Tensor.short
        _dirichlet_grad=autobit.distributions.dirichlet_draw:dirichlet_grad
        _sample_dirichlet=autobit.distributions.dirichlet_draw:sample_dirichlet
        native_norm=autobit.sparse.reductions:native_norm
        _standard_gamma=autobit.distributions.standard_gamma:standard_gamma
        _has_compatible_shallow_copy_type=compat.answers:can_take_data_of
        StorageBase=autobit.tensor.storages:UntypedStorage
        compiled_with_cxx11_abi? is_autocast_cache_enabled? set_autocast_cache_enabled!
    """,
    "_C": """
        DispatchKey* DispatchKeySet=compat.answers:key_set FunctionSchema Graph Node ScriptFunction
        ScriptMethod ScriptModule ScriptObject Value Generator=Generator Size=Size TensorBase=Tensor
        _TensorBase=Tensor _TensorMeta=type _LinAlgError=linalg.LinAlgError
        DisableTorchFunction=overrides.DisableTorchFunction
        DisableTorchFunctionSubclass=overrides.DisableTorchFunctionSubclass
        _disabled_torch_function_impl=overrides._disabled_torch_function_impl
        _disabled_torch_dispatch_impl=overrides._disabled_torch_function_impl
        _is_alias_of=compat.answers:is_alias_of
        _is_torch_function_enabled=overrides._is_torch_function_enabled
        _is_torch_function_mode_enabled=overrides._is_torch_function_mode_enabled
        _len_torch_function_stack=overrides._len_torch_function_stack
        _are_functorch_transforms_active=compat.answers:is_transforming
        _is_any_autocast_enabled=compat.answers:is_autocast_cpu_enabled
        _get_default_device=compat.answers:default_device_type
        _get_privateuse1_backend_name=compat.answers:private_backend
        _ExcludeDispatchKeyGuard=compat.answers:without_keys
        _get_cudnn_enabled? _is_tracing? _len_torch_dispatch_stack# _get_tracing_state!
        _jit_set_profiling_executor! _jit_set_profiling_mode! _log_api_usage_once!
    """,
    "_C._distributed_rpc": "PyRRef _is_current_rpc_agent_set?",
    "_C._functorch": """
        _add_batch_dim _remove_batch_dim get_unwrapped is_legacy_batchedtensor?
        maybe_current_level maybe_get_level
        TransformType=compat.answers:TransformType
        get_interpreter_stack=compat.answers:active_transforms
        is_batchedtensor=compat.answers:is_batched
        is_functorch_wrapped_tensor=compat.answers:is_batched
    """,
    "_C._nn": f"{_ATEN_LAYERS} *=nn.functional _parse_to=compat.answers:parse_to",
    "_utils": "_get_available_device_type! _get_device_module=get_device_module",
    "_VF": f"{_ATEN_FUNCTIONS} *= stft=autobit.library.aten_forms:stft_centered_first",
    "__config__": "show=compat.answers:configuration parallel_info=compat.answers:configuration",
    "__future__": """
        get_overwrite_module_params_on_conversion? get_swap_module_params_on_conversion?
    """,
    "_dynamo": """
        OptimizedModule=_dynamo.eval_frame.OptimizedModule explain export optimize
        disable=compiler.disable is_compiling=compiler.is_compiling reset=compiler.reset
        allow_in_graph@ assume_constant_result@ disallow_in_graph@ graph_break! mark_dynamic!
        mark_static! mark_static_address! maybe_mark_dynamic! reset_code_caches!
    """,
    "_dynamo._trace_wrapped_higher_order_op": "TransformGetItemToIndex",
    "_dynamo.config": """
        cache_size_limit=8 capture_scalar_outputs=False suppress_errors=False verbose=False patch%
    """,
    "_dynamo.eval_frame": "OptimizedModule+ is_dynamo_supported?",
    "_dynamo.utils": "is_compile_supported?",
    "_functorch": "",
    "_functorch.make_functional": """
        FunctionalModule FunctionalModuleWithBuffers combine_state_for_ensemble make_functional
        make_functional_with_buffers
    """,
    "_functorch.vmap": """
        *=utils._pytree Tensor=Tensor _add_batch_dim _get_name _maybe_remove_batch_dim
    """,
    "_guards": "active_fake_mode! detect_fake_mode!",
    "_higher_order_ops": "cond=cond scan",
    "_higher_order_ops.associative_scan": "associative_scan",
    "_inductor": "cudagraph_mark_step_begin! list_mode_options",
    "_inductor.config": "patch%",
    "_jit_internal": f"{_ANNOTATIONS} {_SCRIPT_MARKS} ignore=jit.ignore is_scripting? unused@",
    "_ops": "HigherOrderOperator",
    "_subclasses": "FakeTensor=_subclasses.fake_tensor.FakeTensor FakeTensorMode",
    "_subclasses.fake_tensor": "FakeTensor FakeTensorMode is_fake? unset_fake_temporarily%",
    "_subclasses.functional_tensor": "FunctionalTensor",
    "_tensor": "Tensor=Tensor _convert=autobit.tensor.subclasses:converted",
    "_tensor_str": """
        PRINT_OPTS=autobit.tensor.printing:_options set_printoptions=set_printoptions
        _add_suffixes=autobit.tensor.printing:closed_with
        _str=autobit.tensor.printing:Methods.__repr__ _str_intern=_tensor_str._str
        _tensor_str=autobit.tensor.printing:values_text
        get_printoptions=autobit.tensor.printing:get_printoptions
        printoptions=autobit.tensor.printing:printoptions
    """,
    "accelerator": """
        *=cuda current_accelerator=compat.answers:current_accelerator
        current_device_index=cuda.current_device set_device_index=cuda.set_device
    """,
    "amp.autocast_mode": "*=amp",
    "amp.grad_scaler": "GradScaler=GradScaler OptState*",
    "ao": "",
    "ao.nn": "",
    "ao.nn.quantized": "FloatFunctional+ Linear+",
    "ao.quantization": _QUANTIZATION,
    "backends": "__allow_nonbracketed_mutation% flags_frozen?",
    "backends.cpu": "get_cpu_capability=compat.answers:cpu_capability",
    "backends.cuda": """
        SDPAParams SDPBackend=nn.attention.SDPBackend can_use_efficient_attention?
        can_use_flash_attention? cudnn_sdp_enabled? flash_sdp_enabled? is_flash_attention_available?
        mem_efficient_sdp_enabled? sdp_kernel% enable_cudnn_sdp! enable_flash_sdp! enable_math_sdp!
        enable_mem_efficient_sdp! is_built?
    """,
    "backends.cudnn": "flags% is_available? version!",
    "backends.mha": "get_fastpath_enabled? set_fastpath_enabled!",
    "backends.mkl": "is_available?",
    "backends.mkldnn": "enabled=False flags% is_available?",
    "backends.mps": "is_available? is_built? is_macos13_or_newer? is_macos_or_newer?",
    "backends.nnpack": "flags% is_available? set_flags!",
    "backends.openmp": "is_available?",
    "backends.opt_einsum": "enabled=False flags% is_available? set_flags! strategy=None",
    "backends.quantized": "engine=None supported_engines=[]",
    "compiler": """
        allow_in_graph@ assume_constant_result@ cudagraph_mark_step_begin! is_dynamo_compiling?
        is_exporting? nested_compile_region@ substitute_in_graph^
    """,
    "compiler.config": "patch%",
    "cpu": "synchronize!",
    "cuda": """
        BoolTensor ByteTensor CUDAGraph DoubleTensor FloatTensor HalfTensor IntTensor LongTensor
        StreamContext graph is_current_stream_capturing? ipc_collect!
        get_arch_list=list max_memory_reserved=cuda.memory_reserved
        memory_stats=compat.answers:no_statistics
        reset_max_memory_allocated=cuda.reset_peak_memory_stats
    """,
    "cuda.amp.autocast_mode": "*=cuda.amp",
    "cuda.amp.grad_scaler": "*=cuda.amp OptState*",
    "cuda.memory": "*=cuda",
    "cuda.nvtx": "mark! range% range_pop! range_push!",
    "cuda.random": "*=cuda",
    "distributed": f"{_GROUPS} DeviceMesh init_device_mesh reduce_op=distributed.ReduceOp",
    "distributed._composable": "checkpoint",
    "distributed._composable.fsdp": "*=distributed.fsdp",
    "distributed._functional_collectives": "AsyncCollectiveTensor all_reduce wait_tensor",
    "distributed._tensor": "*=distributed.tensor",
    "distributed._tensor.experimental": "implicit_replication",
    "distributed.algorithms": "",
    "distributed.algorithms._checkpoint": "",
    "distributed.algorithms._checkpoint.checkpoint_wrapper": """
        CheckpointImpl* CheckpointWrapper+ apply_activation_checkpointing checkpoint_wrapper
    """,
    "distributed.algorithms.join": "Join Joinable",
    "distributed.autograd": "context",
    "distributed.checkpoint": "FileSystemReader FileSystemWriter load save",
    "distributed.checkpoint.state_dict": """
        StateDictOptions get_model_state_dict get_optimizer_state_dict set_model_state_dict
        set_optimizer_state_dict
    """,
    "distributed.constants": "default_pg_timeout=compat.answers:DEFAULT_TIMEOUT",
    "distributed.device_mesh": "*=distributed",
    "distributed.distributed_c10d": "*=distributed _get_default_group",
    "distributed.elastic": "",
    "distributed.elastic.multiprocessing": "",
    "distributed.elastic.multiprocessing.errors": "ChildFailedError record@",
    "distributed.fsdp": _FSDP,
    "distributed.fsdp.api": "*=distributed.fsdp",
    "distributed.fsdp.fully_sharded_data_parallel": "*=distributed.fsdp",
    "distributed.fsdp.sharded_grad_scaler": "ShardedGradScaler",
    "distributed.fsdp.wrap": """
        ModuleWrapPolicy enable_wrap size_based_auto_wrap_policy transformer_auto_wrap_policy wrap
    """,
    "distributed.launcher": "LaunchConfig elastic_launch",
    "distributed.launcher.api": "*=distributed.launcher",
    "distributed.nn": "all_gather all_reduce all_to_all broadcast",
    "distributed.nn.functional": "*=distributed.nn",
    "distributed.optim": "DistributedOptimizer PostLocalSGDOptimizer ZeroRedundancyOptimizer",
    "distributed.rpc": "RRef init_rpc is_available? rpc_async rpc_sync shutdown",
    "distributed.tensor": _SHARDED,
    "distributed.tensor.experimental": "implicit_replication",
    "distributed.tensor.parallel": "ColwiseParallel RowwiseParallel parallelize_module",
    "distributed.tensor.placement_types": "*=distributed.tensor",
    "export": """
        Dim* ExportedProgram export load save
        register_dataclass=autobit.utils._pytree:register_dataclass
    """,
    "functional": "*= F=nn.functional",
    "fx": """
        CodeGen Graph GraphModule+ Interpreter Node Proxy Tracer Transformer map_arg symbolic_trace
        wrap@
    """,
    "fx._pytree": "register_pytree_flatten_spec!",
    "fx._symbolic_trace": "*=fx compatibility^ is_fx_symbolic_tracing? is_fx_tracing?",
    "fx.experimental": "",
    "fx.experimental.proxy_tensor": "disable_proxy_modes_tracing% get_proxy_mode! make_fx",
    "fx.experimental.symbolic_shapes": """
        GuardOnDataDependentSymNode guard_or_false=bool guard_or_true=bool
        guard_size_oblivious=bool statically_known_true=bool
    """,
    "fx.graph": "*=fx",
    "fx.graph_module": "*=fx _CodeOnlyModule _USER_PRESERVED_ATTRIBUTES_KEY=None _copy_attr",
    "fx.node": "*=fx Argument Target",
    "fx.passes": "",
    "fx.passes.shape_prop": "ShapeProp TensorMetadata",
    "fx.proxy": "*=fx GraphAppendingTracer TraceError",
    "jit": f"""
        {_SCRIPT_MARKS} Error RecursiveScriptModule+ ScriptFunction TracerWarning TracedModule+
        freeze load optimize_for_inference save Future=futures.Future export@ fuser% interface@
        is_scripting? is_tracing? optimized_execution% script_if_tracing@ script_method@ unused@
        set_fusion_strategy!
    """,
    "jit._script": "*=jit",
    "jit._trace": "*=jit",
    "jit.annotations": f"{_ANNOTATIONS} Tensor=Tensor",
    "library": "opcheck register_torch_dispatch triton_op wrap_triton",
    "masked": "MaskedTensor",
    "mps": f"{_DEVICE} current_allocated_memory# driver_allocated_memory#",
    "mtia": _DEVICE,
    "nested": "as_nested_tensor nested_tensor nested_tensor_from_jagged to_padded_tensor",
    "nn.attention.flex_attention": """
        AuxRequest BlockMask and_masks create_block_mask create_mask flex_attention or_masks
        _DEFAULT_SPARSE_BLOCK_SIZE=128
    """,
    "nn.utils._per_sample_grad": "call_for_per_sample_grads",
    "nn.quantized": "*=ao.nn.quantized",
    "nn.utils.stateless": "_reparametrize_module=autobit.func.modules:_reparametrize_module",
    "onnx": """
        ONNXProgram OperatorExportTypes* TensorProtoDataType* TrainingMode* export
        is_in_onnx_export? register_custom_op_symbolic! unregister_custom_op_symbolic!
    """,
    "onnx.operators": "shape_as_tensor=_shape_as_tensor",
    "onnx.symbolic_helper": "parse_args^",
    "onnx.symbolic_opset9": "select squeeze unsqueeze",
    "onnx.symbolic_opset11": "select squeeze unsqueeze",
    "overrides": "get_testing_overrides",
    "package": "Importer PackageExporter PackageImporter",
    "quantization": "*=ao.quantization",
    "torch_version": "TorchVersion=version.Version __version__=__version__",
    "utils._python_dispatch": """
        TorchDispatchMode _disable_current_modes% _get_current_dispatch_mode!
        is_in_torch_dispatch_mode? is_traceable_wrapper_subclass? return_and_correct_aliasing
    """,
    "utils._triton": "has_triton?",
    "utils.cpp_extension": """
        BuildExtension CUDAExtension CUDA_HOME=None CppExtension include_paths load load_inline
    """,
    "utils.data.datapipes.iter": "",
    "utils.data.datapipes.iter.combinatorics": """
        ShufflerIterDataPipe=autobit.utils.data.datapipes.iter:Shuffler
    """,
    "utils.deterministic": "fill_uninitialized_memory=False",
    "xpu": _DEVICE,
}
