"""Results that are views, and the bases through which a later write reaches their history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from autobit.tape.views import base_of
from autobit.tensor import Tensor


def sources_of_views(
    made: Sequence[Tensor], inputs: Iterable[Tensor], state: Iterable[Tensor]
) -> list[tuple[Tensor, Tensor]]:
    """Each view among the results, with its base or another view of that.

    One that is alone on new memory is as good as no view, and is left out.
    """
    lasting = [*state, *inputs]
    sources = {id(base): x for x in lasting if (base := base_of(x)) is not None}
    sources |= {id(x): x for x in lasting}
    users = Counter(id(x._storage.root) for x in (*lasting, *made))
    views = [(x, base) for x in made if (base := base_of(x)) is not None]
    return [(x, sources.get(id(base), base)) for x, base in views if users[id(x._storage.root)] > 1]
