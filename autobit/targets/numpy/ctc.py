"""The forward-backward recursion of connectionist temporal classification, in logarithms.

A sample's states are its labels with a blank before, between and after them. A path stays in a
state, steps to the next, or skips a blank between two labels that differ.
"""

from __future__ import annotations

import numpy as np

from autobit.core.layout import Array


def _arrivals(emissions: Array, states: Array) -> Array:
    """(time, state): the log-probability of all paths that arrive there, before it emits."""
    skips = np.flatnonzero(states[2:] != states[:-2])
    arrivals = np.full(emissions.shape, -np.inf)
    arrivals[0, :2] = 0
    for time, now in enumerate(arrivals[1:]):
        before = arrivals[time] + emissions[time]
        now[0], now[1:] = before[0], np.logaddexp(before[1:], before[:-1])
        now[skips + 2] = np.logaddexp(now[skips + 2], before[skips])
    return arrivals


def _align(log_probs: Array, labels: Array, blank: int, shares: Array) -> float:
    """One sample's loss. Adds to `shares` (time, class) the share of the paths that emit each."""
    if not len(log_probs):
        return np.inf if len(labels) else 0.0
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    emissions = log_probs[:, states]
    reached = _arrivals(emissions, states) + emissions
    remaining = _arrivals(emissions[::-1, ::-1], states[::-1])[::-1, ::-1]
    total = np.logaddexp.reduce(reached[-1, -2:])
    np.add.at(shares.T, states, np.exp(reached + remaining - total).T)
    return -total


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
    for sample, labels in enumerate(_label_rows(targets, counts, log_probs.shape[2])):
        seen = log_probs[: times[sample], sample].astype(np.float64)
        shares = np.zeros(seen.shape)
        loss = _align(seen, labels, blank, shares)
        if not (zero_infinity and loss == np.inf):
            losses[sample], slopes[: len(seen), sample] = loss, np.exp(seen) - shares
    return losses, slopes
