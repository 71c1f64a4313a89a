"""A test for each OpInfo and each check that applies to it. `--family NAME` picks one file's."""

from autobit.testing.checks import generated_tests
from autobit.testing.registry import opinfos


def pytest_generate_tests(metafunc):
    tests = generated_tests(opinfos(*metafunc.config.getoption("family")))
    metafunc.parametrize(("info", "check"), tests.values(), ids=list(tests))


def test_op(info, check):
    check(info)
