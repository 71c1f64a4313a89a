"""Single ops on 1024x1024 tensors: the five unary ops, and what a bit costs."""

import numpy as np
from engines import Engine, print_table, race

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
    with Engine("autobit") as ours, Engine("torch") as theirs:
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
    with Engine("autobit") as ours, Engine("torch") as theirs:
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
