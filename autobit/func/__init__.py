"""Transforms that take a function and return a function. They nest, and run inside `compile`."""

from autobit.func.derivatives import grad, grad_and_value, jvp, linearize, vjp
from autobit.func.jacobians import hessian, jacfwd, jacrev, wirtinger
from autobit.func.loops import scan
from autobit.func.modules import (
    functional_call,
    replace_all_batch_norm_modules_,
    stack_module_state,
)
from autobit.func.wrappers import debug_unwrap, functionalize
from autobit.transforms.vmap import vmap

__all__ = [
    "debug_unwrap",
    "functional_call",
    "functionalize",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "replace_all_batch_norm_modules_",
    "scan",
    "stack_module_state",
    "vjp",
    "vmap",
    "wirtinger",
]
