import re
import subprocess
import sys
import textwrap

import pytest

import autobit
from autobit.cli import main
from autobit.version import RELEASE


def python(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)


def run(folder, source):
    (folder / "script.py").write_text(textwrap.dedent(source))
    result = python("-m", "autobit", "run", "script.py", cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"autobit {RELEASE}\n"


@pytest.mark.parametrize("arguments", [[], ["run"], ["run", "absent.py"]])
def test_a_bad_command_line(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "error" in capsys.readouterr().err and "torch" not in sys.modules


@pytest.mark.parametrize("target", [["script.py"], ["-m", "script"]])
def test_a_script_runs_as_under_python(target, tmp_path):
    (tmp_path / "sibling.py").write_text("import torch")
    (tmp_path / "script.py").write_text(
        "import sys, sibling\n"
        "print(__name__, sys.argv[1:], sibling.torch.__name__, 'autobit.demo' in sys.modules)\n"
        "sys.exit(3)"
    )
    result = python("-m", "autobit", "run", *target, "-m", "--help", "--", "x", cwd=tmp_path)
    assert result.stdout == "__main__ ['-m', '--help', '--', 'x'] torch False\n"
    assert result.returncode == 3


def test_torch_is_autobit(tmp_path):
    source = """
        import torch.nn.functional as F, torch.backends.cudnn, torch.nn.modules.linear
        from torch.cuda.amp import GradScaler
        from torch.optim.adamw import AdamW
        from torch.nn.modules import Module
        from torch.nn.modules.activation import PReLU
        import autobit, autobit.nn.functional

        assert torch is autobit and F is autobit.nn.functional
        assert F.__spec__.name == "autobit.nn.functional"
        assert AdamW is autobit.optim.AdamW and GradScaler is autobit.cuda.amp.GradScaler
        assert torch.__version__ >= "2.9" and "autobit" in torch.__version__
        for statement in "import torch.absent", "from torch.nn import Absent", "torch.absent":
            try:
                exec(statement)
            except (ImportError, AttributeError) as error:
                print("autobit" in str(error))
    """
    assert run(tmp_path, source) == "True\n" * 3


def test_a_spawned_worker_gets_autobit(tmp_path):
    source = """
        import torch
        import torch.multiprocessing as mp

        def work(x):
            return torch.__name__, x * 2

        if __name__ == "__main__":
            with mp.get_context("spawn").Pool(1) as pool:
                name, y = pool.apply_async(work, [torch.ones(1)]).get(120)
            print(name, y.item())
    """
    assert run(tmp_path, source) == "torch 2.0\n"


def test_safetensors_torch(tmp_path):
    source = """
        import torch
        from safetensors import safe_open
        from safetensors.torch import load_file, load_model, save_file, save_model

        save_file({"z": torch.tensor([1j, 2j]).conj()}, "z.safetensors", {"by": "me"})
        assert load_file("z.safetensors")["z"].tolist() == [-1j, -2j]
        with safe_open("z.safetensors", framework="pt") as file:
            assert (file.keys(), file.metadata()) == (["z"], {"by": "me"})
            assert file.get_tensor("z")[1] == file.get_slice("z")[1] == -2j
        first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
        save_model(first, "model.safetensors")
        load_model(second, "model.safetensors")
        assert torch.equal(first.weight, second.weight)
    """
    run(tmp_path, source)


def test_it_is_too_late_once_pytorch_is_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", textwrap)
    with pytest.raises(RuntimeError, match="already imported"):
        autobit.install_as_torch()


@pytest.mark.slow
def test_the_demo_learns():
    result = python("-m", "autobit", "demo")
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"([\d.]+)%", result.stdout.splitlines()[-1])[1]) >= 96


def test_an_extension_that_needs_pytorchs_library_is_explained(tmp_path):
    (tmp_path / "script.py").write_text("raise ImportError('libc10.so: cannot open it')")
    assert (
        "compiled against PyTorch" in python("-m", "autobit", "run", tmp_path / "script.py").stderr
    )
