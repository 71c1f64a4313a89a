"""Whatever way a function reaches a value, a replay follows it or does not happen."""

import builtins
import importlib
import math
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import autobit as torch
from autobit.compiler import CompileWarning

PRELUDE = """
import abc, array, builtins, collections, contextlib, contextvars, copy, ctypes, dataclasses, enum
import fractions, functools, importlib, inspect, io, itertools, logging, math, mmap, operator, os
import pathlib, queue, random, string, sys, threading, time, types, typing, weakref
from types import SimpleNamespace as NS
import numpy as np
import autobit as torch
from autobit import nn
"""
PLAIN = "class C: pass\nc = C(); c.k = 2\n"
GROUP = "o = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=2)\n"
NEW_RATE = "o.param_groups[0]['lr'] = 3"

# The set-up, an expression that gives 2, and a change after which it gives 3.
GUARDED = {
    "format": (PLAIN, "int('{0.k}'.format(c))", "c.k = 3"),
    "stored_format": (PLAIN + "t = 'n{c.k:d}'", "int(t.format(c=c)[1])", "c.k = 3"),
    "formatter": (PLAIN + "t = '{0.k}'", "int(string.Formatter().format(t, c))", "c.k = 3"),
    "attrgetter": (PLAIN + "d, g = NS(c=c), operator.attrgetter('c.k')", "g(d)", "c.k = 3"),
    "methodcaller": ("d = {'k': 2}; g = operator.methodcaller('get', 'k')", "g(d)", "d['k'] = 3"),
    "renamed_getattr": (PLAIN + "look = getattr", "look(c, chr(107))", "c.k = 3"),
    "partial_getattr": (PLAIN + "g = functools.partial(getattr, c)", "g(chr(107))", "c.k = 3"),
    "searched_argument": (PLAIN + "def g(c): return getattr(c, chr(107))", "g(c)", "c.k = 3"),
    "searched_class": (
        "class C: k = 2\ndef g(c): return getattr(c, chr(107))", "g(C())", "C.k = 3",
    ),
    "searched_member": (
        PLAIN + "d = NS(c=c)\ndef g(d): return getattr(d.c, chr(107))", "g(d)", "c.k = 3",
    ),
    "searched_in_a_loop": (
        PLAIN + "def g(d):\n for d in [c]: return vars(d)[chr(107)]", "g(NS())", "c.k = 3",
    ),
    "reduced": (
        PLAIN + "def g(o, parts): return functools.reduce(getattr, parts, o)", "g(c, [chr(107)])",
        "c.k = 3",
    ),
    "either_dict": (
        PLAIN + "def g(a, b): return (a or b).__dict__[chr(107)]", "g(c, NS())", "c.k = 3",
    ),
    "result_of_a_call": (
        PLAIN + "def get(n): return c\ndef g(n): return getattr(get(n), n)", "g(chr(107))",
        "c.k = 3",
    ),
    "searched_type": ("class C: k = 2\nc = C()", "getattr(type(c), chr(107))", "C.k = 3"),
    "replaced_dataclass": (
        "C = dataclasses.make_dataclass('C', 'jk'); c = C(1, 2)", "dataclasses.replace(c, j=0).k",
        "c.k = 3",
    ),
    "shown_dataclass": (
        "c = dataclasses.make_dataclass('C', 'k')(2)", "int(repr(c)[-2])", "c.k = 3",
    ),
    "comparison": (
        "s = [1]; k = functools.cmp_to_key(lambda a, b: s[0] * (a - b))", "min(2, 3, key=k)",
        "s[0] = -1",
    ),
    "decorating_context": (
        "c = NS(k=2)\n@contextlib.contextmanager\ndef quiet():\n with torch.no_grad(): yield\n"
        "@quiet()\ndef g(): return c.k",
        "g()", "c.k = 3",
    ),
    "seed_not_called": ("k = 2", "k or np.random.seed(0)", "k = 3"),
    "draw_put_back": (
        "np.random.seed(1)\ndef g():\n s = np.random.get_state(); k = np.random.rand()\n"
        " np.random.set_state(s); return 2 + (k > 0.5)",
        "int(g())", "np.random.seed(0)",
    ),
    "enumerated_group": (GROUP, "[g['lr'] for n, g in enumerate(o.param_groups)][0]", NEW_RATE),
    "enumerated_pair": (GROUP, "[p[1]['lr'] for p in enumerate(o.param_groups)][0]", NEW_RATE),
    "zipped_group": (
        GROUP + "a = [{}]", "[{**g}['lr'] for b, g in zip(a, o.param_groups)][0]", NEW_RATE,
    ),
    "zipped_after_an_attribute": (
        GROUP + "a = NS(b=[{}])", "[{**g}['lr'] for b, g, c in zip(a.b, o.param_groups, a.b)][0]",
        NEW_RATE,
    ),
    "sliced_groups": (GROUP, "o.param_groups[:1][len(o.param_groups) - 1]['lr']", NEW_RATE),
    "groups_in_variables": (
        GROUP + "def g():\n a = o.param_groups; a = a[:]; b = a; return b[0]['lr']",
        "g()", NEW_RATE,
    ),
    "unpacked_groups": (GROUP + "def g():\n a, = o.param_groups; return a['lr']", "g()", NEW_RATE),
    "key_in_a_group": (
        GROUP + "a = o.param_groups[0]; a['j'] = 0", "2 + ('k' in o.param_groups[0])",
        "a['k'] = a.pop('j')",
    ),
    "either_name": (PLAIN + "def g(n): return getattr(c, n or 'j')", "g(chr(107))", "c.k = 3"),
    "format_as_key": (PLAIN + "d = {'{0.k}': 1}", "int([*d][0].format(c))", "c.k = 3"),
    "module_by_pieces": ("settings.k = 2", "getattr(settings, chr(107))", "settings.k = 3"),
    "later_import": (
        "del sys.modules['settings']", "2 + ('settings' in sys.modules)",
        "sys.modules['settings'] = settings",
    ),
    "refilled_cache": (
        "d = [2]; g = functools.lru_cache(1)(lambda n: d[0]); g(0)", "g(0)", "d[0] = 3; g(1); g(0)",
    ),
    "signature": (
        "g = lambda a, b: 0", "len(inspect.signature(g).parameters)", "g = lambda a, b, c: 0",
    ),
    "stored_hooks": (
        "class P:\n def pack(s, t): return t * s.k\np = P(); p.k = 2\n"
        "h = torch.autograd.graph.saved_tensors_hooks(p.pack, lambda t: t)\n"
        "def g(w):\n with h: return torch.autograd.grad(w * torch.ones(()), w)[0]",
        "g(torch.ones((), requires_grad=True))", "p.k = 3",
    ),
    "group_by_getter": (
        GROUP + "g = operator.attrgetter('param_groups')", "g(o)[0]['lr']", NEW_RATE,
    ),
    "vars": (PLAIN, "sum(vars(c).values())", "c.other = 1"),
    "copy": (PLAIN, "sum(copy.copy(c).__dict__.values())", "c.k = 3"),
    "deepcopy": (PLAIN, "copy.deepcopy(c).k", "c.k = 3"),
    "astuple": (
        "c = dataclasses.make_dataclass('C', 'k')(2)", "dataclasses.astuple(c)[0]", "c.k = 3",
    ),
    "getmembers": (PLAIN, "inspect.getmembers(c)[-1][1]", "c.k = 3"),
    "match": (
        "C = dataclasses.make_dataclass('C', 'k'); c = C(2)\n"
        "def g():\n match c:\n  case C(n): return n",
        "g()", "c.k = 3",
    ),
    "swapped_attribute": ("c = NS(a=1)", "getattr(c, 'k', 2)", "del c.a; c.k = 3"),
    "swapped_on_a_layer": ("c = nn.Tanh(); c.a = 1", "getattr(c, 'k', 2)", "del c.a; c.k = 3"),
    "swapped_for_the_classes": ("class C: k = 2\nc = C(); c.a = 1", "c.k", "del c.a; c.k = 3"),
    "new_in_a_module": ("m = types.ModuleType('m')", "getattr(m, 'k', 2)", "m.k = 3"),
    "module_getattr": (
        "m, d = types.ModuleType('m'), {'k': 2}; m.__getattr__ = lambda name: d[name]",
        "m.k", "d['k'] = 3",
    ),
    "sys_modules": ("settings.k = 2", "sys.modules['settings'].k", "settings.k = 3"),
    "import_function": ("settings.k = 2", "__import__('settings').k", "settings.k = 3"),
    "import_module": (
        "settings.k = 2", "importlib.import_module('sett' + chr(105) + 'ngs').k", "settings.k = 3",
    ),
    "builtins": ("builtins.SCALE = 2", "SCALE", "builtins.SCALE = 3"),
    "patched_math": ("math.SCALE = 2", "math.SCALE", "math.SCALE = 3"),
    "patched_function": ("", "torch.relu(torch.tensor(2))", "torch.relu = lambda x: x + 1"),
    "patched_functional": (
        "F = nn.functional", "F.relu(torch.tensor(2))", "F.relu = lambda x: x + 1",
    ),
    "patched_layer": (
        "m = nn.Identity()", "m(2)", "nn.Identity.forward = lambda self, x: x + 1",
    ),
    "patched_method": ("t = torch.tensor(2)", "t.relu()", "torch.Tensor.relu = lambda x: x + 1"),
    "switch": (
        "", "2 + torch.are_deterministic_algorithms_enabled()",
        "torch.use_deterministic_algorithms(True)",
    ),
    "metaclass_attribute": ("class M(type): k = 2\nclass C(metaclass=M): pass", "C.k", "M.k = 3"),
    "singleton": (
        "class M(type):\n made = {}\n def __call__(c): return c.made.setdefault(c, NS(k=2))\n"
        "class C(metaclass=M): pass\nC()",
        "C().k", "C().k = 3",
    ),
    "bases": (
        "class A: k = 2\nclass B: k = 3\nclass C(A): pass", "C.k", "C.__bases__ = (B,)",
    ),
    "class_name": ("class Ab: pass", "len(Ab.__name__)", "Ab.__name__ = 'Abc'"),
    "enum": ("class E(enum.Enum): A = 1\nE.A.k = 2", "E.A.k", "E.A.k = 3"),
    "descriptor": (
        "class D:\n def __get__(s, *_): return s.v\nd = D(); d.v = 2\nclass C: k = d",
        "C().k", "d.v = 3",
    ),
    "cached_property": (
        "class C:\n k = functools.cached_property(lambda s: s.v)\nc = C(); c.v = 2",
        "c.k", "c.v = 3; del c.k",
    ),
    "compiled_attribute": ("g = torch.compile(abs); g.k = 2", "g.k", "g.k = 3"),
    "new_compiled_attribute": ("g = torch.compile(abs)", "getattr(g, 'k', 2)", "g.k = 3"),
    "wrapper_attribute": ("g = torch.no_grad()(lambda: g.k); g.k = 2", "g()", "g.k = 3"),
    "late_cell": (
        "def make():\n def g():\n  try: return k\n  except NameError: return 2\n"
        " def assign():\n  nonlocal k; k = 3\n return g, assign\n k = 0\ng, assign = make()",
        "g()", "assign()",
    ),
    "dict_values": ("d = {'k': 2}; v = d.values()", "sum(v)", "d['k'] = 3"),
    "mapping_proxy": ("d = {'k': 2}; v = types.MappingProxyType(d)", "v['k']", "d['k'] = 3"),
    "bound_method": ("d = {'k': 2}; g = d.get", "g('k')", "d['k'] = 3"),
    "chain_map": ("d = collections.ChainMap({}, {'k': 2})", "d['k']", "d['k'] = 3"),
    "user_dict": ("d = collections.UserDict(k=2)", "d['k']", "d['k'] = 3"),
    "counter": ("d = collections.Counter()", "2 + d['k']", "d['k'] += 1"),
    "order": ("d = collections.OrderedDict(a=2, b=3)", "[*d.values()][0]", "d.move_to_end('a')"),
    "factory": (
        "d = collections.defaultdict(lambda: 2)", "d.default_factory()",
        "d.default_factory = lambda: 3",
    ),
    "attribute_dict": (
        "class D(dict): __getattr__ = dict.__getitem__\nd = D(k=2)", "d.k", "d['k'] = 3",
    ),
    "own_dict": (
        "class D(dict):\n def __init__(s): s.__dict__ = s\nd = D(); d.k = 2", "d.k", "d['k'] = 3",
    ),
    "misleading_dict": (
        "class D(dict):\n def __getitem__(*_): return 0\nd = D(k=2)", "d.get('k')", "d['k'] = 3",
    ),
    "empty_seeming_list": (
        "class L(list):\n def __iter__(s): return iter(())\nd = L([2])", "d[0]", "d[0] = 3",
    ),
    "number_with_attribute": ("class N(float): pass\nn = N(1); n.k = 2", "n.k", "n.k = 3"),
    "exception": ("e = ValueError(); e.k = 2", "e.k", "e.k = 3"),
    "memoryview": ("b = bytearray([2]); v = memoryview(b)", "v[0]", "b[0] = 3"),
    "record": ("a = np.array([(2,)], [('k', int)]); r = a[0]", "int(r['k'])", "a['k'] = 3"),
    "mask": (
        "a = np.ma.array([1, 1, 1], mask=[0, 0, 1])", "int(a.sum())", "a.mask[2] = False",
    ),
    "weak_proxy": (PLAIN + "p = weakref.proxy(c)", "p.k", "c.k = 3"),
    "weak_dict": (PLAIN + "d = weakref.WeakKeyDictionary({c: 2})", "d[c]", "d[c] = 3"),
    "thread_local": ("t = threading.local(); t.k = 2", "t.k", "t.k = 3"),
    "event": ("e = threading.Event()", "2 + e.is_set()", "e.set()"),
    "under_a_lock": (
        PLAIN + "lock = threading.Lock()\ndef g():\n with lock: return c.k", "g()", "c.k = 3",
    ),
    "context_default": (
        "d = [2]; v = contextvars.ContextVar('v', default=d)", "v.get()[0]", "d[0] = 3",
    ),
    "logger_level": (
        "logging.getLogger('sweep').setLevel(2)", "logging.getLogger('sweep').level",
        "logging.getLogger('sweep').setLevel(3)",
    ),
    "argv": ("sys.argv = ['a', 'b']", "len(sys.argv)", "sys.argv.append('c')"),
    "environment_scan": (
        "", "2 + sum(x == 'SWEEP' for x in os.environ)", "os.environ['SWEEP'] = ''",
    ),
    "fraction": ("q = fractions.Fraction(2)", "int(q)", "q = fractions.Fraction(3)"),
    "path": ("p = pathlib.PurePosixPath('ab')", "len(p.name)", "p = pathlib.PurePosixPath('abc')"),
    "single_dispatch": (
        "g = functools.singledispatch(lambda x: 2)", "g(1)", "g.register(int, lambda x: 3)",
    ),
    "parameter_dict": (
        "m = nn.ParameterDict(); m[chr(107)] = 2", "[*m.values()][0]", "m[chr(107)] = 3",
    ),
    "keywords": (GROUP + "def g(lr, **_): return lr", "g(**o.param_groups[0])", NEW_RATE),
    "group_items": (GROUP, "[v for g in o.param_groups for v in g.values()][1]", NEW_RATE),
    "group_get": (GROUP, "[g.get('lr') for g in o.param_groups][0]", NEW_RATE),
    "group_elsewhere": (GROUP + "g = o.param_groups[0]", "o.zero_grad() or NS(**g).lr", NEW_RATE),
    "group_in_a_checkpoint": (
        GROUP, "[*[*o.state_dict().values()][1][0].values()][1]", NEW_RATE,
    ),
    "group_in_text": (GROUP, "2 + ('lr: 3' in repr(o))", NEW_RATE),
    "schedule_checkpoint": (
        GROUP + "s = torch.optim.lr_scheduler.StepLR(o, 7)",
        "2 + (1 in list(s.state_dict().values())[:4])", "s.step()",
    ),
    "registered_divergence": (
        "class N(torch.distributions.Normal): pass\nn = N(0.0, 1.0)",
        "2 + torch.distributions.kl_divergence(n, n)",
        "torch.distributions.kl.register_kl(N, N)(lambda p, q: torch.ones(()))",
    ),
}  # fmt: skip
REFUSED = {
    "ctypes": ("v = ctypes.c_int(2)", "v.value", "v.value = 3"),
    "mapped_memory": ("m = mmap.mmap(-1, 1); m[0] = 2", "m[0]", "m[0] = 3"),
    "queue": ("q = queue.SimpleQueue()", "2 + q.qsize()", "q.put(0)"),
    "lock": ("lock = threading.Lock()", "2 + lock.locked()", "lock.acquire()"),
    "text": ("t = io.StringIO('2')", "int(t.getvalue())", "t.write('3')"),
    "subclasses": ("class A: pass", "2 + len(A.__subclasses__())", "class B(A): pass"),
    "ufunc_of_a_closure": (
        "d = [2]; g = np.frompyfunc((lambda d: lambda x: d[0])(d), 1, 1)", "g(0)", "d[0] = 3",
    ),
    "checkpoint": (
        "torch.save(torch.tensor(2), 'k.pt')", "torch.load('k.pt')",
        "torch.save(torch.tensor(3), 'k.pt')",
    ),
    "existence": ("", "2 + os.path.exists('flag')", "open('flag', 'w').close()"),
}  # fmt: skip
# The set-up, and an expression that differs from call to call.
MOVING = {
    "bit_generator": ("b = np.random.PCG64(0)", "np.random.Generator(b).random()"),
    "raw_bits": ("b = np.random.PCG64(0)", "b.random_raw() / 2**64"),
    "spawned": ("s = np.random.SeedSequence(0)", "np.random.default_rng(s.spawn(1)[0]).random()"),
    "bound_draw": ("g = np.random.default_rng(0).random", "g()"),
    "partial_draw": ("g = functools.partial(random.random)", "g()"),
    "mapped_draw": ("r = random.Random(0)", "next(map(r.getrandbits, [20]))"),
    "fresh_entropy": ("", "np.random.default_rng().random()"),
    "partial_clock": (
        "t = time.perf_counter_ns(); g = functools.partial(time.perf_counter_ns)", "g() - t",
    ),
    "lines": ("t = io.StringIO('\\n'.join('12345678'))", "int(next(t))"),
    "generator": ("g = (n for n in range(9))", "next(g)"),
    "bound_next": ("g = itertools.count().__next__", "g()"),
    "python_iterator": (
        "class I:\n n = 0\n def __next__(s):\n  s.n += 1; return s.n\ni = I()", "next(i)",
    ),
    "class_counter": ("class C: n = 0\ndef g():\n C.n += 1; return C.n", "g()"),
    "module_counter": (
        "def g():\n settings.n = getattr(settings, 'n', 0) + 1; return settings.n", "g()",
    ),
    "other_thread": (
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n"
        "pool.submit(int).result()",
        "pool.submit(torch.rand, ()).result()",
    ),
}  # fmt: skip


