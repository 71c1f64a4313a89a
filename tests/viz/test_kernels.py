import pickle

import pytest

import autobit as torch
from autobit import nn, viz


def test_fused_work_folded_bits_and_python_steps():
    @torch.compile
    def function(z):
        return (z.conj() * z).real.exp().view(2, 4).svd().S

    with pytest.raises(RuntimeError, match="not called yet"):
        viz.kernels(function)
    function(torch.ones(8, dtype=torch.complex64))
    lines = viz.kernels(function).text().splitlines()
    assert lines[0].startswith("#1 mul") and lines[0].endswith("conj folded")
    assert any("exp" in line for line in lines)
    assert sum("loops" in line for line in lines) == function.explain().kernels
    assert any("svd" in line and "<- #" in line and "in Python" in line for line in lines)
    report = pickle.loads(pickle.dumps(function.explain()))
    assert viz.kernels(report).text().splitlines() == lines


def test_a_module_has_a_program_only_without_a_tape():
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh())
    model.compile()
    model(torch.ones(2, 3))
    assert "no program" in viz.kernels(model).text()
    with torch.no_grad():
        model(torch.ones(2, 3))
    assert "tanh" in viz.kernels(model).text()


def test_a_plain_function_is_refused():
    with pytest.raises(TypeError, match=r"what autobit\.compile returned"):
        viz.kernels(lambda x: x)
