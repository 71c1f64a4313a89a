"""Opening a pickle before it is written, so that `save` refuses what `load` never could open."""

from __future__ import annotations

import datetime
import io
from typing import Any

import numpy as np

from autobit.serialization.allowed import AllowList, imported
from autobit.serialization.errors import CheckpointError
from autobit.serialization.pickles import Pickled
from autobit.serialization.reading import Reading
from autobit.tensor import Tensor


def _ignore(self: object, *args: object, **kwargs: object) -> None:
    pass


class _Inert(datetime.tzinfo):
    """Takes whatever a pickle gives an object. A `datetime` checks the class of its zone."""

    __init__ = __call__ = __setstate__ = __setitem__ = append = add = _ignore

    def __new__(cls, /, *args: object, **kwargs: object) -> Any:
        return super().__new__(cls)


class _Anything(AllowList):
    """Admits each name that a user could, as a stand-in, so that none of their code runs."""

    def _unlisted(self, module: str, name: str, full: str) -> Any:
        if full == "copyreg._reconstructor":
            raise CheckpointError("it has objects that need a pickle_protocol of 2 or more")
        real = imported(module, name)
        kinds = [x for x in (Tensor, np.ndarray) if isinstance(real, type) and issubclass(real, x)]
        members = {"__module__": module, "__qualname__": name, "__setstate__": _ignore}
        return self._admit(full, type(name, (*kinds, _Inert)[:1], members))

    def member(self, owner: Any, name: str) -> Any:
        """A stand-in for a nested class, or for a method."""
        return super().member(owner if isinstance(owner, type) else _Inert, name)


def rehearse(pickled: Pickled) -> None:
    """Raise if `load` would refuse this, whatever its caller allowed."""
    reading = Reading(_Anything(with_modules=False, added=()), None, {})
    try:
        reading.unpickle(io.BytesIO(pickled.data), lambda key, kind, count: pickled.blocks[key])
    except Exception as error:
        raise CheckpointError(
            f"save: nothing was written, since load could not open this object: {error}"
        ) from error
