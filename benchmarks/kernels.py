"""Single ops: the five unary ops and what a bit costs at 1024x1024, and tiny ones on the tape."""

import numpy as np
from engines import EAGER, Engine, print_table, race

SIZE = 1024
UNARY = ["clone", "abs", "frac", "reciprocal", "neg", "bitwise_not"]
# Each expression with its bit, and the same work without it.
BITS = {
    "x + neg_view(y)": "x + y",
    "neg_view(x).exp()": "x.exp()",
    "z * w.conj()": "z * w",
    "z.conj().sum()": "z.sum()",
    "z.conj().imag * x": "z.imag * x",
    "z.mH @ v": "z.mT @ v",
}
TINY = ["x * y", "x + 1", "x.tanh()", "x.sum()", "x @ y", "x.T"]
REPEATS = 100


def unary(T, name):
    values = np.random.default_rng(0).uniform(-100, 100, (SIZE, SIZE))
    x = T.from_numpy(values.astype("int32" if name == "bitwise_not" else "float32")).clone()
    return getattr(x, name)


def expression(T, text):
    T.manual_seed(0)
    names = {name: T.randn(SIZE, SIZE) for name in "xy"}
    names |= {name: T.randn(SIZE, SIZE, dtype=T.complex64) for name in "zw"}
    names |= {"v": T.randn(SIZE, dtype=T.complex64), "neg_view": T._neg_view}
    return eval(f"lambda: {text}", names)


def unary_ops():
    rows = []
    with Engine("autobit", **EAGER) as ours, Engine("torch") as theirs:
        for name in UNARY:
            times, _ = race({"ours": (ours, unary, name), "theirs": (theirs, unary, name)})
            mine, peer = times.values()
            rates = [f"{SIZE**2 * size / mine / 1e9:.1f}" for size in (1, 8)]
            label = "plain copy" if name == "clone" else f"`{name}`"
            rows.append(
                [label, f"{mine * 1e3:.3f}", *rates, f"{peer * 1e3:.3f}", f"{mine / peer:.2f}"]
            )
    print_table("Unary ops", ["Op", "ms", "Gop/s", "GB/s", "PyTorch ms", "Ratio"], rows)


def bits():
    rows = []
    with Engine("autobit", **EAGER) as ours, Engine("torch") as theirs:
        for pair in BITS.items():
            entries = {
                (n, text): (x, expression, text)
                for n, x in enumerate((ours, theirs))
                for text in pair
            }
            bit, plain, peer_bit, peer_plain = race(entries)[0].values()
            ours_row = [f"{bit * 1e3:.3f}", f"{bit / plain:.2f}"]
            rows.append(
                [f"`{pair[0]}`", *ours_row, f"{peer_bit * 1e3:.3f}", f"{peer_bit / peer_plain:.2f}"]
            )
    header = ["Expression", "ms", "Cost of the bit", "PyTorch ms", "Its cost of the bit"]
    print_table("Bits", header, rows)


def forward_and_backward(T, text):
    x, y = (T.full((4, 4), 0.5, requires_grad=True) for _ in range(2))
    forward = eval(f"lambda x, y: {text}")
    seed = T.ones_like(forward(x, y))

    def repeated():
        for _ in range(REPEATS):
            x.grad = y.grad = None
            forward(x, y).backward(seed)

    return repeated


def tiny_ops():
    rows = []
    with Engine("autobit", **EAGER) as ours, Engine("torch", threads=1) as theirs:
        for text in TINY:
            entries = {n: (x, forward_and_backward, text) for n, x in enumerate((ours, theirs))}
            mine, peer = (seconds / REPEATS * 1e6 for seconds in race(entries)[0].values())
            rows.append([f"`{text}`", f"{mine:.2f}", f"{peer:.2f}", f"{mine / peer:.2f}"])
    print_table(
        "Forward and backward of a tiny op", ["Op on 4x4", "us", "PyTorch us", "Ratio"], rows
    )
