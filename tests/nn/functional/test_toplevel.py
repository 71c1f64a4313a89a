"""The layers under their top-level names, where the arguments come in other orders."""

import numpy as np
import pytest
from scipy.special import expit, xlogy

import autobit
import autobit.nn.functional as F

A = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]])
P, SIGNS = expit(A), np.sign(A)
ROWS = (A - A.mean(1, keepdims=True)) / np.sqrt(A.var(1, keepdims=True) + 0.5)
t = autobit.tensor


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        (
            "batch_norm",
            (A, A[0], A[1], P[0], P[1], False, 0.1, 0.5, False),
            (A - P[0]) / np.sqrt(P[1] + 0.5) * A[0] + A[1],
        ),
        (
            "instance_norm",
            (A[None], A[:, 0], A[:, 1], None, None, True, 0.1, 0.5, False),
            [ROWS * A[:, :1] + A[:, 1:2]],
        ),
        ("layer_norm", (A, [3], A[0], A[1], 0.5, False), ROWS * A[0] + A[1]),
        ("group_norm", (A, 1, A[0], A[1], 0.5, False), ROWS * A[0] + A[1]),
        ("embedding", (A, np.array([1, 1, 0])), A[[1, 1, 0]]),
        ("embedding_renorm_", (A, np.array([1]), 1.0, 1.0), A / [[1], [5.5]]),
        ("dropout", (A, 0.5, False), A),
        ("dropout_", (A, 1.0, True), 0 * A),
        ("grid_sampler", (A[None, None], np.array([[[[0.9, 7.0]]]]), 1, 1, True), -1),
        (
            "convolution",
            (A[:1, None], A[1:, None], None, [1], [0], [1], True, [0], 1),
            [[np.convolve(*A)]],
        ),
        (
            "convolution",
            (A[:1, None], A[1:, None], None, [1], [2], [1], False, [0], 1),
            [[np.correlate(*A, "full")]],
        ),
        ("kl_div", (A, P), xlogy(P, P) - P * A),
        ("kl_div", (A, P, 1), (xlogy(P, P) - P * A).mean()),
        (
            "binary_cross_entropy_with_logits",
            (A, P, P, 2 * P, 2),
            -(P * (2 * P * xlogy(P, P) + xlogy(1 - P, 1 - P))).sum(),
        ),
        ("hinge_embedding_loss", (A, SIGNS, 2.0), np.where(A > 0, A, 2 - A)),
        ("margin_ranking_loss", (A, 2 * A, SIGNS, 0.5), abs(A) + 0.5),
        ("cosine_embedding_loss", (A, -A, np.ones(2)), [2, 2]),
        ("poisson_nll_loss", (A, P, True, False, 0.0, 0), np.exp(A) - P * A),
        ("triplet_margin_loss", (A, 3 * A, 2 * A, 1.0, 1, 0.0), abs(A).sum(1) + 1),
        ("ctc_loss", (A[:1, None], np.array([[1]]), [1], [1]), [2]),
        (
            "rnn_relu_cell",
            (A, P[:, :2], A, A[:, 1:], A[:, 0]),
            (A @ A.T + P[:, :2] @ A[:, 1:].T + A[:, 0]).clip(0),
        ),
    ],
)
def test_the_arguments_come_in_pytorchs_order(name, args, expected):
    found = getattr(autobit, name)(*[t(x) if isinstance(x, np.ndarray) else x for x in args])
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-6)


def test_a_number_that_names_no_choice_is_refused():
    with pytest.raises(RuntimeError, match="reduction is -1"):
        autobit.kl_div(t(A), t(P), -1)


def test_dropout_tells_its_mask_and_can_drop_whole_channels():
    result, kept = autobit.native_dropout(autobit.ones(64), 0.5, True)
    assert result.tolist() == [2.0 * x for x in kept.tolist()] and {*kept.tolist()} == {True, False}
    channels = autobit.feature_dropout(autobit.ones(8, 8, 2, 1, 2), 0.5, True).flatten(2).sum(2)
    assert {*channels.flatten().tolist()} == {0, 8}


def test_lstm_takes_padded_and_packed_steps():
    w_ih, w_hh = np.random.default_rng(0).normal(size=(2, 4, 1))
    h, c, outputs = 0.5, 0.25, []
    for x in A[0]:
        admit, keep, proposal, emit = (w_ih * x + w_hh * h).ravel()
        c = expit(keep) * c + expit(admit) * np.tanh(proposal)
        outputs.append(h := expit(emit) * np.tanh(c))
    start = [t(np.full((1, 1, 1), x)) for x in (0.5, 0.25)]
    rest = start, [t(w_ih), t(w_hh)], False, 1, 0.0, False, False
    padded = autobit.lstm(t(A[:1, :, None]), *rest, True)
    assert padded[0].shape == (1, 3, 1)
    for found in padded, autobit.lstm(t(A[0, :, None]), t([1, 1, 1]), *rest):
        np.testing.assert_allclose(
            np.concatenate([x.numpy().ravel() for x in found]), [*outputs, h, c]
        )
    with pytest.raises(RuntimeError, match="2 params"):
        autobit.gru(t(A[None]), start[0], rest[1], True, 1, 0.0, False, False, False)


def test_fractional_pooling_draws_windows_that_reach_both_ends():
    x = autobit.arange(49.0).view(1, 7, 7).expand(100, 7, 7)
    found = F.fractional_max_pool2d(x, 2, output_ratio=0.5)
    assert found[:, ::2, ::2].unique().tolist() == [8, 13, 43, 48]
    middles = {*found[:, 1, 1].tolist()}
    assert len(middles) > 1 and middles <= {24, 25, 31, 32}


def test_the_helpers_that_copies_of_attention_import():
    x = t(A)
    mask = F._canonical_mask(x[0] > 0, "mask", F._none_or_dtype(None), "", x.dtype)
    assert mask.tolist() == [-np.inf, 0, -np.inf]
    projected = F._in_projection_packed(x, 2 * x, 3 * x, t(np.eye(3)), t(A[0]))
    np.testing.assert_allclose(autobit.cat(projected, 1).numpy(), A * [1, 2, 3] + A[0])
    assert F._mha_shape_check(x[None], x[None], x[None], x, None, 1)
    with pytest.raises(AssertionError, match="with or without N"):
        F._mha_shape_check(x, x, x, x, None, 1)
    assert (F._pair(2), F._Reduction.legacy_get_enum(False, None, False)) == ((2, 2), 2)
    assert not F.has_torch_function((x,))


def test_recurrent_cells():
    rng = np.random.default_rng(0)
    x, h, c = rng.normal(size=(3, 1, 2))

    def call(name, gates, state):
        w, u = rng.normal(size=(2, 2 * gates, 2))
        found = getattr(autobit, name)(t(x), state, t(w), t(u))
        return found, np.split(x @ w.T, gates, 1), np.split(h @ u.T, gates, 1)

    (_, cell), ours, its = call("lstm_cell", 4, (t(h), t(c)))
    i, f, g, _ = np.add(ours, its)
    np.testing.assert_allclose(cell, expit(f) * c + expit(i) * np.tanh(g))
    found, ours, its = call("gru_cell", 3, t(h))
    r, z, _ = expit(np.add(ours, its))
    np.testing.assert_allclose(found, (1 - z) * np.tanh(ours[2] + r * its[2]) + z * h)
    found, ours, its = call("rnn_tanh_cell", 1, t(h))
    np.testing.assert_allclose(found, np.tanh(ours[0] + its[0]))
