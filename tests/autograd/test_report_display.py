import sys

import numpy as np

from autobit.autograd.gradcheck import GradcheckReport


def as_html(analytic, numeric):
    return GradcheckReport("<script>", analytic=analytic, numeric=numeric)._repr_html_()


def test_both_jacobians_share_a_scale_and_the_difference_has_its_own():
    html = as_html(np.eye(2) * 3, np.eye(2) * 4)
    assert html.count('alt="heat map"') == 3
    assert (html.count(">-4 <img"), html.count(">-1 <img")) == (2, 1)
    assert "<script" not in html and "&lt;script&gt;" in html


def test_of_a_large_jacobian_the_part_with_the_error_is_drawn():
    wrong = np.zeros((300, 200))
    wrong[101, 199] = np.nan
    html = as_html(wrong, np.zeros_like(wrong))
    assert "[69:133, 136:200] of [300, 200]" in html and html.count("grey: NaN") == 2


def test_without_jacobians_or_matplotlib_there_is_text(monkeypatch):
    assert "<img" not in GradcheckReport("it raised")._repr_html_()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    html = as_html(np.eye(2), np.eye(2))
    assert "<img" not in html and "autobit[notebook]" in html
