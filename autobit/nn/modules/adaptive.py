"""A softmax over very many classes, which spends less on the rare ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import DeviceLike
from autobit.nn.modules.container import ModuleList, Sequential
from autobit.nn.modules.linear import Linear
from autobit.nn.modules.module import Module
from autobit.ops.copies.joining import cat
from autobit.tensor import Tensor

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


def _log_probability(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.log_softmax(1).gather(1, labels.unsqueeze(1)).squeeze(1)


class AdaptiveLogSoftmaxWithLoss(Module):
    """Classes sorted by frequency are cut into clusters at `cutoffs`.

    The head chooses a class of the first cluster, or one of the other clusters. Each of those has
    a layer `div_value` times narrower than the one before. A call gives the log-probability of each
    target as `output`, and their negated mean as `loss`.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        ends = [*map(int, cutoffs), n_classes]
        is_rising = all(low < high for low, high in itertools.pairwise([0, *ends]))
        if not (len(ends) > 1 and is_rising and ends[:-1] == list(cutoffs)):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: cutoffs is {list(cutoffs)}; pass one or more "
                f"increasing integers from 1 to {n_classes - 1}"
            )
        self.in_features, self.n_classes, self.cutoffs = in_features, n_classes, ends
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = ends[0], len(ends) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for n, (low, high) in enumerate(itertools.pairwise(ends), 1):
            width = int(in_features // div_value**n)
            sizes = (in_features, width), (width, high - low)
            self.tail.append(Sequential(*(Linear(*x, False, device, dtype) for x in sizes)))

    def reset_parameters(self) -> None:
        """Draw the weights of the head and of each cluster anew."""
        for layer in (self.head, *(x for n in range(self.n_clusters) for x in self.tail[n])):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        op = "AdaptiveLogSoftmaxWithLoss"
        given, wanted = layout_of(op, input_).shape, layout_of(op, target_).shape
        if len(given) not in (1, 2) or given[:-1] != wanted:
            raise RuntimeError(
                f"{op}: the input and the target have shapes {list(given)} and {list(wanted)}; "
                "pass ([N,] in_features) and ([N])"
            )
        rows, labels = input_.reshape(target_.numel(), given[-1]), target_.flatten()
        if dtypes.is_inexact(labels.dtype) or ((labels < 0) | (labels >= self.n_classes)).any():
            raise RuntimeError(
                f"{op}: got {labels.dtype} targets from {labels.min().item()} to "
                f"{labels.max().item()}; pass integers from 0 to {self.n_classes - 1}"
            )
        choices, within = labels.long(), rows.new_zeros(len(rows))
        for n, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            members = ((labels >= low) & (labels < high)).nonzero().flatten()
            if len(members):
                found = _log_probability(self.tail[n](rows[members]), choices[members] - low)
                within = within.index_copy(0, members, found.to(within.dtype))
                choices = choices.index_fill(0, members, self.shortlist_size + n)
        output = within + _log_probability(self.head(rows), choices)
        return _ASMoutput(output.view(wanted), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all the classes."""
        head, first = self.head(input).log_softmax(-1), self.shortlist_size
        clusters = [
            cluster(input).log_softmax(-1) + head[..., first + n, None]
            for n, cluster in enumerate(self.tail)
        ]
        return cat([head[..., :first], *clusters], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The most probable class of each row."""
        best = self.head(input).argmax(-1)
        # No class of a cluster is more probable than the cluster.
        if (in_doubt := best >= self.shortlist_size).any():
            best[in_doubt] = self.log_prob(input[in_doubt]).argmax(-1)
        return best
