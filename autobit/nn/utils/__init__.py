"""Helpers for training loops."""

from autobit.nn.utils import rnn
from autobit.nn.utils.clip_grad import *
from autobit.nn.utils.convert_parameters import *
from autobit.nn.utils.init import *
from autobit.nn.utils.reparametrization import *
