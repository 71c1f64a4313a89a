"""The notebooks run, and each asserts its own result. What is stored in them reads as it is."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def complaints(notebook):
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    return [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]


def test_the_manual_lists_them_all():
    page = (ROOT / "docs" / "pictures.md").read_text("utf-8")
    assert re.findall(r"\(\.\./notebooks/(.+?)\)", page) == [path.name for path in NOTEBOOKS]


@each_notebook
def test_stored_outputs_are_small_and_clean(path):
    notebook = nbformat.read(path, as_version=4)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("assert " in cell.source for cell in cells)
    assert complaints(notebook) == []
    assert not re.search(r"[\s\"'(]/(tmp|home|Users|var)/|site-packages", path.read_text("utf-8"))
    assert not any("\r" in x.get("text", "") for cell in cells for x in cell.outputs)
    assert path.stat().st_size < 200_000


@pytest.mark.slow
@each_notebook
def test_it_runs(path, tmp_path, monkeypatch):
    for setting in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(setting, str(tmp_path))
    # BLAS threads that spin while other tests hold the cores make small products very slow.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}}).execute()
    assert [x for x in complaints(notebook) if "Warning" in x.get("text", "")] == []
