"""Tools for testing tensor code, and the suite that autobit's own ops pass, for yours.

Only `op_tests` needs pytest, and only `autobit.testing.strategies` needs Hypothesis.
"""

import typing as _typing

from autobit.core.loading import load_module as _load_module
from autobit.testing.comparison import assert_close
from autobit.testing.creation import make_tensor
from autobit.testing.opinfo import OpInfo
from autobit.testing.samples import ErrorInput, Maker, Sample
from autobit.testing.suite import op_tests

__all__ = ["ErrorInput", "Maker", "OpInfo", "Sample", "assert_close", "make_tensor", "op_tests"]


def __getattr__(name: str) -> _typing.Any:
    if name == "strategies":
        return _load_module("autobit.testing.strategies")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__capture__ = "user"  # see Note [What a package reads]
