"""Transforms against their Jacobians, constraints against examples, and the registries."""

import functools
import math
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import autobit as ab
from autobit import distributions as d
from autobit.distributions import constraints as c
from autobit.distributions.constraint_registry import ConstraintRegistry
from autobit.distributions.utils import tril_matrix_to_vec, vec_to_tril_matrix


def tensor(values):
    return ab.tensor(values, dtype=ab.float64)


def close(found, expected):
    np.testing.assert_allclose(found.detach().numpy(), expected, 1e-6, 1e-6)


EXP, TANH = d.ExpTransform(), d.TanhTransform()
BIJECTIONS = [
    d.PowerTransform(tensor(-1.5)),
    d.StickBreakingTransform(),
    d.CorrCholeskyTransform(),
    d.ReshapeTransform((6,), (2, 3)),
    d.IndependentTransform(EXP, 1),
    d.CatTransform([EXP, TANH], -1, [2, 4]),
    d.CatTransform([d.IndependentTransform(EXP, 1), TANH], -1, [2, 4]),
    d.StackTransform([EXP, TANH] * 3, -1),
    d.CumulativeDistributionTransform(d.Normal(tensor(0), 2)),
    d.ComposeTransform([EXP, d.StickBreakingTransform()]),
    d.ComposeTransform([d.AffineTransform(1, 3), EXP]).inv,
    d.identity_transform,
]


@pytest.mark.parametrize("transform", BIJECTIONS, ids=lambda x: type(x).__name__)
def test_bijections(transform):
    x, transform = (
        tensor(np.linspace(0.1, 1.3, 12).reshape(2, 6)),
        pickle.loads(pickle.dumps(transform)),
    )
    y = transform(x)
    assert transform.bijective and transform.codomain.check(y).all()
    assert (transform.forward_shape(x.shape), transform.inverse_shape(y.shape)) == (
        y.shape,
        x.shape,
    )
    close(transform.inv(y), x.numpy())

    def free_elements(point):
        image = transform(tensor(point))
        return (
            tril_matrix_to_vec(image, -1) if image.shape == (4, 4) else image.flatten()[:6]
        ).numpy()

    point = x[1].numpy()
    jacobian = [
        (free_elements(point + h) - free_elements(point - h)) / 2e-6 for h in np.eye(6) * 1e-6
    ]
    growth = transform.log_abs_det_jacobian(x, y)
    base = d.Independent(d.Normal(x, 1), 1)
    scores = d.TransformedDistribution(base, transform).log_prob(y)
    close(scores, 6 * stats.norm.logpdf(0) - growth.reshape(2, -1).sum(1).numpy())
    close(growth[1].sum(), np.linalg.slogdet(jacobian)[1])
    close(transform.inv.log_abs_det_jacobian(y, x), -growth.numpy())
    cached = transform.with_cache()
    assert cached.inv(cached(x)) is x or isinstance(transform, d.ComposeTransform)
    assert transform._cache_size == 0 and cached.with_cache() is cached


def test_a_cached_composition_and_its_inverse_survive_saturation():
    both, x = d.ComposeTransform([d.AffineTransform(0, 50), TANH], cache_size=1), tensor(2)
    assert both.inv(both(x)) is x


def test_equality():
    assert d.ExpTransform().inv == EXP.inv != EXP and EXP.inv.inv is EXP
    assert d.AffineTransform(tensor([1, 2]), 3) == d.AffineTransform(tensor([1, 2]), 3)
    assert d.AffineTransform(tensor([1, 2]), 3) != d.AffineTransform(tensor([1, 3]), 3)
    assert d.ComposeTransform([EXP]) != d.ComposeTransform([EXP, EXP])
    assert len({EXP, d.ExpTransform()}) == 2


def test_a_transform_can_be_a_module():
    class Shift(d.Transform, ab.nn.Module):
        def __init__(self):
            super().__init__(cache_size=1)
            self.by = ab.nn.Parameter(ab.ones(()))

    assert list(Shift().state_dict()) == ["by"]


def test_zeros_break_a_stick_evenly():
    close(d.StickBreakingTransform()(ab.zeros(3)), [0.25] * 4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: d.ReshapeTransform((2,), (3,)),
        lambda: d.ReshapeTransform((2, 3), (6,))(ab.zeros(3, 2)),
        lambda: d.IndependentTransform(EXP, 2)(ab.zeros(3)),
        lambda: d.CorrCholeskyTransform()(ab.zeros(4)),
        lambda: d.CorrCholeskyTransform().event_dim,
        lambda: EXP.with_cache(2),
        lambda: c.real_vector.check(tensor(1)),
    ],
)
def test_bad_input(call):
    with pytest.raises(ValueError, match=r"pass|use"):
        call()


