"""Run a script on PyTorch's CPU build, as `python SCRIPT` would."""

import os
import runpy
import sys

import torch

# PyPI's torchvision has C++ ops for the CUDA build only, and its import needs their names.
for name in "nms", "qnms":
    torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
sys.argv = sys.argv[1:]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
