"""The layers as functions, which take their weights as arguments."""

from autobit.nn.functional.activation import *
from autobit.nn.functional.attention import *
from autobit.nn.functional.class_losses import *
from autobit.nn.functional.conv import *
from autobit.nn.functional.dropping import *
from autobit.nn.functional.lookup import *
from autobit.nn.functional.normalization import *
from autobit.nn.functional.pointwise_losses import *
from autobit.nn.functional.pooling import *
from autobit.nn.functional.vectors import *
from autobit.ops.matmul import linear
from autobit.ops.padding import pad
