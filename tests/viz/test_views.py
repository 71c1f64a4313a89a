import re

import numpy as np
import pytest

import autobit as torch
from autobit import viz


def cells(picture, row):
    line = picture.text().splitlines()[row]
    found = re.findall(r"\[([\d, ]*)\] ([-+.\dej]+)", line)
    return {tuple(map(int, re.findall(r"\d+", index))): complex(value) for index, value in found}


STORED = np.arange(6).reshape(2, 3) * (1 + 2j)


@pytest.mark.parametrize(
    ("view", "shown"),
    [
        (lambda z: z.mH, STORED.conj().T),
        (lambda z: z.conj().imag, -STORED.imag),
        (lambda z: z.neg_view()[1, ::2], -STORED[1, ::2]),
        (lambda z: z[1, 1].conj(), STORED[1, 1].conj()),
        (torch.view_as_real, np.stack([STORED.real, STORED.imag], -1)),
        (lambda z: z[:0], STORED[:0]),
    ],
)
def test_stored_and_shown_values(view, shown):
    z = torch.tensor(STORED)
    picture = viz.views({"z": z, "view": view(z)})
    assert cells(picture, 0) == dict(np.ndenumerate(STORED.ravel()))
    assert cells(picture, 2) == dict(np.ndenumerate(shown))
    assert picture.svg().startswith("<svg")


def test_a_value_stands_under_the_element_that_it_reads():
    x = torch.arange(10, 16)
    stored, view = viz.views({"all": x.view(2, 3).T}).text().splitlines()[:2]
    assert [stored.index(f"[{n}] 1{n}") for n in (1, 3)] == [
        view.index("[1, 0]"),
        view.index("[0, 1]"),
    ]


def test_only_the_start_of_a_huge_view_is_read():
    x = torch.arange(1000.0)
    picture = viz.views({"tail": x[500:].neg_view().expand(10**12, 500)}, limit=3)
    assert cells(picture, 0) == {(n,): n for n in (500, 501, 502)}
    assert cells(picture, 1) == {(0, n): -500 - n for n in range(3)}
    assert "(neg)" in picture.text() and "..." in picture.text()


def test_an_empty_storage():
    assert viz.views({"empty": torch.zeros(0, 3)}).svg().startswith("<svg")


def test_a_copy_is_refused():
    x = torch.ones(2)
    with pytest.raises(ValueError, match="'-x' does not share its storage with 'x'"):
        viz.views({"x": x, "-x": -x})
    with pytest.raises(ValueError, match="no tensors"):
        viz.views({})
