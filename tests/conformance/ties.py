"""Compare the indices of tied elements with PyTorch's: `python ties.py [ROUNDS]`."""

import sys

import numpy as np
import torch

import autobit

CALLS = {
    "sort": lambda x, k: x.sort().indices,
    "descending": lambda x, k: x.argsort(descending=True),
    "largest": lambda x, k: x.topk(k).indices,
    "smallest": lambda x, k: x.topk(k, largest=False).indices,
    "kthvalue": lambda x, k: x.kthvalue(k).indices,
    "mode": lambda x, k: x.nan_to_num(-1).mode().indices,
}


def main(rounds):
    rng, differences = np.random.default_rng(0), 0
    for _ in range(rounds):
        length = int(rng.integers(1, rng.choice([20, 200, 2000, 50_000], p=[0.4, 0.4, 0.19, 0.01])))
        k = int(rng.integers(1, rng.choice([length, min(length, 4)]) + 1))
        shape = (*[3] * rng.integers(2), length)
        x = rng.integers(0, rng.choice([2, 5, length + 1]), shape)
        x = x.astype(rng.choice(["int64", "uint8", "float16", "float32", "float64"]))
        if x.dtype.kind == "f":
            x[x == 3] = np.nan
        for name, call in CALLS.items():
            ours, theirs = (call(engine.from_numpy(x), k).numpy() for engine in (autobit, torch))
            if not np.array_equal(ours, theirs):
                differences += 1
                print(f"{name} differs: k={k}, {x.dtype}{shape}")
    print(f"{differences} of {rounds * len(CALLS)} calls differ")
    return differences > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 5000))
