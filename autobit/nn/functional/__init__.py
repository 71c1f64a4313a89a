"""The layers as functions, which take their weights as arguments."""

from autobit.core.gates import overridable as _overridable
from autobit.nn.functional.activation import *
from autobit.nn.functional.attention import *
from autobit.nn.functional.bags import *
from autobit.nn.functional.blocks import *
from autobit.nn.functional.class_losses import *
from autobit.nn.functional.complex_layers import *
from autobit.nn.functional.conv import *
from autobit.nn.functional.ctc import *
from autobit.nn.functional.dropping import *
from autobit.nn.functional.fractional import *
from autobit.nn.functional.grids import *
from autobit.nn.functional.likelihood_losses import *
from autobit.nn.functional.lookup import *
from autobit.nn.functional.margin_losses import *
from autobit.nn.functional.multihead import *
from autobit.nn.functional.normalization import *
from autobit.nn.functional.pointwise_losses import *
from autobit.nn.functional.pooling import *
from autobit.nn.functional.products import *
from autobit.nn.functional.rectifiers import *
from autobit.nn.functional.resizing import *
from autobit.nn.functional.unpooling import *
from autobit.nn.functional.vectors import *
from autobit.ops.copies.padding import pad
from autobit.ops.products.matmul import linear

_overridable(globals(), [x for x in dir() if not x.startswith("_")])
