import io
import json
import sys

import pytest
import safetensors.numpy

import autobit as ab
from autobit.serialization import CheckpointError


def test_the_shown_values_are_written(tmp_path):
    z = ab.tensor([[1 + 2j, 3 - 4j]])
    state = {"h": z.mH, "imag": z.conj().imag, "step": ab.tensor(7), "none": ab.empty(0, 2)}
    path = tmp_path / "model.safetensors"
    ab.save(state, path)
    expected = {"h": [[1 - 2j], [3 + 4j]], "imag": [[-2, 4]], "step": 7, "none": []}
    for loaded in safetensors.numpy.load_file(path), ab.load(path):
        assert {name: x.tolist() for name, x in loaded.items()} == expected
    assert ab.load(path)["step"].add_(1).item() == 8


def test_bfloat16_is_read_and_truncation_is_refused():
    header = json.dumps({"x": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    data = len(header).to_bytes(8, "little") + header + b"\xc0\x3f"
    x = ab.load(io.BytesIO(data))["x"]
    assert (x.dtype, x.tolist()) == (ab.bfloat16, [1.5])
    with pytest.raises(CheckpointError, match="truncated"):
        ab.load(io.BytesIO(data[:-1]))


@pytest.mark.parametrize("obj", [[], {"epoch": 3}, {"z": ab.ones(1, dtype=ab.complex128)}])
def test_what_the_format_cannot_hold(obj, tmp_path):
    with pytest.raises(ValueError, match=r"use a \.pt file"):
        ab.save(obj, tmp_path / "x.safetensors")
    assert not list(tmp_path.iterdir())


def test_without_the_library(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ModuleNotFoundError, match="pip install safetensors"):
        ab.save({}, tmp_path / "x.safetensors")
