"""A test for each OpInfo and each check that applies to it. `--family NAME` picks one file's."""

from autobit.testing import op_tests
from autobit.testing.registry import opinfos

test_op = op_tests(opinfos())
