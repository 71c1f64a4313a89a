"""The pytest file that docs/custom-ops.md opens with does what the page says."""

import re
from pathlib import Path

import pytest

from autobit.autograd import GradcheckError
from autobit.library import names
from autobit.testing.checks import checks_for
from autobit.testing.suite import run_check

PAGE = (Path(__file__).parents[2] / "docs" / "custom-ops.md").read_text("utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]


@pytest.fixture
def info_of(monkeypatch):
    monkeypatch.setattr(names, "_ENTRIES", {})

    def run(code):
        exec(code, scope := {})
        return scope["info"]

    return run


def test_it_passes_every_check_that_the_page_lists(info_of):
    info = info_of(EXAMPLE)
    for name in checks_for(info):
        assert f"`{name}`" in PAGE
        checks_for(info)[name](info)


def test_without_the_conjugate_the_cause_is_named(info_of):
    with pytest.raises(GradcheckError, match="conjugate"):
        run_check(info_of(EXAMPLE.replace(".conj()", "")), "gradcheck")
