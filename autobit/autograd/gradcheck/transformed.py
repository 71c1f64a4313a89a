"""The checks of forward mode, and of both modes under `vmap`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from autobit.autograd import forward_ad
from autobit.autograd.batched import grad
from autobit.autograd.gradcheck.checks import Finding, Trial
from autobit.autograd.gradcheck.coordinates import Key, Space, from_coordinates, random_weights
from autobit.autograd.gradcheck.findings import disagreement, raised, wrong_jacobian
from autobit.autograd.gradcheck.linearization import Linearization, Pairing, dot
from autobit.autograd.gradcheck.stand_ins import StandIns
from autobit.core.layout import Array
from autobit.ops.copies.joining import stack
from autobit.tensor import Tensor
from autobit.transforms.vmap import vmap

_BATCH = 2


def _tensors(space: Space, vector: Array) -> dict[Key, Tensor]:
    return {key: from_coordinates(x, space.tensors[key]) for key, x in space.split(vector).items()}


class ForwardMode:
    """The Jacobian as tangents have it."""

    def __init__(self, at: Linearization) -> None:
        self.at = at

    def tangents(self, given: Mapping[Key, Tensor]) -> dict[Key, Tensor]:
        """The tangent of each output, from those of some inputs."""
        inputs, duals = self.at.inputs.tensors, dict[int, tuple[Tensor, Tensor]]()
        with forward_ad.dual_level():
            for key, tangent in given.items():
                # A tensor that is passed twice moves with both of its directions.
                _, earlier = duals.get(id(inputs[key]), (None, None))
                duals[id(inputs[key])] = (
                    inputs[key],
                    tangent if earlier is None else earlier + tangent,
                )
            pairs = [(x, forward_ad.make_dual(x, tangent)) for x, tangent in duals.values()]
            for _, dual in pairs:
                dual._base = None  # it takes the place of its base
            with StandIns(pairs):
                results = self.at.function()
                found = {
                    n: forward_ad.unpack_dual(results[n]).tangent for n in self.at.outputs.spans
                }
        outputs = self.at.outputs.tensors
        return {
            n: outputs[n].new_zeros(outputs[n].shape) if x is None else x for n, x in found.items()
        }

    def _along(self, start: int, shift: Array) -> Array:
        inputs, direction = self.at.inputs, np.zeros(self.at.inputs.size)
        # A tangent as short as a step would underflow in half precision.
        length, key = np.abs(shift).max() or 1, inputs.key_of(start)
        direction[start : start + len(shift)] = shift / length
        tangent = from_coordinates(direction[inputs.spans[key]], inputs.tensors[key])
        return self.at.outputs.vector(self.tangents({key: tangent})) * length

    def entries(self, rows: Array, columns: Array) -> Array:
        found = [self._along(column, np.ones(1))[rows] for column in columns.tolist()]
        return np.array(found).reshape(len(columns), len(rows)).T

    def pairing(self, seed: Array) -> Pairing:
        return lambda start, shift: dot(seed[seed != 0], self._along(start, shift)[seed != 0])


def forward_jacobians(trial: Trial) -> Finding:
    return wrong_jacobian(ForwardMode, trial.referee, " in forward mode")


def _random_batch(space: Space) -> tuple[list[dict[Key, Tensor]], dict[Key, Tensor]]:
    """Random tensors like those of a space, for each sample, and stacked."""
    samples = [_tensors(space, random_weights(6 + n, space.size)) for n in range(_BATCH)]
    return samples, {key: stack([x[key] for x in samples]) for key in space.spans}


def _compare_batch(
    trial: Trial, run: Callable[[], Mapping[Key, Any]], looped: list[Array], of_values: bool
) -> Finding:
    at = trial.at
    space, what = (at.outputs, "tangent") if of_values else (at.inputs, "gradient")
    try:
        batch = run()
    except RuntimeError as error:
        option = "check_batched_forward_grad" if of_values else "check_batched_grad"
        return raised(error, f" when the {what}s were batched; use only ops, or turn {option} off")
    for n, expected in enumerate(looped):
        found = space.vector({key: x[n] for key, x in batch.items() if x is not None})
        if trial.differ(found, expected):
            problem = f"the batched {what} of {{}} differs from those computed one at a time"
            return disagreement(at, problem, found, expected, of_values=of_values)
    return None


def _gradients(at: Linearization, seeds: Mapping[Key, Tensor], **options: Any) -> dict[Key, Any]:
    outputs, inputs = [at.outputs.tensors[key] for key in seeds], at.inputs.tensors
    if not seeds:
        return {}
    found = grad(outputs, inputs.values(), seeds.values(), True, allow_unused=True, **options)
    return dict(zip(inputs, found))


def batched_gradients(trial: Trial) -> Finding:
    at = trial.at
    samples, batch = _random_batch(
        Space({n: x for n, x in at.outputs.tensors.items() if x.requires_grad})
    )
    looped = [at.inputs.vector(_gradients(at, seeds)) for seeds in samples]
    return _compare_batch(
        trial, lambda: _gradients(at, batch, is_grads_batched=True), looped, False
    )


def batched_tangents(trial: Trial) -> Finding:
    at, mode = trial.at, ForwardMode(trial.at)
    samples, batch = _random_batch(at.inputs)
    looped = [at.outputs.vector(mode.tangents(tangents)) for tangents in samples]
    return _compare_batch(trial, lambda: vmap(mode.tangents)(batch), looped, True)
