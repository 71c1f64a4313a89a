"""Damage checkpoints at random and open them, under a cap on memory and time.

    python tests/faults/fuzz_checkpoints.py --cases 100000 --seed 1

Each must give a `CheckpointError` or a value whose tensors can be read. Where the format has
checksums and they were left alone, the value must be the original.
"""

import argparse
import collections
import datetime
import faulthandler
import importlib.util
import io
import pathlib
import pickletools
import random
import resource
import struct
import tempfile
import warnings
import zipfile

import numpy as np

import autobit as ab
from autobit import nn
from autobit.serialization import CheckpointError, safetensors

MOST_BYTES, MOST_SECONDS = 1 << 29, 20
EDGES = [0, 1, 2, 7, 255, 2**15, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**62, 2**63, 2**64 - 1]


def contents():
    z = ab.arange(12.0).view(3, 4) * (1 + 2j)
    tagged = nn.Parameter(ab.ones(2))
    tagged.me = tagged
    tensors = {"z": z, "conj": z.mH, "imag": z.imag[1:], "mask": z.real > 4, "none": ab.ones(0, 2)}
    plain = [
        *(argparse.Namespace(lr=0.1), pathlib.Path("runs"), datetime.date(2020, 1, 2), slice(3)),
        *(np.arange(4, dtype=">i2"), np.float32(2), {1, (2, "3")}, bytearray(b"a"), 2**70, 1j),
        *(collections.defaultdict(list, a=[1]), collections.deque([1]), collections.Counter("ab")),
        *(z.shape, z.dtype, z.device, tagged),
    ]
    return tensors, plain, nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))


def saved(obj, **options):
    file = io.BytesIO()
    ab.save(obj, file, **options)
    return file.getvalue()


def with_damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, length, kind = rng.randrange(len(data)), rng.choice([1, 2, 4, 8]), rng.randrange(6)
        if kind < 2:
            data[at] ^= 1 << rng.randrange(8)
        elif kind == 2:
            data[at : at + length] = struct.pack("<Q", rng.choice(EDGES))[:length]
        elif kind == 3:
            data[at : at + 1] = str(rng.choice(EDGES)).encode()
        elif kind == 4:
            del data[at + 1 : at + length * rng.choice([1, 1, 50])]
        else:
            data[at:at] = data[rng.randrange(len(data)) :][: 4 * length]
    return bytes(data)


def instructions(pickled):
    """Each instruction with its argument, frames aside, so that any can stand anywhere."""
    found = list(pickletools.genops(pickled))
    ends = [start for _, _, start in found[1:]] + [len(pickled)]
    return [
        (pickled[start:end], isinstance(argument, int) and "INT" in op.name)
        for (op, argument, start), end in zip(found, ends)
        if op.name != "FRAME"
    ]


def with_damaged_instructions(listed, rng):
    codes = [code for code, _ in listed]
    numbers = [n for n, (_, is_number) in enumerate(listed) if is_number]
    for _ in range(rng.choice([1, 1, 2, 3])):
        at, other, kind = rng.randrange(len(codes)), rng.choice(codes), rng.randrange(6)
        if kind < 2:
            codes[rng.choice(numbers)] = b"I%d\n" % (rng.choice(EDGES) * rng.choice([1, 1, -1]))
        elif kind == 2:
            # The top of the stack becomes something that was made earlier.
            codes[at] += b"0h" + bytes([rng.randrange(min(at // 3 + 1, 256))])
        elif kind == 3:
            codes[at] += rng.choice([b"2\x86" * 40, b"\x85" * 2000, b"2", b"0", other])
        else:
            codes[at] = rng.choice([b"", other])
    return b"".join(codes)


def records_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(records, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in records.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


def damagers(tensors, plain, model):
    """By name, functions from a random generator to the bytes of a damaged file."""

    def of_bytes(data):
        return lambda rng: with_damaged_bytes(data, rng)

    def of_pickle(data):
        records = records_of(data)
        pickled = records["archive/data.pkl"]
        listed = instructions(pickled)

        def damage(rng):
            by_bytes = rng.random() < 0.3
            new = (
                with_damaged_bytes(pickled, rng)
                if by_bytes
                else with_damaged_instructions(listed, rng)
            )
            return zipped(records | {"archive/data.pkl": new})

        return damage

    found = {
        "checked zip": of_bytes(saved(tensors)),
        "checked deflated zip": of_bytes(zipped(records_of(saved(tensors)), zipfile.ZIP_DEFLATED)),
        "mapped zip": of_bytes(saved(tensors)),
        "legacy": of_bytes(saved((tensors, plain), _use_new_zipfile_serialization=False)),
        "pickle of tensors": of_pickle(saved(tensors)),
        "pickle of plain data": of_pickle(saved(plain)),
        "pickle in protocol 5": of_pickle(saved(plain, pickle_protocol=5)),
        "pickle of a model": of_pickle(saved(model)),
    }
    if importlib.util.find_spec("safetensors"):
        found["safetensors"] = of_bytes(safetensors.save(tensors))
    return found


def read_tensors(value, seen):
    """Touch the first and the last element of each tensor, which lie furthest apart."""
    pending = [value]
    while pending:
        if id(value := pending.pop()) not in seen:
            seen[id(value)] = value
            if isinstance(value, ab.Tensor) and value.numel():
                for corner in 0, -1:
                    value.detach()[(corner,) * value.ndim].item()
            elif isinstance(value, dict | list | tuple):
                pending += value.values() if isinstance(value, dict) else value


def outcome(name, path, tensors):
    try:
        value = ab.load(path, weights_only="model" not in name, mmap="mapped" in name)
    except CheckpointError as error:
        assert str(error).startswith("load: cannot read") and len(str(error)) < 100_000
        # The old format is read from the file itself, which takes a length's word for it.
        assert name == "legacy" or not isinstance(error.__cause__, MemoryError)
        return "refused"
    read_tensors(value, {})
    if "checked" in name:
        assert {k: x.tolist() for k, x in value.items()} == {
            k: x.tolist() for k, x in tensors.items()
        }
    return "opened"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    ab.manual_seed(0)
    tensors, plain, model = contents()
    kinds, counts = list(damagers(tensors, plain, model).items()), collections.Counter()
    pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + MOST_BYTES,) * 2)
    warnings.simplefilter("ignore")
    faulthandler.enable()
    # The file stays behind if its case fails.
    path = pathlib.Path(tempfile.mkdtemp(prefix="autobit-fuzz-")) / "case.pt"
    print(f"the current case is {path}", flush=True)
    for case in range(options.cases):
        name, damage = kinds[case % len(kinds)]
        path.write_bytes(damage(random.Random(f"{options.seed} {case}")))
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        counts[name, outcome(name, path, tensors)] += 1
        path.unlink()
    path.parent.rmdir()
    for name, _ in kinds:
        print(f"{name}: {counts[name, 'opened']} opened, {counts[name, 'refused']} refused")


if __name__ == "__main__":
    main()
