"""The functional forms of the optimizers, where PyTorch gathers them."""

from autobit.optim.adam import adam as adam, adamw as adamw
from autobit.optim.sgd import sgd as sgd
