"""The docs keep up with the product."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
REFERENCE = runpy.run_path(str(ROOT / "docs" / "reference.py"))
# A block that starts with an import is a whole program; any other is a fragment.
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, code in enumerate(
        re.findall(r"```python\n(import .*?)```", page.read_text("utf-8"), re.S)
    )
}


@pytest.mark.parametrize("code", EXAMPLES.values(), ids=list(EXAMPLES))
def test_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([\w./-]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize("namespace", REFERENCE["NAMESPACES"])
def test_every_public_name_has_a_docstring(namespace):
    def own_docstring(member):
        return member.__doc__ if inspect.isclass(member) else inspect.getdoc(member)

    assert [name for name, x in REFERENCE["public_names"](namespace) if not own_docstring(x)] == []


def test_the_api_reference_is_current():
    stale = [
        x
        for x, text in REFERENCE["pages"]().items()
        if (REFERENCE["FOLDER"] / x).read_text("utf-8") != text
    ]
    assert stale == [], "run `make docs`"
