"""A tensor is a layout on a storage."""

import re
from pathlib import Path

import numpy as np

import autobit
from autobit.core import layout
from autobit.core.base import offset_of, window_on
from autobit.core.layout import Layout

PACKAGE = Path(autobit.__file__).parent
MAY_TOUCH_ARRAYS = {
    "they place a layout on memory": "core/base.py transforms/samples.py tensor/history.py",
    "it counts who holds an array": "tensor/shared_memory.py",
    "they call kernels": """
        dispatch.py fallbacks/ stream/ compiler/ programs/recorder.py library/definition.py
        ops/pointwise/kind.py ops/copies/conversion.py ops/copies/writes.py ops/products/matmul.py
        ops/reductions/sums.py programs/single_call.py programs/on_gpu.py ops/copies/transfer.py
    """,
    "they hand values or an address over": """
        autograd/anomaly/ autograd/gradcheck/ display/ serialization/ tensor/metadata.py testing/
        tensor/dlpack.py viz/recording.py
    """,
}


def test_only_kernels_and_the_hand_over_to_numpy_touch_an_array():
    sources = {
        x.relative_to(PACKAGE).as_posix(): x.read_text("utf-8") for x in PACKAGE.rglob("*.py")
    }
    allowed = tuple(" ".join(MAY_TOUCH_ARRAYS.values()).split())
    touching = {name for name, text in sources.items() if re.search(r"\._array\b", text)}
    assert {name for name in touching if not name.startswith(allowed)} == set()
    metadata = re.compile(r"\._array\.(shape|ndim|size|dtype|strides|itemsize|nbytes)\b")
    assert [name for name, text in sources.items() if metadata.search(text)] == []


def test_views_at_other_offsets_have_the_same_layout():
    x = autobit.arange(12.0).view(3, 4)
    assert x[0]._layout is x[2]._layout
    assert offset_of(x[2]) == 32
    assert window_on(x._storage, x[0]._layout, 16).tolist() == [4, 5, 6, 7]


def test_equal_layouts_stay_one_object_when_many_others_come_and_go(monkeypatch):
    monkeypatch.setattr(layout, "_MOST_RECENT", 8)
    byte = np.dtype(np.uint8)
    kept = Layout(byte, (np.int64(123_457),), (1,))
    for size in range(100_000, 100_100):
        Layout(byte, (size,), (1,))
    assert Layout(byte, (123_457,), (1,)) is kept
    assert type(kept.shape[0]) is int
    assert (byte, (100_000,), (1,), 0) not in layout._alive
