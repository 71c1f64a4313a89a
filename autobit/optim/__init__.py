"""Optimizers and learning-rate schedules. A complex parameter counts as two real ones."""

import types as _types

from autobit.core.loading import load_module as _load_module
from autobit.optim import _functional as _functional, lr_scheduler
from autobit.optim.adam import Adam, AdamW
from autobit.optim.adam_variants import Adamax, NAdam, RAdam
from autobit.optim.adaptive import Adadelta, Adagrad, RMSprop
from autobit.optim.asgd import ASGD
from autobit.optim.lbfgs import LBFGS
from autobit.optim.matrix_methods import Adafactor, Muon
from autobit.optim.optimizer import Optimizer
from autobit.optim.rprop import Rprop
from autobit.optim.sgd import SGD
from autobit.optim.sparse_adam import SparseAdam

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
]

__capture__ = "options"  # see Note [What a package reads]


def __getattr__(name: str) -> _types.ModuleType:
    # Loaded when first asked for, since it needs all of `nn`.
    if name == "swa_utils":
        return _load_module("autobit.optim.swa_utils")
    raise AttributeError(f"module 'autobit.optim' has no attribute {name!r}")
