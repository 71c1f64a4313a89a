"""A replay is never stale, whichever way the function reaches a value."""

import dataclasses
import functools
import os
import subprocess
import sys
import types

import numpy as np
import pytest

import autobit as torch

# Each defines `f(x)`. The last line changes what it computes.
PROGRAMS = {
    "global": "k = 2\ndef f(x): return x * k\nk = 3",
    "global_type": "k = 1\ndef f(x): return x.long() * k\nk = 1.0",
    "sign_of_zero": "k = 0.0\ndef f(x): return x / k\nk = -0.0",
    "hidden_builtin": "def f(x): return abs(x)\nabs = torch.neg",
    "helper": "def g(x): return x\ndef f(x): return g(x) + 1\ng = torch.sin",
    "helper_global": "k = 2\ndef g(): return k\ndef f(x): return x * g()\nk = 3",
    "default": "def f(x, k=2): return x * k\nf.__defaults__ = (3,)",
    "code": "def f(x): return x * 2\nf.__code__ = (lambda x: x * 3).__code__",
    "closure": "f = (lambda k: lambda x: x * k)(2)\nf.__closure__[0].cell_contents = 3",
    "function_attribute": "def f(x): return x * getattr(f, 'k', 2)\nf.k = 3",
    "attribute": "c = Namespace(a=Namespace(k=2))\ndef f(x): return x * c.a.k\nc.a.k = 3",
    "new_attribute": "c = Namespace()\ndef f(x): return x * getattr(c, 'k', 2)\nc.k = 3",
    "computed_name": "c, n = Namespace(k1=2), 1\ndef f(x): return x * getattr(c, f'k{n}')\n"
    "c.k1 = 3",
    "class_attribute": "class C: k = 2\nc = C()\ndef f(x): return x * c.k\nC.k = 3",
    "hidden_class_attribute": "class C: k = 2\nc = C()\ndef f(x): return x * c.k\nc.k = 3",
    "base_class": "class B: k = 2\nclass C(B): pass\ndef f(x): return x * C.k\nB.k = 3",
    "method": "class C:\n def __call__(s, x): return x * 2\nf = C()\nC.__call__ = lambda s, x: -x",
    "property": "class C:\n k = property(lambda s: s._k)\nc = C(); c._k = 2\n"
    "def f(x): return x * c.k\nc._k = 3",
    "slot": "class C: __slots__ = 'k',\nc = C(); c.k = 2\ndef f(x): return x * c.k\nc.k = 3",
    "dict_entry": "c = {'a': {'k': 2}}\ndef f(x): return x * c['a']['k']\nc['a']['k'] = 3",
    "new_entry": "c = {}\ndef f(x): return x * c.get('k', 2)\nc['k'] = 3",
    "list_item": "c = [1, 2]\ndef f(x): return x * sum(c)\nc[1] = 3",
    "list_length": "c = [1, 2]\ndef f(x): return x * sum(c)\nc.append(3)",
    "set": "c = {1}\ndef f(x): return x * (2 in c)\nc.add(2)",
    "partial": "c = [2]\nf = functools.partial(lambda c, x: x * c[0], c)\nc[0] = 3",
    "rebound_tensor": "t = torch.ones(3)\ndef f(x): return x * t\nt = torch.zeros(3)",
    "written_tensor": "t = torch.ones(3)\ndef f(x): return x * t\nt.add_(1)",
    "rebound_data": "t = torch.ones(3)\ndef f(x): return x * t\nt.data = torch.zeros(3)",
    "reshaped_tensor": "t = torch.ones(3)\ndef f(x): return x * t\nt.unsqueeze_(1)",
    "tensor_attribute": "t = torch.ones(3)\ndef f(x): return x * getattr(t, 'k', 2)\nt.k = 3",
    "array": "a = np.ones(3)\ndef f(x): return x * torch.tensor(a)\na[1] = 3",
    "array_item": "a = np.ones(3)\ndef f(x): return x * float(a[1])\na[1] = 3",
    "memoized": "g = functools.cache(lambda: torch.randn(3))\ndef f(x): return x * g()\n"
    "g.cache_clear()",
    "memoized_table": "g = functools.lru_cache(2)(lambda: {'k': 2})\n"
    "def f(x): return x * g()['k']\ng()['k'] = 3",
    "lazy_buffer": "c = {}\ndef f(x):\n if not c: c['t'] = torch.randn(3)\n return x * c['t']\n"
    "c.clear()",
    "inner_import": "def f(x):\n import settings\n return x * settings.k\nsettings.k = 3",
    "environment": "from os import getenv\ndef f(x): return x * int(getenv('SCALE'))\n"
    "os.environ['SCALE'] = '3'",
    "default_dtype": "def f(x): return x * torch.ones(3)\ntorch.set_default_dtype(torch.float64)",
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_change_is_followed(like_eager, monkeypatch, program):
    definition, _, change = program.rpartition("\n")

    def script(compile):
        settings = types.ModuleType("settings")
        settings.k = 2
        monkeypatch.setitem(sys.modules, "settings", settings)
        monkeypatch.setenv("SCALE", "2")
        scope = {"torch": torch, "np": np, "os": os, "functools": functools, "settings": settings}
        scope["Namespace"] = types.SimpleNamespace
        exec(definition, scope)
        function, x = compile(scope["f"]), torch.tensor([1.0, -2.0, 3.0])
        try:
            yield from [function(x) for _ in range(3)]
            exec(change, scope)
            yield from [function(x) for _ in range(3)]
        finally:
            torch.set_default_dtype(torch.float32)

    like_eager(script)


def test_state_that_the_code_does_not_read_may_change_freely():
    @dataclasses.dataclass
    class Loop:
        optimizer: torch.optim.Optimizer
        history: list
        batches: object
        step: int = 0

        @torch.compile(fullgraph=True)
        def advance(self, x):
            assert x.dim() == 1, "pytest rewrites this line"
            self.optimizer.step()
            return x * (2 if hasattr(self, "optimizer") else 3)

    loop = Loop(torch.optim.SGD([torch.ones(1, requires_grad=True)]), [], iter(range(9)))
    for loop.step in range(6):
        loop.history.append(loop.advance(torch.ones(2)).tolist())
    assert loop.history == [[2, 2]] * 6
    assert loop.advance.explain().replays == 5


def test_an_equal_number_in_a_new_object_is_no_change():
    scale = None
    function = torch.compile(lambda x: x * scale)
    for _ in range(4):
        scale = float("2.5")
        function(torch.ones(2))
    assert function.explain().replays == 3


MAIN = """
import autobit as torch

class Settings:
    scale = 2

@torch.compile(fullgraph=True)
def f(x):
    return x * Settings.scale + shift

for Settings.scale, shift in [(2, 0), (2, 0), (3, 0), (3, 1), (3, 1)]:
    print(f(torch.ones(())).item())
print(f.explain().replays)
"""


def test_code_in_main_without_a_file():
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", MAIN], text=True)
    assert output.split() == ["2.0", "2.0", "3.0", "4.0", "4.0", "1"]
