import pytest

from autobit.testing.registry import opinfos

# Each takes from five seconds to a minute over the whole registry.
SLOW_CHECKS = {
    *("bit_view_gradients", "compiled", "forward_mode", "generated_loops", "gradgradcheck", "meta"),
    *("range", "saved_tensors", "strided_gradients", "vmap", "vmap_gradients"),
}


def pytest_itemcollected(item):
    if item.path.name == "test_opinfos.py" and item.callspec.params["check"] in SLOW_CHECKS:
        item.add_marker(pytest.mark.slow)


def pytest_collection_modifyitems(config, items):
    """Keep only the generated tests of the families that `--family` names."""
    if families := config.getoption("family"):
        chosen = set(opinfos(*families))
        items[:] = [
            item
            for item in items
            if item.path.name != "test_opinfos.py" or item.callspec.params["info"] in chosen
        ]
