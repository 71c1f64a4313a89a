"""`__torch_function__` of objects that are no tensors, and of modes."""

import subprocess
import sys
import threading

import pytest

import autobit as ab
from autobit import overrides
from autobit.nn import functional as F


class Echo:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, types, args, kwargs


class Noting(overrides.TorchFunctionMode):
    def __init__(self):
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.calls.append(func)
        return func(*args, **kwargs)


class AddingOne(overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs)
        return result + 1 if func is ab.Tensor.mul else result


def test_an_object_gets_the_call_as_it_was_made():
    echo, x = Echo(), ab.ones(2)
    assert ab.mean(echo, axis=0) == (ab.mean, (Echo,), (echo,), {"axis": 0})
    assert ab.stack([x, echo])[0] is ab.stack
    assert F.linear(x, weight=echo)[0] is F.linear
    assert (x @ echo)[0] is ab.Tensor.matmul
    assert overrides.is_tensor_like(echo) and not overrides.is_tensor_like(1)


# Each function is tried as the first that meets such an object, with the arming itself held back.
FIRST_CALLS = """
import sys
import autobit as ab
from autobit.core import gates
from autobit.nn import functional as F

class Echo:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func

class Armed(BaseException): pass

def arm():
    raise Armed(sys._getframe(2).f_back.f_code.co_name)

echo, x, real_arm, gates.arm = Echo(), ab.ones(2), gates.arm, arm
for name in dir(ab):
    getattr(ab, name) if name in ab._rare_ops.FAMILY_OF else None
ab.special, ab.fft, ab.linalg
calls = [(e.function, echo) for source in gates.entries[1:] for e in source() if e.asks == 2]
calls += [(getattr(x, name), echo) for name in "add mul sub div matmul __mul__ maximum".split()]
calls += [(ab.add, x, echo), (ab.maximum, x, echo), (ab.cat, [x, echo]), (F.conv1d, x, echo)]
assert len(calls) > 500
for function, *args in calls:
    try:
        function(*args)
    except Armed as caller:
        assert caller.args == ("<module>",), function
    except TypeError as error:
        assert "binary.<locals>" in function.__code__.co_qualname, (function, error)
    else:
        print(function.__name__)
gates.arm = real_arm
assert not gates.armed and ab.diag(echo) is ab.diag and ab.sin(echo) is ab.sin
"""


@pytest.mark.slow
def test_the_first_call_with_an_object_finds_it():
    command = [sys.executable, "-W", "ignore::UserWarning", "-c", FIRST_CALLS]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("", "")


def test_a_program_that_only_defines_overriding_classes_keeps_its_plain_functions():
    program = """
import autobit as ab, autobit.nn
from autobit.core import gates
class Marked(ab.Tensor): pass
class Mode(ab.overrides.TorchFunctionMode): pass
ab.nn.Linear(2, 2)(ab.ones(2)).sum().backward()
assert not gates.armed
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_modes_get_each_call_newest_first():
    with Noting() as outer, AddingOne():
        x = ab.ones(2) * 3
    assert x.tolist() == [4, 4]
    assert outer.calls == [ab.ones, ab.Tensor.mul, ab.Tensor.add]
    assert (x * 2).tolist() == [8, 8]


def test_a_mode_holds_for_its_own_thread():
    x, results = ab.ones(1), []
    with AddingOne():
        thread = threading.Thread(target=lambda: results.append((x * 3).item()))
        thread.start()
        thread.join()
        results.append((x * 3).item())
    assert results == [3, 4]


@pytest.mark.parametrize("wrap", [lambda step: step, ab.compile], ids=["loop", "compiled"])
def test_a_mode_reaches_a_step_that_has_been_fused(wrap):
    weight = ab.ones(2, requires_grad=True)

    @wrap
    def step():
        loss = (weight * weight).sum()
        loss.backward()
        return loss.detach()

    assert [step().item() for _ in range(80)] == [2] * 80
    with AddingOne():
        assert [step().item() for _ in range(80)] == [4] * 80
    assert step().item() == 2 and weight.grad.tolist() == [322, 322]


def test_switching_off():
    with AddingOne():
        with overrides.DisableTorchFunction():
            assert (ab.ones(1) * 3).item() == 3
        with overrides.DisableTorchFunctionSubclass():
            assert (ab.ones(1) * 3).item() == 4
            with pytest.raises(TypeError):
                ab.sin(Echo())


def test_a_users_own_function_can_be_overridable():
    @overrides.wrap_torch_function(lambda x, scale: [x])
    def scaled(x, scale):
        return x * scale

    echo = Echo()
    assert scaled(ab.ones(1), 3).item() == 3
    assert scaled(echo, scale=3) == (scaled, (Echo,), (echo,), {"scale": 3})
    assert not overrides.has_torch_function([ab.ones(1), ab.nn.Parameter(), 2])


def test_names():
    assert overrides.resolve_name(ab.linalg.solve) == "autobit.linalg.solve"
    assert overrides.resolve_name(ab.Tensor.add) == "autobit.Tensor.add"
    assert overrides.is_tensor_method_or_property(ab.Tensor.view)
    assert not overrides.is_tensor_method_or_property(ab.cat)
    assert F.relu in overrides.get_overridable_functions()[F]


def test_methods_that_a_program_adds_to_tensor_stay_plain_functions():
    program = """
import autobit as ab
class Marked(ab.Tensor): pass
class Other(ab.Tensor): pass
sin = ab.Tensor.sin
ab.Tensor.pair = lambda self, other: (self, other)
ab.Tensor.sin = lambda self: ("patched", sin(self))
a, b = ab.ones(2).as_subclass(Marked), ab.ones(2).as_subclass(Other)
assert [type(x) for x in a.pair(b)] == [Marked, Other]
word, value = a.sin()
assert (word, type(value)) == ("patched", Marked)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
