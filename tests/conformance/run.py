"""Run PyTorch's own operator samples (its op_db) on autobit and compare with PyTorch.

    make conformance                       # every operator, a few minutes
    make conformance OPS="fft. linalg."    # names that start with one of these

Each sample runs three ways: plain, with every input and grad_out a neg view, and with
every complex one a conj view. Shapes, dtypes, values and gradients must equal PyTorch's
plain result; those of svd, eig and eigh, once rid of their arbitrary phases and order.
Exit status 1 means that an operator which exists disagrees, other than by PyTorch's known errors.
"""

import collections
import contextlib
import functools
import importlib
import os
import sys
import warnings

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db

ENGINE = importlib.import_module(os.environ.get("ENGINE", "autobit"))
DTYPES = torch.float64, torch.complex128, torch.float32, torch.int64, torch.bool
SAMPLES_PER_DTYPE = 12
# Checked against the definition and against mpmath; see docs/from-pytorch.md.
PYTORCH_IS_WRONG = (
    "nn.functional.rms_norm: torch.complex128",
    "special.bessel_j0: torch.float64",
    "special.bessel_y1: torch.float64",
)
# Why an entry is left out, and what the names of such entries start with.
LEFT_OUT = {
    "private": ("_", "torch.ops"),
    "a prototype in torch.masked": ("masked.",),
    "for sparse tensors, a GPU or a dtype that NumPy lacks": (
        "sparse", "to_sparse", "jiterator", "chalf", "bfloat16",
    ),
    "uninitialised, or dependent on the storage": ("empty", "new_empty", "resize", "as_strided"),
    "refused on a conj view by design": ("view_as_real",),
    "random or seeded": ("svd_lowrank", "pca_lowrank"),
}  # fmt: skip


def outer_products(left, right):
    """One for each pair of columns. A phase that the two share cancels."""
    return left[..., :, None, :] * right[..., None, :, :].conj()


def of_svd(engine, u, s, v):
    rank = s.shape[-1]
    shapes = engine.zeros_like(u), engine.zeros_like(v)
    # PyTorch gives the further columns of a full SVD no gradient, so only their span is compared.
    spans = [(x[..., rank:] @ x[..., rank:].mH).detach() for x in (u, v)]
    u, v = u[..., :rank], v[..., :rank]
    return s, outer_products(u, v), outer_products(u, u), outer_products(v, v), spans, shapes


def of_eigh(engine, values, vectors):
    return values, outer_products(vectors, vectors)


def of_eig(engine, values, vectors=None):
    # Along a slanted line, so that the two of a conjugate pair do not tie.
    order = (values.real + np.sqrt(2) * values.imag).argsort(-1)
    values = values.gather(-1, order)
    if vectors is None:
        return values
    return of_eigh(engine, values, vectors.gather(-1, order[..., None, :].expand(vectors.shape)))


# What to compare of results that are unique only up to a phase or an order.
INVARIANTS = {
    "svd": of_svd,
    "linalg.svd": lambda engine, u, s, vh: of_svd(engine, u, s, vh.mH),
    "linalg.eigh": of_eigh,
    "linalg.eig": of_eig,
    "linalg.eigvals": of_eig,
}


def resolve(engine, name):
    with contextlib.suppress(AttributeError):
        found = functools.reduce(getattr, name.split("."), engine)
        if callable(found) and not name.startswith("__") and not isinstance(found, engine.dtype):
            return found
    found = getattr(engine.Tensor, name, None)
    return found if found is None or callable(found) else lambda tensor: getattr(tensor, name)


def tensor_of(engine, values, bit, leaves=None):
    """A tensor that reads as `values`, through a view with that bit where it can carry one."""
    if bit == "neg" and values.dtype.kind in "fc":
        stored, view = -values, engine._neg_view
    elif bit == "conj" and values.dtype.kind == "c":
        stored, view = values.conj(), engine.conj
    else:
        stored, view = values, lambda tensor: tensor
    tensor = view(engine.from_numpy(np.array(stored, order="K")))
    if leaves is not None:
        tensor = tensor.detach().requires_grad_()
        leaves.append(tensor)
    return tensor


