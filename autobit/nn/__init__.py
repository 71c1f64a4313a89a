"""Layers, losses and the `Module` that holds them."""

from autobit.nn import functional, init, utils
from autobit.nn.modules.activation import *
from autobit.nn.modules.attention import *
from autobit.nn.modules.batchnorm import *
from autobit.nn.modules.blocks import *
from autobit.nn.modules.complex_layers import *
from autobit.nn.modules.container import *
from autobit.nn.modules.conv import *
from autobit.nn.modules.distance import *
from autobit.nn.modules.dropout import *
from autobit.nn.modules.flatten import *
from autobit.nn.modules.instancenorm import *
from autobit.nn.modules.linear import *
from autobit.nn.modules.loss import *
from autobit.nn.modules.margin_losses import *
from autobit.nn.modules.module import *
from autobit.nn.modules.normalization import *
from autobit.nn.modules.padding import *
from autobit.nn.modules.parameter_container import *
from autobit.nn.modules.pooling import *
from autobit.nn.modules.rectifiers import *
from autobit.nn.modules.rnn import *
from autobit.nn.modules.sparse import *
from autobit.nn.modules.transformer import *
from autobit.nn.modules.upsampling import *
from autobit.nn.parallel import DataParallel as DataParallel
from autobit.nn.parameter import *

__capture__ = "attributes"  # see Note [What a package reads]
