"""Transforms that take a function and return a function. They nest, and run inside `compile`."""

from autobit.func.derivatives import grad, grad_and_value, jvp, vjp
from autobit.func.jacobians import hessian, jacfwd, jacrev, wirtinger
from autobit.func.modules import functional_call, stack_module_state
from autobit.transforms.vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
    "wirtinger",
]
