"""Optimizers and learning-rate schedules. A complex parameter counts as two real ones."""

from autobit.optim import lr_scheduler
from autobit.optim.adam import Adam, AdamW
from autobit.optim.optimizer import Optimizer
from autobit.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
