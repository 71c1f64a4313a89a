"""Imported as `torch`, this module puts autobit in its own place."""

import sys

from autobit.compat.torch_name import install_as_torch

if __name__ == "torch":
    del sys.modules["torch"]
    install_as_torch()
