"""Hold the numbers that a seed gives to PyTorch's. The exit status is 1 if any disagree.

    .venv-peers/bin/python tests/conformance/seeds.py [part of a case's name]

Each case runs in both libraries from the same seed. The values must be equal, or for the cases in
`ROUNDED` equal up to rounding, and the generator must end in the same place.
"""

import random
import sys
import warnings

import numpy as np
import torch

import autobit
from autobit.distributions.standard_gamma import standard_gamma
from autobit.ops.random.generator import follow_pytorch

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = ["int64", "int32", "int16", "int8", "uint8", "bool"]
TARGETS = [
    *(f"t.empty({size}, dtype=d)" for size in (0, 1, 5, 16, 37, "(3, 700)", 70001)),
    "t.empty(6, 7, dtype=d).T",
    "t.empty(6, 14, dtype=d)[:, ::2]",
    "t.empty(2, 3, 4, 5, dtype=d).permute(0, 3, 1, 2)[:, 1:]",
]
SHARES = "t.linspace(0, 1, 60, dtype=t.float64).to(d)"
MATRIX = f"{SHARES}.reshape(6, 10)"
IMAGES = "t.ones(3, 4, 5, 2, dtype=d)"


def filled(*calls):
    return [f"{target}.{call}" for call in calls for target in TARGETS]


def epochs(options, between="None"):
    return (
        f"[(x, {between}) for loader in [data.DataLoader(range(70), {options})] "
        "for _ in range(3) for x in loader]"
    )


def seeds_of_worker(t):
    return t.initial_seed() % 2**52, t.rand(1).item(), np.random.rand(), random.random()


class Eager:
    """A sampler that draws as soon as it is started."""

    def __init__(self, t):
        self.t = t

    def __iter__(self):
        return iter(self.t.randperm(9).tolist())


