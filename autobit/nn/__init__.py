"""Layers, losses and the `Module` that holds them."""

from autobit.nn import functional, init
from autobit.nn.modules.module import *
from autobit.nn.modules.container import *
from autobit.nn.modules.flatten import *
from autobit.nn.modules.parameter_container import *
from autobit.nn.parameter import *