def convert(engine, value, bit, leaves):
    if isinstance(value, torch.Tensor):
        return tensor_of(
            engine, value.numpy(force=True), bit, leaves if value.requires_grad else None
        )
    if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
        return getattr(engine, str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, torch.nn.PairwiseDistance):
        return engine.nn.PairwiseDistance(value.norm, value.eps, value.keepdim)
    if isinstance(value, dict):
        return {key: convert(engine, item, bit, leaves) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        kind = list if isinstance(value, list) else tuple
        return kind(convert(engine, item, bit, leaves) for item in value)
    return value


def flatten(value):
    return (
        [x for item in value for x in flatten(item)]
        if isinstance(value, (list, tuple))
        else [value]
    )


def evaluate(engine, name, sample, bit=None):
    """The outputs, then the gradients for a fixed grad_out, as NumPy arrays."""
    leaves, rng = [], np.random.default_rng(0)
    args, kwargs = convert(engine, ((sample.input, *sample.args), sample.kwargs), bit, leaves)
    outputs = flatten(resolve(engine, name)(*args, **kwargs))
    if name in INVARIANTS:
        outputs = flatten(INVARIANTS[name](engine, *outputs))
    arrays = [
        x.numpy(force=True) if isinstance(x, engine.Tensor) else np.asarray(x) for x in outputs
    ]
    roots, seeds = [], []
    for output, array in zip(outputs, arrays):
        if getattr(output, "requires_grad", False):
            seed = rng.standard_normal(array.shape) + 1j * rng.standard_normal(array.shape)
            seed = np.asarray(seed if array.dtype.kind == "c" else seed.real, array.dtype)
            roots.append(output)
            seeds.append(tensor_of(engine, seed, bit))
    if roots:
        grads = engine.autograd.grad(
            roots, leaves, seeds, allow_unused=True, materialize_grads=True
        )
        arrays += [grad.numpy(force=True) for grad in grads]
    return arrays


def compare(actual, expected):
    assert len(actual) == len(expected), f"{len(actual)} results, expected {len(expected)}"
    for position, (got, want) in enumerate(zip(actual, expected)):
        label = f"result {position}"
        assert (got.shape, got.dtype) == (want.shape, want.dtype), (
            f"{label} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
        )
        if want.dtype.kind in "fc":
            tolerance = 1e-3 if np.finfo(want.dtype).bits <= 32 else 1e-7
            scale = max(1.0, np.abs(want[np.isfinite(want)]).max(initial=0))
            assert np.allclose(got, want, tolerance, tolerance * scale, True), f"{label} differs"
        else:
            assert np.array_equal(got, want), f"{label} differs"


def cases(info):
    """The samples on which PyTorch, called by name, gives one repeatable answer."""
    for dtype in (d for d in DTYPES if info.supports_dtype(d, "cpu")):
        torch.manual_seed(0)
        differentiable = dtype in DTYPES[:2] and dtype in info.supported_backward_dtypes("cpu")
        samples = list(info.sample_inputs("cpu", dtype, differentiable and info.supports_autograd))
        step = 1 if info.name in INVARIANTS else max(1, len(samples) // SAMPLES_PER_DTYPE)
        for sample in samples[::step]:
            try:
                expected = evaluate(torch, info.name, sample)
                compare(evaluate(torch, info.name, sample), expected)
            except Exception:
                continue
            yield dtype, sample, expected


def disagreement(info, checks):
    for dtype, sample, expected in checks:
        for bit in [None, "neg"] + ["conj"] * dtype.is_complex:
            try:
                compare(evaluate(ENGINE, info.name, sample, bit), expected)
            except Exception as error:
                return f"{dtype} {bit or 'plain'}: {error!r:.150} on {sample.summary():.250}"
    return None


def reason_to_leave_out(info):
    is_seeded = "wrapper_set_seed" in getattr(getattr(info.op, "__code__", None), "co_names", ())
    for reason, starts in LEFT_OUT.items():
        if info.name.startswith(starts) and not info.name.startswith("__"):
            return reason
    if is_seeded and "attention" not in info.name:
        return "random or seeded"
    return "not public under that name" if resolve(torch, info.name) is None else None


def main(prefixes):
    warnings.simplefilter("ignore")
    entries = [info for info in op_db if info.name.startswith(prefixes)]
    agree = disagree = known = 0
    missing, left_out = [], collections.defaultdict(list)
    for info in entries:
        if reason := reason_to_leave_out(info):
            left_out[reason].append(info.full_name)
        elif not (checks := list(cases(info))):
            left_out["no sample that PyTorch takes by name on a CPU"].append(info.full_name)
        elif resolve(ENGINE, info.name) is None:
            missing.append(info.full_name)
        elif problem := disagreement(info, checks):
            is_known = f"{info.full_name}: {problem}".startswith(PYTORCH_IS_WRONG)
            disagree, known = disagree + 1, known + is_known
            note = " (PyTorch's error)" * is_known
            print(f"{info.full_name}{note}: {problem}", flush=True)
        else:
            agree += 1
    for reason, names in left_out.items():
        print(f"left out, {reason} ({len(names)}):", *names)
    print("missing:", *missing)
    print(
        f"op_db: of {len(entries)} entries, {agree} agree, {disagree} disagree, "
        f"{len(missing)} are missing and {sum(map(len, left_out.values()))} are left out"
    )
    return disagree > known


if __name__ == "__main__":
    sys.exit(main(tuple(sys.argv[1:]) or ("",)))
