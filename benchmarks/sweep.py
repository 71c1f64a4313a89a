"""Each op on a large sample: lowerings that lose to the eager kernel, and ops that lose to PyTorch.

python benchmarks/sweep.py             # prints all that lose
python benchmarks/sweep.py topk sort   # prints these, whether they lose or not
"""

import functools
import sys
import time
import warnings

import numpy as np
from engines import EAGER, Engine, print_table

ELEMENTS, SECONDS, ROUNDS = 1 << 17, 0.01, 3
# A ratio counts only if the difference is this large too, which is more than a call's own cost.
NOTICEABLE = 30e-6
SLOWER_THAN_EAGER, SLOWER_THAN_PYTORCH, MOST_SHOWN = 1.5, 2, 8


@functools.cache
def _infos():
    from autobit.testing.registry import opinfos

    return {str(x): x for x in opinfos() if not x.uninitialized}


def _grown(sample, factors):
    """Each dimension whose size is among `factors` grows. Floats get values of their own."""
    from autobit import from_numpy

    rng = np.random.default_rng(0)

    def grow(x):
        array = np.tile(
            x.resolve_conj().resolve_neg().numpy(), [factors.get(n, 1) for n in x.shape]
        )
        if array.dtype.kind in "fc" and x.ndim:
            array = (array * rng.uniform(0.9, 1, array.shape)).astype(array.dtype)
        return from_numpy(np.ascontiguousarray(array)) if x.ndim else x

    return sample.map(grow)


def _large_sample(info):
    """The first sample that the op still takes when it has grown, in two dimensions or in one."""
    import autobit

    for sample in info.samples_in(autobit.float32) if autobit.float32 in info.dtypes else ():
        largest = max(sample.tensors, key=lambda x: x.numel(), default=None)
        if largest is None or largest.ndim < 1 or largest.numel() < 4:
            continue
        sizes = [n for n in largest.shape if n > 1]
        for chosen in {sizes[0], sizes[-1]}, {sizes[0]}:
            power = sum(n in chosen for n in largest.shape)
            factor = round((ELEMENTS / largest.numel()) ** (1 / power))
            grown = _grown(sample, dict.fromkeys(chosen, factor))
            try:
                if _is_modest(info, sample, chosen, factor):
                    info.op(*grown.args, **grown.kwargs)
                    return grown
            except Exception:
                continue
    return None


def _is_modest(info, sample, chosen, factor):
    """Whether the results grow no faster than the operands, as an outer product's do."""
    from autobit.testing.checks.calls import tensors_in

    doubled = _grown(sample, dict.fromkeys(chosen, 2))
    results = (info.op(*x.args, **x.kwargs) for x in (sample.map(lambda x: x.clone()), doubled))
    before, after = (sum(x.numel() for x in tensors_in(found)) or 1 for found in results)
    return before * factor ** np.log2(after / before) <= 16 * ELEMENTS


_call = None


def _prepare(T, name, compiles):
    """The shapes, or None if this engine cannot take part."""
    global _call
    from autobit.core.trees import mapped

    warnings.simplefilter("ignore")
    info = _infos()[name]
    if (sample := _large_sample(info)) is None:
        return None
    function, (args, kwargs) = info.op, (sample.args, sample.kwargs)
    try:
        if T.__name__ == "torch":
            args, kwargs = mapped(functools.partial(_for_pytorch, T), (args, kwargs))
            function = _in_pytorch(T, info.name)
        elif compiles:
            function = T.compile(function, fullgraph=True)
        _call = functools.partial(function, *args, **kwargs)
        _call(), _call(), _call()
    except Exception:
        return None
    if compiles and (function.explain().not_lowered or not function.explain().replays):
        return None
    return " ".join("x".join(map(str, x.shape)) for x in sample.tensors if x.ndim)


def _for_pytorch(T, x):
    if type(x).__name__ == "dtype":
        return getattr(T, x.name)
    return T.from_numpy(x.numpy().copy()) if hasattr(x, "requires_grad") else x


def _in_pytorch(T, name):
    path = name.split(".")
    return functools.reduce(getattr, path, T if hasattr(T, path[0]) else T.Tensor)


def _least_seconds(T):
    times, end = [], time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end or len(times) < 2:
        _call()
        times.append(time.perf_counter() - start)
    return min(times)


def _names(T):
    return [*_infos()]


def sweep(chosen=()):
    lowerings, ops, counts = [], [], [0, 0]
    with (
        Engine("autobit", 1, **EAGER) as eager,
        Engine("autobit", 1, **EAGER) as compiled,
        Engine("torch", 1) as torch,
    ):
        for name in chosen or eager.run(_names):
            if not (shapes := eager.run(_prepare, name, False)):
                continue
            others = [x.run(_prepare, name, x is compiled) and x for x in (compiled, torch)]
            rounds = [
                [x.run(_least_seconds) if x else np.nan for x in (eager, *others)]
                for _ in range(ROUNDS)
            ]
            plain, fused, peer = np.min(rounds, 0)
            counts = [n + bool(x) for n, x in zip(counts, others)]
            for rows, slow, quick, limit in (
                (lowerings, fused, plain, SLOWER_THAN_EAGER),
                (ops, plain, peer, SLOWER_THAN_PYTORCH),
            ):
                if chosen or (slow > limit * quick and slow - quick > NOTICEABLE):
                    rows.append((slow / quick, name, shapes, quick * 1e3, slow * 1e3))
    for title, columns, rows, count in (
        (
            "Lowerings that lose to the eager kernel",
            ["Eager ms", "Compiled ms"],
            lowerings,
            counts[0],
        ),
        ("Eager ops that lose to PyTorch", ["PyTorch ms", "Eager ms"], ops, counts[1]),
    ):
        shown = [
            [f"`{name}`", shapes, f"{quick:.2f}", f"{slow:.2f}", f"{ratio:.1f}"]
            for ratio, name, shapes, quick, slow in sorted(rows, reverse=True)
        ]
        if __name__ == "__main__":
            print(title, *(" | ".join(row) for row in shown), sep="\n")
        else:
            shown = [*shown[:MOST_SHOWN], [f"{len(rows)} of {count} in all", "", "", "", ""]]
            print_table(title, ["Op", "Shapes", *columns, "Ratio"], shown)


if __name__ == "__main__":
    sweep(sys.argv[1:])
