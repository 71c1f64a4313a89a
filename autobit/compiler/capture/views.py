"""Results that are views, and the bases through which a later write reaches their history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from autobit.compiler.capture.owners import Input
from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.tape.views import base_of
from autobit.tensor import Tensor


def sources_of_views(
    made: Sequence[Tensor],
    inputs: Sequence[Input],
    state: Sequence[Tensor],
    recorder: CaptureRecorder,
) -> list[tuple[Tensor, Tensor]]:
    """Each view among the results, with its base or another view of that.

    One that is alone on new memory is as good as no view, and is left out.
    """
    users = Counter(id(x._storage.root) for x in (*state, *made, *(x.tensor for x in inputs)))

    def pairs() -> Iterator[tuple[Tensor, Tensor]]:
        for view in made:
            if (base := base_of(view)) is not None and users[id(view._storage.root)] > 1:
                # Inputs that have one base now may have two on the next call.
                buffer = recorder.ref_of(view).buffer
                kin = [x.tensor for x in inputs if x.buffer is buffer] or state
                yield view, next((x for x in kin if x is base or base_of(x) is base), base)

    return [*pairs()]
