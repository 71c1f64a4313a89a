"""The benchmark's training jobs and loops give PyTorch's losses: eager, deferred and compiled."""

import importlib
import itertools
from pathlib import Path

import numpy as np
import pytest

import autobit
from autobit.core import deferring

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    WORKLOADS = importlib.import_module("workloads").WORKLOADS
    WORKLOADS = WORKLOADS | importlib.import_module("more_workloads").MORE_WORKLOADS
    LOOPS = importlib.import_module("unmodified").LOOPS
    LARGER_LOOPS = importlib.import_module("larger_loops").STEADY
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
# The first three values of each loop, likewise.
LOOP_LOSSES = {
    "classifier": [1.979055, 1.96795, 1.977133],
    "language_model": [4.279164, 4.269361, 4.270986],
    "truncated_lstm": [4.023869, 3.989529, 3.956341],
    "gan": [0.9896323, 0.9912161, 0.9736768],
    "burgers": [0.6487434, 0.5868636, 0.5868636],
    "phase_retrieval": [2.002651, 1.98876, 1.975223],
    "circuit": [9.922571, 9.921002, 9.919435],
    "q_learning": [0.5805669, 0.5824077, 0.457255],
    "images": [1.248258, 1.232934, 1.138164],
    "vae": [156.8018, 160.8043, 155.8146],
    "ppo": [1.022098, 1.408934, 1.126937],
    "quantised": [1.825381, 1.680387, 1.766289],
    "accumulation": [1.633526, 1.653826, 1.538036],
    "factorisation": [3.426759, 3.469853, 3.065525],
    "neural_ode": [0.05908067, 0.07671199, 0.07461877],
    "masked_words": [4.71798, 4.760749, 4.820345],
    "unrolled_mri": [16.25793, 15.09526, 13.99774],
    "lbfgs": [242.3632, 29.64821, 29.25687],
    "diffusion": [6.744725, 6.725594, 6.650039],
    "waves": [24.17794, 69.06026, 93.2737],
    "hooked_gru": [0.8562141, 1.105259, 0.8388758],
    "maml": [4.36714, 3.735206, 5.586259],
    "long_attention": [0.3268288, 0.3263356, 0.3256244],
    "long_lstm": [0.2858011, 0.2872198, 0.2988394],
    "wide_transformer": [0.4239644, 0.4201779, 0.416421],
    "wide_convolutions": [0.1809483, 0.1810292, 0.1807009],
    "sentences": [1.628699, 1.620061, 1.588856],
    "graphs": [4.634906, 5.374201, 4.372513],
    "packed_gru": [2.200557, 1.643843, 2.872831],
    "episodes": [0.3596587, 0.3751137, 0.4348447],
    "names": [3.162146, 3.400959, 2.967672],
    "by_hand": [1.021006, 1.219424, 1.301751],
    "audio": [1.735126, 1.575361, 1.665998],
    "point_clouds": [0.9505894, 0.9361494, 0.9779102],
    "decoder": [4.052536, 4.075767, 4.103399],
    "bursts": [1.082085, 1.057913, 1.040443],
    "translator": [56.37255, 49.41559, 77.84512],
    "documents": [1.503387, 1.452939, 1.580263],
    "trees": [0.9556555, 1.356944, 0.7240595],
    "search": [0.4865087, 0.2583976, 1.889698],
}

each_job = pytest.mark.parametrize("job", WORKLOADS)


def check_losses(job, step, batch):
    np.testing.assert_allclose([step(*batch).item() for _ in range(6)], LOSSES[job], rtol=5e-6)


@pytest.mark.slow
@each_job
def test_eager(job):
    check_losses(job, *WORKLOADS[job](autobit, np.random.default_rng(0)))


@pytest.mark.slow
@each_job
def test_compiled(job):
    step, batch = WORKLOADS[job](autobit, np.random.default_rng(0))
    step = autobit.compile(step, fullgraph=True)
    check_losses(job, step, batch)
    assert step.explain().replays >= 3
    assert not step.explain().not_lowered


def first_values(name, steps):
    return list(itertools.islice(LOOPS[name][0](autobit, np.random.default_rng(0)), steps))


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x in LARGER_LOOPS)) for x in LOOPS]
)
def test_a_loop_starts_as_in_pytorch(name):
    np.testing.assert_allclose(first_values(name, 3), LOOP_LOSSES[name], rtol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in LOOPS if x not in LARGER_LOOPS])
def test_a_loop_gives_the_same_when_deferred(name, monkeypatch):
    found = {}
    for setting in "never", "always":
        monkeypatch.setattr(deferring.Settings, "defer", setting)
        deferring.restart()
        found[setting] = first_values(name, 8)
    np.testing.assert_allclose(found["always"], found["never"], rtol=2e-5)