@pytest.fixture
def program(monkeypatch, tmp_path):
    """Define `f`, with all that the sweeps patch put back afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "settings", types.ModuleType("settings"))
    monkeypatch.setitem(os.environ, "SWEEP", "")
    del os.environ["SWEEP"]
    for owner, name in [
        (builtins, "SCALE"), (math, "SCALE"), (sys, "argv"), (torch, "relu"),
        (torch.nn.functional, "relu"), (torch.nn.Identity, "forward"), (torch.Tensor, "relu"),
    ]:  # fmt: skip
        monkeypatch.setattr(owner, name, getattr(owner, name, None), raising=False)

    def define(set_up, expression):
        scope = {"settings": sys.modules["settings"], "__name__": "sweep"}
        exec(f"{PRELUDE}{set_up}\ndef f(x): return x * ({expression})", scope)
        return scope

    yield define
    torch.use_deterministic_algorithms(False)


def _before_and_after(function, scope, change):
    values = [function(torch.ones(())).item() for _ in range(4)]
    exec(change, scope)
    return values + [function(torch.ones(())).item() for _ in range(4)]


@pytest.mark.parametrize(("set_up", "expression", "change"), GUARDED.values(), ids=GUARDED)
def test_a_change_is_followed_by_replays(program, set_up, expression, change):
    scope = program(set_up, expression)
    function = torch.compile(scope["f"], fullgraph=True)
    assert _before_and_after(function, scope, change) == [2] * 4 + [3] * 4
    assert function.explain().replays


@pytest.mark.parametrize(("set_up", "expression", "change"), REFUSED.values(), ids=REFUSED)
@pytest.mark.usefixtures("never_deferred")
def test_what_cannot_be_guarded_runs_eagerly(program, set_up, expression, change):
    scope = program(set_up, expression)
    with pytest.warns(CompileWarning):
        assert _before_and_after(torch.compile(scope["f"]), scope, change) == [2] * 4 + [3] * 4


@pytest.mark.parametrize(("set_up", "expression"), MOVING.values(), ids=MOVING)
@pytest.mark.usefixtures("never_deferred")
def test_what_moves_on_runs_eagerly(program, set_up, expression):
    scope = program(set_up, expression)
    function = torch.compile(scope["f"])
    with pytest.warns(CompileWarning):
        assert len({function(torch.ones((), dtype=torch.float64)).item() for _ in range(6)}) == 6


ARGUMENTS = {
    "named_tuple": ("class P(typing.NamedTuple): n: int\nP.k = 2; a = P(1)", "a.k", "P.k = 3"),
    "enum": ("class E(enum.Enum): A = 1\na = E.A; a.k = 2", "a.k", "a.k = 3"),
    "number": ("class N(float):\n def __repr__(s): return 'n'\na = N(2)", "float(a)", "a = N(3)"),
    "format": (PLAIN + "a = '{0.k}'", "int(a.format(c))", "c.k = 3"),
    "tensor_class": ("class T(nn.Parameter): k = 2\na = T(torch.ones(1))", "a.k", "T.k = 3"),
    "address": (
        "a, b = torch.ones(1), torch.ones(1); d = {id(b): 3}", "d.get(id(a), 2)", "a = b",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("set_up", "expression", "change"), ARGUMENTS.values(), ids=ARGUMENTS)
def test_what_an_argument_leads_to(program, set_up, expression, change):
    scope = program(f"{set_up}\ndef g(x, a): return x * ({expression})", "0")
    function = torch.compile(scope["g"], fullgraph=True)
    values = _before_and_after(lambda x: function(x, scope["a"]), scope, change)
    assert values == [2] * 4 + [3] * 4


@pytest.mark.parametrize(
    "body",
    [
        "from .config import SCALE; return SCALE",
        "from . import config; return config.SCALE",
        "from ..inner.config import SCALE; return SCALE",
        "return importlib.import_module('.config', __package__).SCALE",
    ],
)
def test_an_import_inside_the_function(body, tmp_path, monkeypatch):
    (folder := tmp_path / tmp_path.name / "inner").mkdir(parents=True)
    (folder / "config.py").write_text("SCALE = 2")
    (folder / "model.py").write_text(f"import importlib\ndef scale():\n    {body}")
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module(f"{tmp_path.name}.inner.model")
    function = torch.compile(lambda x: x * model.scale(), fullgraph=True)
    scope = {"sys": sys, "name": f"{tmp_path.name}.inner.config"}
    assert _before_and_after(function, scope, "sys.modules[name].SCALE = 3") == [2] * 4 + [3] * 4


LIVE = {
    "loop": "for g in o.param_groups: nn.utils.clip_grad_norm_(g['params'], 9)",
    "index": "nn.utils.clip_grad_norm_(o.param_groups[0]['params'], 9)",
    "comprehension": "[p.grad.clamp_(max=9) for g in o.param_groups for p in g['params']]",
    "enumerate": "for n, g in enumerate(o.param_groups, 1): g['params'][n - 1]",
    "zip": "[g['params'] for p, g in zip(w, o.param_groups, strict=True)]",
    "last": "o.param_groups[len(o.param_groups) - 1]['params']",
    "variable": "groups = o.param_groups; (g,) = groups; g['params'], groups[0]['params']",
    "slice": "for g in list(o.param_groups)[:1]: 'name' in g",
    "reversed": "for g in reversed(o.param_groups): g['params']",
    "dataclass": "dataclasses.replace(config, k=2)",
    "norms": "nn.RMSNorm(1)(w), nn.functional.group_norm(w[None], 1, eps=1e-3)",
    "other_dict": "w.grad *= {'lr': 1}['lr']",
    "library_by_name": "getattr(nn.functional, 're' + chr(108) + 'u')(w)",
    "distribution": "torch.distributions.Normal(w, 1, validate_args=False).expand([2])",
    "searching": "(lambda c: getattr(c, chr(107)))(NS(k=1))",
}


@pytest.mark.parametrize("line", LIVE.values(), ids=LIVE)
def test_the_rate_stays_live_while_the_step_cannot_read_it(program, line):
    scope = program(
        "w = torch.zeros(1, requires_grad=True); o = torch.optim.SGD([w], lr=1)\n"
        "s = torch.optim.lr_scheduler.ExponentialLR(o, 0.5)\n"
        "config = dataclasses.make_dataclass('Config', 'k')(1)\n"
        f"def step():\n o.zero_grad(); w.sum().backward()\n {line}\n o.step(); s.step()",
        "0",
    )
    step = torch.compile(scope["step"], fullgraph=True)
    for _ in range(6):
        step()
    assert (scope["w"].item(), step.explain().replays) == (2**-5 - 2, 4)


@pytest.mark.parametrize("is_lasting", [False, True])
def test_a_rate_that_the_step_changes_and_puts_back(is_lasting):
    weight = torch.zeros((), requires_grad=True)
    lasting = torch.optim.SGD([weight], 1.0)

    @torch.compile(fullgraph=True)
    def step():
        optimizer, weight.grad = (
            lasting if is_lasting else torch.optim.SGD([weight], 1.0),
            torch.ones(()),
        )
        for factor in 4, 0.25:
            optimizer.param_groups[0]["lr"] *= factor
            optimizer.step()

    for _ in range(4):
        step()
    assert (weight.item(), step.explain().replays) == (-20, 2)


@pytest.mark.usefixtures("never_deferred")
def test_a_scheduler_that_the_step_makes():
    @torch.compile
    def step(x):
        optimizer = torch.optim.SGD([z := x.clone().requires_grad_()], 1.0)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for _ in range(2):
            z.backward(), optimizer.step(), scheduler.step()
        return z.detach()

    with pytest.warns(CompileWarning):
        assert [step(torch.zeros(())).item() for _ in range(3)] == [-2] * 3


def test_a_returned_dict_of_the_state_is_that_dict():
    features = {"last": torch.zeros(())}

    @torch.compile(fullgraph=True)
    def function(x):
        features["last"] = x * 2
        return features

    for n in range(3):
        assert function(torch.tensor(float(n))) is features
        assert features["last"].item() == 2 * n


def test_each_thread_is_told_which_it_is():
    @torch.compile(fullgraph=True)
    def function(x):
        return x * (2 if threading.current_thread() is first else 3)

    def calls():
        return [function(torch.ones(())).item() for _ in range(3)]

    first = threading.current_thread()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert (calls(), pool.submit(calls).result(), calls()) == ([2] * 3, [3] * 3, [2] * 3)
    assert function.explain().replays == 5


@pytest.mark.usefixtures("never_deferred")
def test_a_group_that_the_step_updates():
    weight = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 1.0)

    @torch.compile
    def step(**options):
        optimizer.param_groups[0].update(options)
        weight.grad = torch.ones(1)
        optimizer.step()

    with pytest.warns(CompileWarning, match="the function changes"):
        for rate in [1.0, 0.25] * 4:
            step(lr=rate)
    assert weight.item() == -5


@pytest.mark.parametrize("use", ["weight.grad.item()", "scale.fill_(2).item()"])
def test_a_scheduler_that_uses_the_tensors_of_the_step(use):
    weight, scale = torch.zeros(1, requires_grad=True), torch.ones(())
    optimizer, scope = torch.optim.SGD([weight], 1.0), {"weight": weight, "scale": scale}
    rate = eval(f"lambda epoch: {use} if epoch else 1", scope)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)

    @torch.compile(fullgraph=True)
    def step():
        (weight * scale).sum().backward()
        scheduler.step()

    with pytest.raises(RuntimeError, match="steps a scheduler that"):
        step()


def test_no_code_of_the_users_runs_but_what_eager_mode_runs():
    asked = []

    def ask(self, name):
        asked.append(name)
        raise KeyError(name)

    class Meta(type):
        __getattr__ = ask

    class Curious(metaclass=Meta):
        __getattr__ = ask
        __class__ = property(lambda self: ask(self, "__class__"))

        def __call__(self, x, *others):
            return x * 2 if state else x

    class Slotted:
        __slots__ = ("state",)
        __getattr__ = __getattribute__ = ask

    class Watchful:
        __getattribute__ = ask

    class Row(tuple):
        __getattr__ = ask

    class Lazy(types.ModuleType):
        __getattribute__ = ask

    class Layer(torch.nn.Identity):
        def __getattr__(self, name):
            asked.append(name)
            return super().__getattr__(name)

    state = [Curious(), Curious, Slotted(), Watchful(), Row(), Lazy("lazy")]
    function, layer = torch.compile(Curious(), fullgraph=True), Layer()
    asked.clear()
    layer = torch.compile(layer, fullgraph=True)
    for _ in range(3):
        assert function(layer(torch.ones(())), *state).item() == 2
    assert (asked, function.explain().replays) == ([], 2)


def test_a_computed_name_does_not_lead_through_a_large_package():
    import scipy.stats

    holder = types.SimpleNamespace(inner=types.SimpleNamespace(k=2))

    @torch.compile(fullgraph=True)
    def function(x):
        return x * getattr(holder.inner, chr(107)) if scipy.stats else x

    assert [function(torch.ones(())).item() for _ in range(2)] == [2, 2]
    assert len(function._latest.facts) < 100


def test_a_computed_name_on_one_object_leaves_the_others_free():
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer0, self.log = torch.nn.Identity(), types.SimpleNamespace(count=0)

        def forward(self, x):
            return getattr(self, f"layer{0}")(x) * 2

    model = torch.compile(Net(), fullgraph=True)
    for model.log.count in range(4):
        assert model(torch.ones(())).item() == 2
    assert model.explain().replays == 3


def test_a_silent_logger_and_a_warning_do_not_stop_replays(program):
    scope = program(
        "import warnings\nlog = logging.getLogger('sweep.silent'); log.setLevel(50)\n"
        "def g():\n log.debug('step'); warnings.warn('once'); return 2",
        "g()",
    )
    function = torch.compile(scope["f"], fullgraph=True)
    with pytest.warns(UserWarning, match="once"):
        assert [function(torch.ones(())).item() for _ in range(4)] == [2] * 4
    assert function.explain().replays == 2
