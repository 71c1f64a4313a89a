"""Learning-rate schedules. Call `step` after the optimizer's."""

from autobit.optim.lr_scheduler.base import *
from autobit.optim.lr_scheduler.combined import *
from autobit.optim.lr_scheduler.cycles import *
from autobit.optim.lr_scheduler.decay import *
from autobit.optim.lr_scheduler.plateau import *
from autobit.optim.optimizer import Optimizer as Optimizer
