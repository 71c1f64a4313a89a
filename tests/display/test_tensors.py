import base64
import io
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv
from matplotlib.figure import Figure
from matplotlib.image import imread

import autobit as torch


def pixels(tensor):
    """The colour of each element."""
    encoded = re.search(r'alt="heat map".*?base64,(.*?)"', tensor._repr_html_())[1]
    image = imread(io.BytesIO(base64.b64decode(encoded)))[..., :3]
    rows, columns = tensor.shape
    return image[:: len(image) // rows, :: image.shape[1] // columns]


def test_the_facts_and_the_shown_values():
    z = torch.tensor([[1 + 2j, 3j, 0]], requires_grad=True)
    html = z.mH.neg_view()._repr_html_()
    for fact in "complex64", "shape [3, 1]", "strides [1, ", ">neg<", ">conj<", "-1.+2.j":
        assert fact in html
    assert "grad_fn NegViewBackward" in html
    assert "requires_grad" in z._repr_html_() and ">conj<" not in z._repr_html_()


def test_hue_is_the_shown_phase_and_brightness_the_size():
    z = torch.tensor([[1, 1j, -0.5, -0.25j]])
    hue, _, brightness = np.moveaxis(rgb_to_hsv(pixels(z.conj())), -1, 0)
    np.testing.assert_allclose(hue, [[0, 0.75, 0.5, 0.25]], atol=0.01)
    np.testing.assert_allclose(brightness, [[1, 1, 0.5, 0.25]], atol=0.01)


def test_red_is_positive_blue_negative_and_grey_not_finite():
    x = torch.tensor([[-1.7e308, 1.7e308], [np.nan, np.inf]], dtype=torch.float64)
    (positive, negative), not_finite = pixels(x.neg_view())
    assert (positive.argmax(), negative.argmax()) == (0, 2)
    np.testing.assert_allclose(not_finite, 0.5, atol=0.01)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (500,), (2, 3, 4), (2,) * 12])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float16, torch.complex64])
def test_any_shape_and_dtype(shape, dtype):
    html = torch.zeros(shape, dtype=dtype)._repr_html_()
    assert ("heat map" in html) == (np.prod(shape) > 1)


def test_a_huge_view_is_never_resolved():
    huge = torch.tensor(1j).expand(10**3, 10**6, 10**6).conj()
    huge._repr_html_()  # loads matplotlib
    tracemalloc.start()
    html = huge._repr_html_()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6 and len(html) < 10_000
    assert "only [0, ::15625, ::15625] is drawn" in html


def test_a_name_stays_text():
    members = {"forward": staticmethod(lambda ctx, x: x * 2)}
    function = type("<script>\"'&", (torch.autograd.Function,), members)
    html = function.apply(torch.ones(1, requires_grad=True))._repr_html_()
    assert "<script" not in html and "&lt;script&gt;&quot;&#x27;&amp;Backward" in html


def test_without_matplotlib_a_tensor_still_displays():
    script = """
import sys, autobit
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
print(autobit.arange(3)._repr_html_())
"""
    html = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "[0, 1, 2]" in html and "autobit[notebook]" in html and "<img" not in html


def test_matplotlib_draws_the_shown_values():
    stored = np.arange(6.0).reshape(2, 3)
    x, axes = torch.tensor(stored * 1j).conj().imag, Figure().subplots()
    np.testing.assert_array_equal(axes.plot(x[1])[0].get_xydata(), [[0, -3], [1, -4], [2, -5]])
    columns = [line.get_xydata()[:, 1] for line in axes.plot(x[:, 0], x)]
    np.testing.assert_array_equal(columns, -stored.T)
    np.testing.assert_array_equal(axes.imshow(x).get_array(), -stored)
    np.testing.assert_array_equal(axes.scatter(*x).get_offsets(), -stored.T)
    axes.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("draw", ["plot", "imshow"])
def test_matplotlib_gets_the_remedy_for_a_tensor_that_requires_grad(draw):
    with pytest.raises(RuntimeError, match="detach"):
        getattr(Figure().subplots(), draw)(torch.ones(2, 2, requires_grad=True))
