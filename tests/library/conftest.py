import functools

import pytest

from autobit.library import register_op


@pytest.fixture
def register():
    """`register_op`, under a name that every test may use again."""
    return functools.partial(register_op, name="mine", replace=True)
