"""The examples in the docs run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A block that starts with an import is a whole program; any other is a fragment.
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(import .*?)```", page.read_text(), re.S))
}


@pytest.mark.parametrize("code", EXAMPLES.values(), ids=list(EXAMPLES))
def test_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([\w./-]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
