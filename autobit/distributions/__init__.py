"""Probability distributions, with samples and densities that are tensors."""

from autobit.distributions import (
    constraints as constraints,
    kl_across,
    kl_alike,
    transforms as transforms,
)
from autobit.distributions.bernoulli import Bernoulli
from autobit.distributions.beta import Beta
from autobit.distributions.binomial import Binomial
from autobit.distributions.categorical import Categorical
from autobit.distributions.cauchy import Cauchy
from autobit.distributions.chi2 import Chi2
from autobit.distributions.constraint_registry import biject_to, transform_to
from autobit.distributions.continuous_bernoulli import ContinuousBernoulli
from autobit.distributions.dirichlet import Dirichlet
from autobit.distributions.distribution import Distribution
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.exponential import Exponential
from autobit.distributions.fishersnedecor import FisherSnedecor
from autobit.distributions.gamma import Gamma
from autobit.distributions.generalized_pareto import GeneralizedPareto
from autobit.distributions.geometric import Geometric
from autobit.distributions.gumbel import Gumbel
from autobit.distributions.half_cauchy import HalfCauchy
from autobit.distributions.half_normal import HalfNormal
from autobit.distributions.independent import Independent
from autobit.distributions.inverse_gamma import InverseGamma
from autobit.distributions.kl import kl_divergence, register_kl
from autobit.distributions.kumaraswamy import Kumaraswamy
from autobit.distributions.laplace import Laplace
from autobit.distributions.lkj_cholesky import LKJCholesky
from autobit.distributions.log_normal import LogNormal
from autobit.distributions.logistic_normal import LogisticNormal
from autobit.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from autobit.distributions.mixture_same_family import MixtureSameFamily
from autobit.distributions.multinomial import Multinomial
from autobit.distributions.multivariate_normal import MultivariateNormal
from autobit.distributions.negative_binomial import NegativeBinomial
from autobit.distributions.normal import Normal
from autobit.distributions.one_hot_categorical import (
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from autobit.distributions.pareto import Pareto
from autobit.distributions.poisson import Poisson
from autobit.distributions.relaxed_bernoulli import RelaxedBernoulli
from autobit.distributions.relaxed_categorical import RelaxedOneHotCategorical
from autobit.distributions.studentT import StudentT
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import *
from autobit.distributions.uniform import Uniform
from autobit.distributions.von_mises import VonMises
from autobit.distributions.weibull import Weibull
from autobit.distributions.wishart import Wishart

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ContinuousBernoulli",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "StudentT",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "biject_to",
    "kl_divergence",
    "register_kl",
    "transform_to",
]
__all__ += transforms.__all__

__capture__ = "attributes"  # see Note [What a package reads]