# A constraint, a value inside and one outside.
EXAMPLES = [
    (c.real, 1, math.nan),
    (c.positive, 1, 0),
    (c.greater_than_eq(2), 2, 1),
    (c.less_than(2), 1, 2),
    (c.interval(1, 3), 3, 4),
    (c.half_open_interval(1, 3), 1, 3),
    (c.independent(c.positive, 1), [1, 2], [1, -2]),
    (c.simplex, [0.25, 0.75], [0.5, 0.6]),
    (c.cat([c.real, c.positive], -1, [1, 2]), [-1, 1, 1], [1, 1, -1]),
    (c.stack([c.real, c.positive, c.unit_interval], -1), [-1, 2, 1], [1, 2, 2]),
    (c.corr_cholesky, [[1, 0], [0.6, 0.8]], [[1, 0], [0.6, 0.9]]),
    (c.lower_cholesky, [[1, 0], [5, 2]], [[1, 0], [5, -2]]),
    (c.positive_definite, [[2, 1], [1, 2]], [[1, 2], [2, 1]]),
    (c.positive_semidefinite, [[1, 0], [0, 0]], [[1, 0], [0, math.nan]]),
]
UNMAPPED = [
    (c.boolean, 1, 2),
    (c.positive_integer, 1, 1.5),
    (c.integer_interval(0, 2), 2, 3),
    (c._IntegerLessThan(2), -4, 3),
    (c.multinomial(3), [1, 2], [2, 2]),
    (c.square, [[1]], [[1, 2]]),
    (c.symmetric, [[1]], [[1, 1]]),
    (c.lower_triangular, [[-1, 0], [1, 1]], [[1, 1], [1, 1]]),
    (c.MixtureSameFamilyConstraint(c.greater_than(tensor([0, 2]))), 3, 1),
]


@pytest.mark.parametrize(("constraint", "inside", "outside"), EXAMPLES + UNMAPPED)
def test_checks(constraint, inside, outside):
    assert constraint.check(tensor(inside)).all() and not constraint.check(tensor(outside)).all()


@pytest.mark.parametrize("constraint", [row[0] for row in EXAMPLES], ids=repr)
def test_registries_map_onto_the_set(constraint):
    x = tensor(np.random.default_rng(0).normal(size=(2, 3, 3)) * 2)
    onto = d.transform_to(constraint)
    assert constraint.check(onto(x)).all()
    close(onto(onto.inv(onto(x))), onto(x).numpy())
    if constraint in (c.lower_cholesky, c.positive_definite, c.positive_semidefinite):
        with pytest.raises(NotImplementedError, match="register"):
            d.biject_to(constraint)
    else:
        close(d.biject_to(constraint).inv(d.biject_to(constraint)(x)), x.numpy())


def test_a_subclass_of_a_constraint_has_an_entry_of_its_own():
    class Soft(type(c.positive)):
        pass

    registry = ConstraintRegistry()
    registry.register(c.positive, lambda _: EXP)
    with pytest.raises(NotImplementedError, match=r"Soft\(lower_bound=0\)"):
        registry(Soft(0))
    registry.register(Soft)(lambda _: TANH)
    assert (registry(Soft(0)), registry(c.greater_than(1))) == (TANH, EXP)
    with pytest.raises(TypeError, match="Constraint"):
        registry.register(int)


def test_a_dependent_constraint_tells_only_what_it_was_told():
    assert c.is_dependent(d.Binomial.support) and c.dependent(event_dim=2).event_dim == 2
    with pytest.raises(NotImplementedError, match="event_dim"):
        _ = d.Independent.support.event_dim


@pytest.mark.parametrize("diag", range(-3, 4))
def test_triangles(diag):
    matrix = np.arange(1.0, 33).reshape(2, 4, 4)
    packed = tril_matrix_to_vec(tensor(matrix), diag)
    close(packed, matrix[(..., *np.tril_indices(4, diag))])
    close(vec_to_tril_matrix(packed, diag), np.tril(matrix, diag))


def test_a_file_of_the_first_release():
    with ab.serialization.safe_globals([functools.partial, operator.lt, operator.gt]):
        saved = ab.load(Path(__file__).parent / "release_0_1_0.pt", weights_only=False)
    sets, one = saved["sets"], ab.ones(2)
    assert [type(x) for x in sets[:4]] == [c._Real, c.greater_than, c.independent, c._Simplex]
    close(d.biject_to(sets[-2])(one), [2 - math.e] * 2)
    assert sets[2].check(one).tolist() is True
    expected = {
        "gaussian": (one, stats.multivariate_normal([0, 1], [2, 1]).logpdf([1, 1])),
        "log_normal": (one[0], stats.lognorm.logpdf(1, 1)),
        "one_hot": (ab.tensor([0.0, 1]), math.log(0.75)),
        "mixture": (one[0], math.log(stats.norm.pdf([1, 3]) @ [0.25, 0.75])),
        "beta": (one[0] / 2, stats.beta.logpdf(0.5, 2, 3)),
        "transformed": (one, 2 * stats.lognorm.logpdf(1, 0.5, scale=math.exp(-0.5))),
    }
    for name, (value, log_density) in expected.items():
        wide = saved[name].expand((3,))
        close(wide.log_prob(value), [log_density] * 3)
        assert wide.sample().shape == (3, *value.shape)


def test_the_clipped_sigmoid_reaches_neither_end():
    low, middle, high = d.transforms._clipped_sigmoid(ab.tensor([-200.0, 0.0, 200.0])).tolist()
    assert (low, middle, high) == (2.0**-126, 0.5, 1 - 2.0**-23)