EXACT = {
    (*FLOATS, "complex64", "complex128"): [
        *filled("uniform_()"),
        "t.rand(4, 5, dtype=d)",
        "t.rand_like(t.empty(4, 5, dtype=d).T)",
    ],
    ("float32", "float16", "bfloat16"): filled("uniform_(-0.3, 1.7)"),
    (*FLOATS, *INTEGERS): filled("random_()", "random_(2)", "random_(0, None)", "bernoulli_(0.3)"),
    ("int64",): [
        *(
            f"t.randint(-7, {2**bits - 7 + step}, (40,))"
            for bits in (5, 28, 32, 60)
            for step in (-1, 0)
        ),
        "t.empty(9, dtype=d).random_(-2**63, None)",
        "t.empty(9, dtype=d).random_(-5, None)",
        "t.randint_like(t.empty(4, 5).T, 9)",
        *(f"t.randperm({size})" for size in (0, 1, 2, 10, 70001)),
        "t.rand(3, generator=t.Generator())",
        "t.manual_seed(-1), t.rand(3), t.manual_seed(2**40 + 1), t.rand(3)",
        "t.Generator().get_state(), t.rand(624), t.get_rng_state()",
        "[list(x) for x in data.random_split(range(20), [0.3, 0.7])]",
        "list(data.SubsetRandomSampler([3, 5, 8, 13, 21]))",
        "list(data.WeightedRandomSampler([1, 2, 3, 4, 5], 20))",
        "list(data.WeightedRandomSampler([1, 2, 3, 4, 5], 3, False))",
        "list(data.DistributedSampler(range(20), 3, 1, seed=5))",
        "list(data.RandomSampler(range(9), num_samples=20, generator=t.default_generator))",
        "[(x, t.rand(1)) for x in data.RandomSampler(range(9), True, 70, t.default_generator)]",
        epochs("8, True", "t.rand(1)"),
        epochs("None, True"),
        epochs("7, True, generator=t.default_generator", "t.rand(1)"),
        epochs("7, True, drop_last=True, generator=t.default_generator", "t.rand(1)"),
        epochs("8, True, num_workers=2", "t.rand(1)"),
        epochs("8, True, num_workers=1, persistent_workers=True"),
        epochs("None, sampler=Eager(t)"),
        epochs("None, sampler=Eager(t), num_workers=1"),
        "list(pipe.shuffle(buffer_size=5)), list(pipe.shuffle().batch(3).unbatch())",
        "list(data.DataLoader(pipe.shuffle().shuffle(buffer_size=3), 4))",
        "list(data.DataLoader(pipe.shuffle().sharding_filter(), 4, num_workers=2))",
        epochs("35, num_workers=2, collate_fn=lambda _: seeds_of_worker(t)"),
    ],
    (*FLOATS,): [
        *filled("geometric_(0.3)"),
        f"{SHARES}.bernoulli()",
        f"{MATRIX}.T.bernoulli()",
        f"t.bernoulli({MATRIX}.T, 0.4)",
        f"t.empty(10, 6).T.bernoulli_({MATRIX})",
        f"t.empty(3, 60).bernoulli_({SHARES})",
        *(f"F.dropout({target}.fill_(1), 0.3) > 0" for target in TARGETS),
        *(f"F.dropout({IMAGES}, {p}) > 0" for p in (0, 1)),
        *(f"F.{name}({IMAGES}, 0.4, True) > 0" for name in ("dropout2d", "dropout3d")),
        *(f"F.{name}alpha_dropout({IMAGES}, 0.4, True) > 0" for name in ("", "feature_")),
        f"F.dropout1d({IMAGES}[0], 0.4) > 0",
    ],
    ("float32", "float64"): [
        *(
            f"t.multinomial({weights}, {how})"
            for weights in (SHARES, MATRIX, f"{MATRIX}.T")
            for how in ("1", "1, True", "4", "500, True")
        ),
        f"t.poisson({SHARES}.repeat(9) * 40)",
        f"t.poisson({MATRIX}.T * 4000)",
        f"t.poisson({SHARES}.repeat(3000) * 40)",
        f"t.binomial({SHARES}.repeat(50, 1).cumsum(0).floor() * 9, {SHARES})",
        f"t.binomial(t.tensor([[0], [1], [7], [30], [500]], dtype=d), {SHARES})",
    ],
}
ROUNDED = {
    (*FLOATS, "complex64", "complex128"): [
        *filled("normal_()", "normal_(0, 0.02)", "uniform_(-0.3, 1.7)"),
        "t.randn(3, dtype=d), t.rand(2), t.randn(20, dtype=d), t.randn(2, dtype=d)",
        "t.randn_like(t.empty(4, 5, dtype=d).T)",
    ],
    (*FLOATS,): [
        *filled("normal_(1, 2)", "exponential_(2)", "cauchy_(1, 2)", "log_normal_(0.5, 0.3)"),
        f"t.normal({MATRIX}, 2), t.normal(1, {MATRIX}), t.normal({MATRIX}.T, {MATRIX}.T)",
        "t.normal(1, 2, (30,), dtype=d)",
    ],
    ("float32", "float64"): [
        *(
            f"nn.init.{name}_({target}{options})"
            for target in ("t.empty(20, 30, dtype=d)", "t.empty(5, 7, dtype=d).T")
            for name, options in [
                *((f"{a}_{b}", "") for a in ("xavier", "kaiming") for b in ("uniform", "normal")),
                ("orthogonal", ""),
                ("sparse", ", 0.3"),
                *(("trunc_normal", x) for x in ("", ", 0, 0.02", ", 1, 1.5, 2, 3")),
                *(("trunc_normal", f", 0, 1, 0, {end}") for end in (0.83, 0.85)),
            ]
        ),
        f"standard_gamma({SHARES}.repeat(9) * 3 + 0.1)",
        f"standard_gamma({MATRIX}.T + 0.5)",
        f"F.rrelu({MATRIX}.T - 0.5, training=True)",
        f"F.gumbel_softmax({MATRIX}.T)",
        f"F.scaled_dot_product_attention(*[{SHARES}.reshape(1, 2, 6, 5)] * 3, dropout_p=0.3)",
    ],
    ("float32",): [
        *(
            f"list(nn.{layer}.parameters())"
            for layer in (
                "Linear(5, 7)",
                "Bilinear(3, 4, 5)",
                "Conv2d(4, 6, 3, groups=2)",
                "ConvTranspose2d(4, 6, 3)",
                "Embedding(9, 4)",
                "LSTM(3, 4, 2, bidirectional=True)",
                "GRUCell(3, 4)",
                "MultiheadAttention(8, 2, add_bias_kv=True)",
                "Transformer(8, 2, 1, 1, 16, batch_first=True)",
                "utils.spectral_norm(nn.Linear(5, 7))",
            )
        ),
        "nn.LSTM(3, 4, 3, dropout=0.3)(t.rand(5, 2, 3))",
        "nn.GRU(3, 4, 2, dropout=0.3, batch_first=True)(t.rand(5, 2, 3))",
        "nn.MultiheadAttention(8, 2, 0.3)(*[t.rand(5, 3, 8)] * 3)",
        "nn.TransformerEncoderLayer(8, 2, 16)(t.rand(5, 3, 8))",
        "nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)(t.rand(5, 3, 8))",
        "t.vmap(lambda x: F.dropout(x) + t.randn(9), randomness='different')(t.ones(4, 9))",
    ],
}


