"""Optimizers and learning-rate schedules. A complex parameter counts as two real ones."""

from autobit.optim import lr_scheduler
from autobit.optim.adam import Adam, AdamW
from autobit.optim.adam_variants import Adamax, NAdam, RAdam
from autobit.optim.adaptive import Adadelta, Adagrad, RMSprop
from autobit.optim.lbfgs import LBFGS
from autobit.optim.optimizer import Optimizer
from autobit.optim.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
]

__capture__ = "options"  # see Note [What a package reads]
