"""Tensors whose memory is a file's."""

import numpy as np
import pytest

import autobit as ab


@pytest.mark.parametrize(("shared", "kept"), [(True, [2, 4, 3]), (False, [1, 2, 3])])
def test_writes_reach_only_a_shared_file(tmp_path, shared, kept):
    np.float32([1, 2, 3]).tofile(path := tmp_path / "values")
    assert ab.from_file(path, shared, 2).mul_(2).tolist() == [2, 4]
    assert np.fromfile(path, np.float32).tolist() == kept


def test_a_shared_file_is_made_and_a_private_one_must_be_long_enough(tmp_path):
    ab.from_file(path := tmp_path / "values", True, 2, dtype=ab.uint8).fill_(7)
    assert ab.UntypedStorage.from_file(path, True, 3).tolist() == [7, 7, 0]
    for bad in path, tmp_path / "absent":
        with pytest.raises(RuntimeError, match="cannot map 4 bytes"):
            ab.from_file(bad, size=1)
