"""Tools for testing tensor code, and the table of ops from which autobit's own tests are made."""

from autobit.testing.comparison import assert_close
from autobit.testing.creation import make_tensor

__all__ = ["assert_close", "make_tensor"]
