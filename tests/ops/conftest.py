from autobit.testing.registry import opinfos


def pytest_collection_modifyitems(config, items):
    """Keep only the generated tests of the families that `--family` names."""
    if families := config.getoption("family"):
        chosen = set(opinfos(*families))
        items[:] = [
            item
            for item in items
            if item.path.name != "test_opinfos.py" or item.callspec.params["info"] in chosen
        ]
