"""The forward-backward recursion of connectionist temporal classification, in logarithms.

A sample's states are its labels with a blank before, between and after them. A path stays in a
state, steps to the next, or skips a blank between two labels that differ.
"""

from __future__ import annotations

import numpy as np

from autobit.core.layout import Array

_MOST_AT_ONCE = 1 << 19  # times by samples by states


def _arrivals(emissions: Array, states: Array) -> Array:
    """(time, sample, state): the log-probability of arriving there, before it emits."""
    may_skip = states[:, 2:] != states[:, :-2]
    arrivals = np.full(emissions.shape, -np.inf)
    arrivals[0, :, :2] = 0
    for time, now in enumerate(arrivals[1:]):
        before = arrivals[time] + emissions[time]
        now[:, 0] = before[:, 0]
        np.logaddexp(before[:, 1:], before[:, :-1], out=now[:, 1:])
        np.logaddexp(now[:, 2:], before[:, :-2], out=now[:, 2:], where=may_skip)
    return arrivals


def _align(log_probs: Array, times: Array, rows: list[Array], blank: int) -> tuple[Array, Array]:
    """Some samples' losses, and the share of the paths that emit each (time, sample, class).

    All are padded to the same times and states, at the end, from which no path leads back.
    """
    counts, samples = np.array([2 * len(x) + 1 for x in rows]), np.arange(len(rows))
    states = np.full((len(rows), counts.max()), blank)
    for own, labels in zip(states, rows):
        own[1 : 2 * len(labels) : 2] = labels
    # Indices that reverse what is no padding. They are negative within it.
    time_back = (times - 1 - np.arange(len(log_probs))[:, None])[..., None]
    state_back = counts[:, None] - 1 - np.arange(states.shape[1])
    back = time_back, samples[:, None], state_back
    emissions = log_probs[:, samples[:, None], states]
    both = (np.hstack([emissions, emissions[back]]), np.vstack([states, states[back[1:]]]))
    reached, remaining = np.hsplit(_arrivals(*both), 2)
    reached += emissions
    last = reached[times - 1, samples]
    before_last = np.where(counts > 1, last[samples, np.maximum(counts - 2, 0)], -np.inf)
    totals = np.logaddexp(last[samples, counts - 1], before_last)
    paths = np.exp(reached + remaining[back] - totals[:, None])
    cells = np.arange(paths[..., 0].size).reshape(*paths.shape[:2], 1) * log_probs.shape[2] + states
    paths = np.where((time_back >= 0) & (state_back >= 0), paths, 0)
    shares = np.bincount(cells.ravel(), paths.ravel(), log_probs.size).reshape(log_probs.shape)
    return -totals, shares


def _label_rows(targets: Array, counts: Array, classes: int) -> list[Array]:
    fits = counts.sum() == len(targets) if targets.ndim == 1 else (counts <= targets.shape[1]).all()
    if not fits or (counts < 0).any():
        raise RuntimeError(
            f"ctc_loss: target_lengths {counts.tolist()} do not fit targets of shape "
            f"{list(targets.shape)}; pass the number of labels of each sample"
        )
    pieces = np.split(targets, counts.cumsum()[:-1]) if targets.ndim == 1 else list(targets)
    rows = [piece[:count] for piece, count in zip(pieces, counts)]
    if any(((row < 0) | (row >= classes)).any() for row in rows):
        raise RuntimeError(f"ctc_loss: a label is out of range; pass ones in [0, {classes - 1}]")
    return rows


def align(
    log_probs: Array,
    targets: Array,
    times: Array,
    counts: Array,
    *,
    blank: int,
    zero_infinity: bool,
) -> tuple[Array, Array]:
    """Each sample's loss, and the loss's gradient for the logits (time, sample, class)."""
    if ((times < 0) | (times > len(log_probs))).any():
        raise RuntimeError(
            f"ctc_loss: input_lengths are {times.tolist()}; pass ones in [0, {len(log_probs)}]"
        )
    losses, slopes = (
        np.zeros(len(times), log_probs.dtype),
        np.zeros(log_probs.shape, log_probs.dtype),
    )
    rows = _label_rows(targets, counts, log_probs.shape[2])
    losses[(times == 0) & (counts > 0)] = 0 if zero_infinity else np.inf
    heard = np.flatnonzero(times)
    widest = max(2 * int(counts.max(initial=0)) + 1, log_probs.shape[2])
    step = max(_MOST_AT_ONCE // (int(times.max(initial=1)) * widest), 1)
    for start in range(0, len(heard), step):
        some = heard[start : start + step]
        own = times[some].astype(np.int64)
        seen = log_probs[: own.max(), some].astype(np.float64)
        found, shares = _align(seen, own, [rows[n] for n in some], blank)
        counted = ~((found == np.inf) & zero_infinity)
        losses[some] = np.where(counted, found, 0)
        has_slope = (np.arange(len(seen))[:, None] < own) & counted
        slopes[: len(seen), some] = np.where(has_slope[..., None], np.exp(seen) - shares, 0)
    return losses, slopes
