"""Under the default policy, common loops run fused after few compilations, and repeatably."""

import ast
import copy
import os
import subprocess
import sys

import numpy as np
import pytest

import autobit as torch

from . import common_loops
from .common_loops import LOOPS, classifier, digest, gan, network, take
from .observing import deferred

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("default_policy")]


@pytest.mark.parametrize("loop", LOOPS)
def test_it_runs_fused(loop, compilations):
    with deferred("never"):
        expected = take(loop(), 400)
    torch.manual_seed(0)
    losses = take(steps := loop(), 250)
    count = len(compilations)
    with torch.compiler.explain_loops() as report:
        losses += take(steps, 150)
    np.testing.assert_allclose(losses, expected, 1e-3, 1e-5)
    assert report.share > 0.85, report
    assert len(compilations) == count <= 8


def test_a_short_script_is_left_alone(compilations):
    assert digest(gan, 20)[1] == len(compilations) == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_load_data_for_a_deferred_loop():
    with deferred("never"):
        expected = take(classifier(workers=2), 70)
    with deferred("always") as fused:
        np.testing.assert_allclose(take(classifier(workers=2), 70), expected, 1e-4)
        assert fused()


@pytest.mark.parametrize("loop", [classifier, gan])
def test_a_seed_repeats_a_run_whatever_came_before(loop):
    first = digest(loop)
    take(loop(), 77)
    assert digest(loop) == first
    assert first[1]


def test_the_same_bits_from_a_cold_and_a_warm_cache(tmp_path):
    def run():
        environment = {"AUTOBIT_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": "random"}
        command = [sys.executable, common_loops.__file__]
        environment = os.environ | environment | {"AUTOBIT_DEFER": "auto"}
        return ast.literal_eval(subprocess.check_output(command, env=environment, text=True))

    cold = run()
    assert any(tmp_path.iterdir())
    assert run() == cold
    assert all(fused for _, fused in cold)


def test_with_deterministic_algorithms_a_resumed_run_equals_an_unbroken_one():
    def started():
        torch.manual_seed(0)
        model = network(4, 2, torch.nn.Dropout(0.1), torch.nn.LayerNorm(8))
        return model, torch.optim.Adam(model.parameters())

    def train(model, optimizer):
        for _ in range(120):
            optimizer.zero_grad()
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
        return [x.tolist() for x in model.parameters()]

    try:
        torch.use_deterministic_algorithms(True)
        train(*(unbroken := started()))
        states, draws = copy.deepcopy([x.state_dict() for x in unbroken]), torch.get_rng_state()
        expected = train(*unbroken)
        for part, state in zip(resumed := started(), states):
            part.load_state_dict(state)
        torch.set_rng_state(draws)
        assert train(*resumed) == expected
    finally:
        torch.use_deterministic_algorithms(False)
