"""Running a program with and without the stream, and comparing all that it could observe."""

import contextlib
import itertools
import re
import warnings

import numpy as np

import autobit as torch
from autobit.core.modes import current
from autobit.testing.checks.deferred import deferring_set_to

# (rtol, atol) by the bytes of one component. Rounding adds up over the steps of a loop.
TOLERANCES = {8: (1e-7, 1e-9), 4: (1e-4, 1e-5), 2: (3e-2, 3e-2)}
MOST_NODES = 60


@contextlib.contextmanager
def deferred(setting):
    """A block under an `AUTOBIT_DEFER` and a fixed seed, in which the stream is awake at once.

    It gives a function that counts the ops that have run fused since.
    """
    start = current.pulse.ops_fused
    torch.manual_seed(0)
    with deferring_set_to(setting):
        yield lambda: current.pulse.ops_fused - start


def graph_of(node):
    """The names of the nearest nodes, and the positions of the parents of each."""
    nodes, rows = [node], []
    for x in itertools.islice(nodes, MOST_NODES):
        edges = x.next_functions if x else ()
        nodes += dict.fromkeys(parent for parent, _ in edges if parent not in nodes)
        rows.append((x and x.name(), [(nodes.index(parent), n) for parent, n in edges]))
    return repr(rows)


def layout_of(x):
    """What can be told of a tensor while it is still deferred."""
    strides = [step for step, size in zip(x.stride(), x.shape) if size > 1 and x.numel()]
    return repr((type(x), x.dtype, x.shape, strides, x.is_neg(), x.is_conj(), x.requires_grad))


def values_of(x):
    """Without lending its memory, which would change how it is deferred."""
    kind = f"{'c' if x.is_complex() else 'f'}{x.itemsize}"
    return np.array(x.tolist(), kind if x.is_floating_point() or x.is_complex() else None)


def all_of(x):
    return {
        "layout": layout_of(x),
        "values": values_of(x),
        "memory": (x._version, x.storage_offset(), x.is_inference()),
        "base": x._base is not None and (layout_of(x._base), values_of(x._base)),
        "tape": (x.is_leaf, x.retains_grad, graph_of(x.grad_fn)),
        "grad": x.grad is not None and all_of(x.grad),
    }


def snapshot(x):
    if isinstance(x, torch.Tensor):
        return all_of(x)
    if isinstance(x, (tuple, list)):
        return [snapshot(item) for item in x]
    if isinstance(x, dict):
        return {key: snapshot(item) for key, item in x.items()}
    if isinstance(x, (BaseException, Warning)):
        return re.sub("0x[0-9a-f]+", "", repr(x))
    return np.array(x) if isinstance(x, (float, complex, np.ndarray)) else x


def difference(got, wanted):
    """Between two snapshots, in words; or None."""
    if type(got) is not type(wanted):
        is_same = False
    elif isinstance(got, dict):
        is_same = got.keys() == wanted.keys()
        for key in got if is_same else ():
            if problem := difference(got[key], wanted[key]):
                return f"{key}: {problem}"
    elif isinstance(got, (tuple, list)):
        if problem := next(filter(None, map(difference, got, wanted)), None):
            return problem
        is_same = len(got) == len(wanted)
    elif isinstance(got, np.ndarray):
        is_same = (got.shape, got.dtype) == (wanted.shape, wanted.dtype) and _close(got, wanted)
    else:
        is_same = got == wanted
    return None if is_same else f"{got!r} should be {wanted!r}"


def _close(got, wanted):
    if wanted.dtype.kind not in "fc":
        return np.array_equal(got, wanted)
    rtol, atol = TOLERANCES[wanted.real.itemsize]
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    with np.errstate(all="ignore"):
        return np.allclose(got, wanted, rtol, atol * scale, equal_nan=True)


class Log(list):
    """What a program has seen, each with its place. Warnings go in too."""

    place = ""

    def __call__(self, *seen):
        self.append((self.place, snapshot(seen)))

    def note_warning(self, message, category, filename, lineno, *rest):
        self(message, filename, lineno)

    def difference(self, wanted):
        for (place, got), (eager_place, eager) in zip(self, wanted):
            if place != eager_place:
                return f"saw {got} at {place}, where eager mode saw {eager} at {eager_place}"
            if problem := difference(got, eager):
                return f"at {place}: {problem}"
        if len(self) != len(wanted):
            return f"only one mode saw {max(self, wanted, key=len)[min(len(self), len(wanted))]}"
        return None


def observe(program, setting):
    """The log of `program(see)`, and the ops that ran fused."""
    log = Log()
    with deferred(setting) as fused, warnings.catch_warnings(action="always"):
        warnings.showwarning = log.note_warning
        program(log)
        return log, fused()


def assert_like_eager(program, setting="always"):
    (wanted, _), (got, fused) = observe(program, "never"), observe(program, setting)
    problem = got.difference(wanted)
    assert problem is None, problem
    assert wanted, "the program looked at nothing"
    assert fused, "no op ran fused"
