"""Gradients: computing them, defining them by hand, and checking them."""

from autobit.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from autobit.tape.backward import backward, grad

__all__ = ["backward", "enable_grad", "grad", "inference_mode", "no_grad", "set_grad_enabled"]
