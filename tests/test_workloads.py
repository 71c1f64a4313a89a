"""The benchmark's training jobs give PyTorch's losses, in eager mode and compiled."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import autobit

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    WORKLOADS = importlib.import_module("workloads").WORKLOADS
    WORKLOADS = WORKLOADS | importlib.import_module("more_workloads").MORE_WORKLOADS
# The first six losses under PyTorch 2.13, from the seed 0.
LOSSES = {
    "mlp": [2.6195691, 2.6051149, 2.590826, 2.5767076, 2.5627675, 2.5490339],
    "cnn": [2.3340337, 2.3286986, 2.3187766, 2.3051071, 2.2885559, 2.2699585],
    "transformer": [4.5951815, 4.5629234, 4.5329485, 4.5049772, 4.4787793, 4.4541545],
    "rnn": [0.94003034, 0.93708712, 0.93415338, 0.93122894, 0.92831421, 0.92540932],
    "pinn": [0.61448348, 0.60658485, 0.59880704, 0.59115201, 0.58362162, 0.57621717],
    "equaliser": [1.6095644, 1.6016717, 1.5938594, 1.5861272, 1.5784768, 1.5709076],
    "hologram": [0.5727911, 0.57200187, 0.57121325, 0.57042497, 0.56963742, 0.5688504],
    "vqe": [1.9369309, 1.9126112, 1.8881981, 1.8636922, 1.839094, 1.8144041],
    "tagger": [2.4442527, 2.4355218, 2.4295728, 2.4248006, 2.4207149, 2.4170887],
    "forecaster": [0.53381956, 0.53220469, 0.53059846, 0.52900076, 0.5274117, 0.52583128],
    "denoiser": [0.89180636, 0.8902474, 0.8886984, 0.88715887, 0.88563722, 0.88413078],
    "neural_operator": [1.0783094, 1.0757749, 1.073282, 1.0708315, 1.0684237, 1.0660589],
    "resnet": [2.0954776, 2.094851, 2.0939589, 2.0928309, 2.0914919, 2.0899675],
    "segmenter": [0.71524024, 0.71493572, 0.71464318, 0.7143625, 0.7140938, 0.71383673],
    "recommender": [0.69759119, 0.69321918, 0.69058651, 0.68863738, 0.68706036, 0.68571532],
    "encoder": [1.5728414, 1.5727499, 1.5725758, 1.5723274, 1.5720122, 1.5716369],
}

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("job", WORKLOADS)]


def check_losses(job, step, batch):
    np.testing.assert_allclose([step(*batch).item() for _ in range(6)], LOSSES[job], rtol=5e-6)


def test_eager(job):
    check_losses(job, *WORKLOADS[job](autobit, np.random.default_rng(0)))


def test_compiled(job):
    step, batch = WORKLOADS[job](autobit, np.random.default_rng(0))
    step = autobit.compile(step, fullgraph=True)
    check_losses(job, step, batch)
    assert step.explain().replays >= 3
    assert not step.explain().not_lowered
