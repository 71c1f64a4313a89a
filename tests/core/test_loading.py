"""Loading on first need is safe from any number of threads."""

import ast
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import autobit
from autobit.core.loading import load_module, on_first_need, turn

PACKAGE = Path(autobit.__file__).parent
# The mechanism itself, and unpickling, which runs the user's own module as `pickle` would.
MAY_IMPORT_BY_NAME = {"core/loading.py", "library/names.py"}


def bypasses(source, may_import_by_name=False):
    """The lines that import at run time in another way than `core/loading.py` asks."""
    tree, lines = ast.parse(source), set()
    for function in ast.walk(tree):
        if not isinstance(function, ast.FunctionDef):
            continue
        takes_turns = "on_first_need" in map(ast.unparse, function.decorator_list)
        for node in ast.walk(function):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                names = [getattr(node, "module", None) or x.name for x in node.names]
                skips_a_package = any("." in x and not x.startswith("autobit.") for x in names)
                if skips_a_package or not takes_turns:
                    lines.add(node.lineno)
    for node in () if may_import_by_name else ast.walk(tree):
        if {getattr(node, x, None) for x in ("attr", "id")} & {"import_module", "__import__"}:
            lines.add(node.lineno)
    return sorted(lines)


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("def f():\n import scipy", [2]),
        ("class A:\n def f(self):\n  from autobit import nn", [3]),
        ("@on_first_need\ndef f():\n import scipy.fft", [3]),
        ("@on_first_need\ndef f():\n from scipy.fft import fft", [3]),
        ("f = lambda: importlib.import_module('scipy')", [1]),
        ("import scipy.fft\n@on_first_need\ndef f():\n from scipy import fft", []),
    ],
)
def test_the_search_for_bypasses(source, lines):
    assert bypasses(source) == lines


@pytest.mark.slow
def test_no_import_bypasses_the_mechanism():
    files = {x.relative_to(PACKAGE).as_posix(): x.read_text("utf-8") for x in PACKAGE.rglob("*.py")}
    found = {name: bypasses(text, name in MAY_IMPORT_BY_NAME) for name, text in files.items()}
    assert not {name: lines for name, lines in found.items() if lines}, "see core/loading.py"


def is_free():
    def take():
        if taken := turn.acquire(blocking=False):
            turn.release()
        return taken

    with ThreadPoolExecutor(1) as other:
        return other.submit(take).result()


def test_threads_that_arrive_together_load_once():
    start, runs = threading.Barrier(4), []

    @on_first_need
    def load():
        runs.append(is_free())
        return object()

    def need(_):
        start.wait()
        return load()

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(need, range(4)))) == 1
    assert runs == [False]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ModuleNotFoundError])
def test_a_load_that_fails_gives_up_its_turn_and_is_made_again(error):
    errors = [error]

    @on_first_need
    def load():
        if errors:
            raise errors.pop()
        return "loaded"

    with pytest.raises(error):
        load()
    assert is_free() and load() == "loaded"


def test_a_load_that_clashes_with_an_import_of_the_users_is_made_again():
    errors = [RuntimeError("deadlock detected")]

    def load():
        if errors:
            raise errors.pop()
        return "loaded"

    with ThreadPoolExecutor(1) as other:
        assert other.submit(on_first_need(load)).result() == "loaded"


def test_what_is_loaded_needs_no_turn():
    load = on_first_need(object)
    expected = load(), load_module("json.decoder")
    with ThreadPoolExecutor(1) as other, turn:
        assert other.submit(lambda: (load(), load_module("json.decoder"))).result(30) == expected


def test_load_module_follows_sys_modules(monkeypatch):
    load_module("json")
    monkeypatch.setitem(sys.modules, "json", other := types.ModuleType("json"))
    assert load_module("json") is other


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "everything_at_once",
        "numba_imports_scipy",
        "the_user_imports_scipy",
        "the_user_imports_autobit",
        pytest.param("fork_while_loading", marks=pytest.mark.posix),
    ],
)
def test_first_use_in_a_fresh_process(name):
    command = [sys.executable, str(Path(__file__).with_name("first_use.py")), name]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (finished.returncode, finished.stderr) == (0, "")
