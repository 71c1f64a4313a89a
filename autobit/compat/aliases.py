"""Second names for modules: `import` gives the same object under each, never a second copy."""

from __future__ import annotations

import _imp
import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from autobit.core.loading import load_module
from autobit.core.moved import MOVED

# The modules of this package that are also `autobit.NAME`, where PyTorch has them.
SUBMODULES = (
    *("amp", "backends", "cpu", "cuda", "jit", "mps", "multiprocessing"),
    *("overrides", "random", "types", "xpu"),
    *("_custom_ops", "_ops", "_utils", "futures", "hub", "storage"),
)
# The names that are also `autobit.NAME`, each with the module that has it.
TOP_LEVEL = {
    name: module
    for module, names in {
        "autograd.anomaly": "is_anomaly_enabled",
        "compat.absent_dtypes": "chalf complex32",
        "compat.amp": "GradScaler autocast get_autocast_dtype is_autocast_enabled",
        "compat.settings": """
            are_deterministic_algorithms_enabled get_float32_matmul_precision
            get_num_interop_threads is_deterministic_algorithms_warn_only_enabled
            set_default_tensor_type set_float32_matmul_precision
            set_flush_denormal set_num_interop_threads use_deterministic_algorithms""",
        "compat.torch_name": "install_as_torch",
        "library.namespaces": "ops",
        "tensor.storages": """
            BFloat16Storage BoolStorage ByteStorage CharStorage ComplexDoubleStorage
            ComplexFloatStorage DoubleStorage FloatStorage HalfStorage IntStorage LongStorage
            ShortStorage Storage TypedStorage UntypedStorage is_storage""",
    }.items()
    for name in names.split()
}


class AliasFinder:
    """An import hook for the names that `resolve` knows."""

    def resolve(self, name: str) -> ModuleType | None:
        """The module that `name` stands for; None leaves it to the usual search."""
        package, _, rest = name.partition(".")
        if package == "autobit" and rest.partition(".")[0] in SUBMODULES:
            return load_module(f"autobit.compat.{rest}")
        if name in ("autobit.utils.flop_counter", "autobit.utils.model_zoo"):
            return load_module(name.replace("utils", "compat"))
        # Where a package has taken the name, that answers for the module.
        is_moved = name in MOVED and not MOVED[name].startswith(f"{name}.")
        return load_module(MOVED[name]) if is_moved else None

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """The import system's question to a finder."""
        # Python asks under its one big import lock, which every other import needs. Holding it
        # while we wait for a module that another thread is loading would stop both for ever.
        try:
            _imp.release_lock()
        except RuntimeError:  # someone else asks
            module = self.resolve(name)
        else:
            try:
                module = self.resolve(name)
            finally:
                _imp.acquire_lock()
        if module is None:
            return None
        return ModuleSpec(name, self, loader_state=module)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """A blank module: the import system would overwrite the real one's `__spec__`."""
        blank = ModuleType(spec.name)
        # Another thread may pick it up before the swap.
        vars(blank)["__getattr__"] = functools.partial(getattr, spec.loader_state)
        return blank

    def exec_module(self, blank: ModuleType) -> None:
        """Swap the blank for the real module; `import` returns what is in `sys.modules`."""
        sys.modules[blank.__name__] = blank.__spec__.loader_state  # type: ignore[union-attr]


sys.meta_path.insert(0, AliasFinder())