def numbers_in(result):
    if isinstance(result, (list, tuple)):
        return np.concatenate([np.empty(0, int), *map(numbers_in, result)])
    if hasattr(result, "tolist"):
        return np.array(result.tolist()).ravel()
    return np.array([result] if isinstance(result, (int, float)) else [], int)


def outcome(t, case, dtype):
    """The values, and then some draws that tell the generator's place and its spare normal."""
    names = {"t": t, "d": getattr(t, dtype), "nn": t.nn, "F": t.nn.functional, "data": t.utils.data}
    names["standard_gamma"] = torch._standard_gamma if t is torch else standard_gamma
    names["pipe"] = t.utils.data.datapipes.iter.IterableWrapper(range(20))
    t.manual_seed(len(case))
    values = numbers_in(eval(case, globals() | names))
    return values, numbers_in([t.rand(2), t.randn(1, dtype=t.float64)])


def disagreement(case, dtype, steps):
    (ours, our_place), (theirs, their_place) = (outcome(t, case, dtype) for t in (autobit, torch))
    if not np.allclose(our_place, their_place, rtol=1e-12, atol=0):
        return "the generator ends elsewhere"
    if ours.shape != theirs.shape:
        return f"{ours.size} values for {theirs.size}"
    if not steps:
        wrong = ours != theirs
    else:
        limits = torch.finfo(getattr(torch, dtype))
        allowed = limits.eps * (steps if limits.bits > 16 else 1)
        # A tangent near its pole magnifies the rounding of its angle.
        scale = np.maximum(abs(theirs), 1) ** (2 if "cauchy" in case else 1)
        wrong = ~((abs(ours - theirs) <= allowed * scale) | (ours == theirs))
    return (
        f"{wrong.sum()} of {wrong.size} differ: {ours[wrong][0]}, {theirs[wrong][0]}"
        if wrong.any()
        else None
    )


def main(wanted=""):
    follow_pytorch()
    warnings.simplefilter("ignore")
    cases = [
        (case, dtype, steps)
        for table, steps in ((EXACT, 0), (ROUNDED, 32))
        for dtypes, listed in table.items()
        for case in listed
        for dtype in dtypes
        if wanted in case
    ]
    failures = 0
    for case, dtype, steps in cases:
        if problem := disagreement(case, dtype, steps):
            failures += 1
            print(f"{case} [{dtype}]: {problem}")
    print(f"{len(cases) - failures} of {len(cases)} cases agree")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
