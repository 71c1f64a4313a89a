import base64
import sys
from xml.etree import ElementTree

import pytest

import autobit as torch
from autobit import nn, viz

NAMES = [
    "<script>alert(1)</script>",
    "\"double\" and 'single'",
    "back\\slash \\N \\G \\l \\\\ \\",
    "{a|b} -> c; [x=y] ]]> }",
    "&amp; &lt; &#92; &",
    "</font></td></tr></table>>]",
    "<!-- --> // /* #",
    "θ ∇ 重み",
]


def texts(picture):
    root = ElementTree.fromstring(picture.svg())
    tags = {element.tag.rpartition("}")[2] for element in root.iter()}
    assert tags <= {"svg", "g", "path", "polygon", "polyline", "text"}
    return [element.text for element in root.findall(".//{*}text")]


@pytest.fixture
def picture():
    return viz.tape(torch.ones(2, requires_grad=True).exp())


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(name):
    x, model = torch.ones(2, requires_grad=True), type(name, (nn.Tanh,), {})()
    with viz.Recording() as recording:
        result = model(x)
    # Once as a box, and once as the title of a frame.
    tape, views = viz.tape(result, {name: x}, recording=recording), viz.views({name: x})
    assert texts(tape).count(name) == tape.text().count(name) == 2
    assert name in texts(views) and name in views.text()
    image = ElementTree.fromstring(views._repr_mimebundle_()["text/html"] + "</img>")
    assert name in image.get("alt")
    assert base64.b64decode(image.get("src").partition(",")[2]).decode() == views.svg()


def test_control_characters_are_spelled_out_and_long_names_cut():
    x = torch.ones(2, requires_grad=True)
    picture = viz.tape(x, {"a\nb\x00\x1b[2J\ud800": x})
    assert r"a\nb\x00\x1b[2J\ud800" in texts(picture)
    assert picture.text().isprintable()
    assert len(viz.tape(x, {"x" * 100_000: x}).svg()) < 5000
    assert "float32 [2]" in texts(viz.tape(x, {"": x}))


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph"), ("txt", b"#1")],
)
def test_save(picture, tmp_path, suffix, start):
    picture.save(tmp_path / f"tape.{suffix}")
    assert (tmp_path / f"tape.{suffix}").read_bytes().startswith(start)


def test_an_unknown_suffix_writes_nothing(picture, tmp_path):
    with pytest.raises(ValueError, match=r"\.svg"):
        picture.save(tmp_path / "tape.bmp")
    assert not list(tmp_path.iterdir())


def test_without_pygraphviz_there_is_still_text(picture, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match=r"pip install 'autobit\[notebook\]'"):
        picture.svg()
    (text,) = picture._repr_mimebundle_().values()
    assert text.startswith(str(picture)) and "autobit[notebook]" in text
