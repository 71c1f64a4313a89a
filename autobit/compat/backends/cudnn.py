"""The switches of cuDNN, which autobit does not call."""

from contextlib import nullcontext
from types import SimpleNamespace

from autobit.compat.cuda import is_available as is_available

enabled = True
benchmark = False
deterministic = False
allow_tf32 = True
conv = SimpleNamespace(fp32_precision="tf32")
rnn = SimpleNamespace(fp32_precision="tf32")


def version() -> None:
    """None, since there is no cuDNN."""


def flags(*args: object, **kwargs: object) -> nullcontext[None]:
    """A context that changes nothing."""
    return nullcontext()
