"""Distributions whose log density is linear in some statistics of the value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autobit import autograd
from autobit.core.grad_mode import enable_grad, is_grad_enabled
from autobit.distributions.distribution import Distribution
from autobit.distributions.utils import _sum_rightmost
from autobit.tensor import Tensor


class ExponentialFamily(Distribution):
    """A subclass gets `entropy` and `kl_divergence` by differentiating its `_log_normalizer`.

    That is a function of the `_natural_params`. The entropy needs `_mean_carrier_measure` too.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    def _log_normalizer(self, *natural_params: Any, **named: Any) -> Tensor:
        raise self._lacks("_log_normalizer")

    def entropy(self) -> Tensor:
        """The entropy of each distribution, in nats."""
        carried = self._mean_carrier_measure
        return self._tangent_at([x.new_zeros(()) for x in self._natural_params]) - carried

    def _tangent_at(self, point: Sequence[Tensor]) -> Tensor:
        """The plane that touches `_log_normalizer` at this distribution, at other parameters."""
        natural = self._natural_params
        keeps_tape = is_grad_enabled() and any(x.requires_grad for x in natural)
        with enable_grad():
            inputs = [x.clone() if x.requires_grad else x.clone().requires_grad_() for x in natural]
            height = self._log_normalizer(*inputs)
            slopes = autograd.grad(height.sum(), inputs, create_graph=keeps_tape)
        total = height if keeps_tape else height.detach()
        for here, there, slope in zip(natural, point, slopes, strict=True):
            total = total + _sum_rightmost(
                (there - here) * slope, here.ndim - len(self.batch_shape)
            )
        return total
