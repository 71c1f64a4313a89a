"""`vmap`, forward mode and `func` give on the meta device the layouts that they give on the CPU."""

import pytest

import autobit
from autobit import func
from autobit.core.trees import leaves_of
from autobit.testing.checks.backward import as_function, gradient_dtypes, variables_of
from autobit.testing.checks.calls import blaming
from autobit.testing.checks.meta import on_meta
from autobit.testing.registry import opinfos


def outlines(results, device):
    assert {x.device.type for x in leaves_of(results)} <= {device}
    return [
        (
            x.dtype,
            x.shape,
            x.is_conj(),
            [s for n, s in zip(x.shape, x.stride()) if n > 1 <= x.numel()],
        )
        for x in leaves_of(results)
    ]


def assert_alike_on_meta(function, *tensors):
    """Each device is tried while the other is the default, which no helper tensor may follow."""
    twins = list(map(on_meta, tensors))
    with autobit.device("meta"):
        expected = outlines(function(*tensors), "cpu")
    assert outlines(function(*twins), "meta") == expected


def per_sample_derivatives(info, sample):
    tensors = sample.tensors
    places = [n for n, x in enumerate(tensors) if any(x is y for y in variables_of(sample))]

    def one(*given):
        variables = tuple(given[n] for n in places)
        op = as_function(info, sample.replacing(tensors, given), variables)
        results, pull_back = func.vjp(lambda *xs: [*op(*xs), xs[0]], *variables)
        _, tangents = func.jvp(lambda *xs: [*op(*xs), xs[0]], variables, variables)
        return results, pull_back(results), tangents

    return func.vmap(one, randomness="different")


def is_derivable(info):
    is_static = not (info.breaks_capture or info.needs_values)
    return is_static and info.differentiable and gradient_dtypes(info)


@pytest.mark.slow
def test_every_op_is_batched_and_differentiated_both_ways():
    for info in filter(is_derivable, opinfos()):
        if info.name not in ("as_tensor", "asarray", "cpu", "to"):  # these choose a device
            samples = info.samples_in(gradient_dtypes(info)[-1])
            for sample in [x for x in samples if x.is_smooth and variables_of(x)][:1]:
                batches = [autobit.stack([x, x]) for x in sample.tensors]
                with blaming(sample, f"in {info}"):
                    assert_alike_on_meta(per_sample_derivatives(info, sample), *batches)


def layer(x, weight):
    return (x @ weight).tanh().cumsum(-1)


@pytest.mark.parametrize(
    "transform",
    [
        func.jacrev,
        func.jacfwd,
        lambda f: func.jacrev(f, argnums=(0, 1), chunk_size=2),
        lambda f: func.hessian(lambda *xs: f(*xs).sum()),
        lambda f: func.vmap(func.grad(lambda *xs: f(*xs).sum(), argnums=1), (0, None)),
        lambda f: func.vmap(func.vmap(f, (None, 1)), (0, None), out_dims=1),
        lambda f: func.vmap(f, (0, None), chunk_size=2),
    ],
)
def test_transforms(transform):
    assert_alike_on_meta(transform(layer), autobit.ones(3, 4), autobit.ones(4, 5))


def test_vmap_writes_a_sample_into_a_tensor_that_it_made():
    def fill(row):
        grid = autobit.zeros(3, 2, device=row.device).t()
        grid[1] = row
        return grid, row[1:]

    assert_alike_on_meta(func.vmap(fill), autobit.ones(4, 3))


def test_vmap_over_no_samples():
    assert_alike_on_meta(func.vmap(layer, (0, None)), autobit.ones(0, 4), autobit.ones(4, 5))


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_vmap_tells_interleaved_arguments_from_overlapping_ones(device):
    def scale(target, other):
        return target.mul_(2) + other

    x = autobit.ones(4, 6, device=device, requires_grad=True).clone()
    assert func.vmap(scale)(x[:, ::2], x[:, 1::2]).shape == (4, 3)
    with pytest.raises(RuntimeError, match="written in place"):
        func.vmap(scale)(x[:, :3], x[:, 2:5])


def test_per_sample_gradients_take_no_memory():
    x, weight = (
        autobit.empty(2**20, 2**16, device="meta"),
        autobit.empty(2**16, 2**16, device="meta"),
    )
    gradient = func.grad(lambda weight, x: layer(x, weight).sum())
    assert func.vmap(gradient, (None, 0))(weight, x).shape == (2**20, 2**16, 2**16)
