"""From OpInfos to tests that pytest collects."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from unittest import SkipTest

from autobit.autograd.gradcheck import GradcheckError
from autobit.core.loading import load_module
from autobit.testing.checks import checks_for
from autobit.testing.opinfo import OpInfo

_KIT = Path(__file__).parent


def op_tests(*infos: OpInfo | Iterable[OpInfo]) -> Callable[..., None]:
    """The whole suite for each OpInfo, as one parametrized pytest function.

        test_my_op = autobit.testing.op_tests(info)

    The variable's name must start with `test`. Each check is a test of its own, with a name like
    `test_my_op[my_op-bit_views]`, so `pytest -k gradcheck` picks among them.
    """
    pytest = load_module("pytest")
    tests = generated_tests(infos)

    def test(info: OpInfo, check: str) -> None:
        __tracebackhide__ = True
        run_check(info, check)

    return pytest.mark.parametrize(("info", "check"), tests.values(), ids=list(tests))(test)


def generated_tests(given: Iterable[OpInfo | Iterable[OpInfo]]) -> dict[str, tuple[OpInfo, str]]:
    """Each op with each of its checks, under a name such as "add-bit_views"."""
    tests = {}
    for info in (x for item in given for x in (item if isinstance(item, Iterable) else [item])):
        if not isinstance(info, OpInfo):
            raise TypeError(f"op_tests: got a {type(info).__name__}; describe the op in an OpInfo")
        checks = checks_for(info)
        if unknown := [name for name in info.skip if name not in checks]:
            raise ValueError(f"op_tests: {info} skips {unknown}, but its checks are {list(checks)}")
        for name in checks:
            if f"{info}-{name}" in tests:
                raise ValueError(f"op_tests: two OpInfos are named {info}; give one another name=")
            tests[f"{info}-{name}"] = info, name
    if not tests:
        raise ValueError("op_tests: got no OpInfo, so nothing would be tested")
    return tests


def run_check(info: OpInfo, name: str) -> None:
    """Run one check. Its failure says what was required, and shows no frame of the kit's own."""
    __tracebackhide__ = True
    if name in info.skip:
        raise SkipTest(f"the OpInfo of {info} skips {name}")
    check = checks_for(info)[name]
    try:
        check(info)
    except SkipTest:
        raise
    except Exception as error:
        if not info.is_builtin and "is marked with @once_differentiable" in str(error):
            raise SkipTest(f"{info} is marked as differentiable only once") from None
        requirement = (check.__doc__ or "").partition("\n")[0]
        error.add_note(f"{info} fails the check {name!r}: {requirement}")
        frames = None if isinstance(error, GradcheckError) else _beyond_kit(error.__traceback__)
        raise error.with_traceback(frames) from error.__cause__


def _beyond_kit(frames: TracebackType | None) -> TracebackType | None:
    """The frames after the last one of the kit's: those of the op, if it is the op that raised."""
    beyond = frames
    while frames is not None:
        if _KIT in Path(frames.tb_frame.f_code.co_filename).parents:
            beyond = frames.tb_next
        frames = frames.tb_next
    return beyond
