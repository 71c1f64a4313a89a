import zlib

import pytest

from autobit.testing.registry import opinfos

# Each takes from a few seconds to a minute over the whole registry.
SLOW_CHECKS = {
    *("bit_view_gradients", "compiled", "deferred", "forward_mode", "generated_loops", "meta"),
    *("gradgradcheck", "range", "saved_tensors", "strided_gradients", "vmap", "vmap_gradients"),
    *("in_place_gradients", "linearity", "narrow_gradients", "noncontiguous", "out"),
    "single_gradients",
}


def pytest_itemcollected(item):
    if item.path.name == "test_opinfos.py" and item.callspec.params["check"] in SLOW_CHECKS:
        item.add_marker(pytest.mark.slow)


def pytest_collection_modifyitems(config, items):
    """Keep only the generated tests that `--family` and `--one-in` choose."""
    families, one_in = config.getoption("family"), config.getoption("one_in")
    chosen = set(opinfos(*families)) if families else None

    def is_chosen(item):
        is_drawn = zlib.crc32(item.name.encode()) % one_in == 0
        return is_drawn and (chosen is None or item.callspec.params["info"] in chosen)

    items[:] = [x for x in items if x.path.name != "test_opinfos.py" or is_chosen(x)]
