"""Probability distributions, with samples and densities that are tensors."""

from autobit.distributions import constraints as constraints, transforms as transforms
from autobit.distributions.bernoulli import Bernoulli as Bernoulli
from autobit.distributions.beta import Beta as Beta
from autobit.distributions.categorical import Categorical as Categorical
from autobit.distributions.dirichlet import Dirichlet as Dirichlet
from autobit.distributions.distribution import Distribution as Distribution
from autobit.distributions.exponential import Exponential as Exponential
from autobit.distributions.gamma import Gamma as Gamma
from autobit.distributions.independent import Independent as Independent
from autobit.distributions.kl import kl_divergence as kl_divergence, register_kl as register_kl
from autobit.distributions.laplace import Laplace as Laplace
from autobit.distributions.log_normal import LogNormal as LogNormal
from autobit.distributions.mixture_same_family import MixtureSameFamily as MixtureSameFamily
from autobit.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
from autobit.distributions.normal import Normal as Normal
from autobit.distributions.one_hot_categorical import (
    OneHotCategorical as OneHotCategorical,
    OneHotCategoricalStraightThrough as OneHotCategoricalStraightThrough,
)
from autobit.distributions.poisson import Poisson as Poisson
from autobit.distributions.transformed_distribution import (
    TransformedDistribution as TransformedDistribution,
)
from autobit.distributions.transforms import *
from autobit.distributions.uniform import Uniform as Uniform

__capture__ = "attributes"  # see Note [What a package reads]
