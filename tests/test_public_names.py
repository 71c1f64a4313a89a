"""The package shows its API, all of it and nothing else."""

import importlib
import inspect
import pkgutil

import pytest

import autobit

FAMILIES = [
    importlib.import_module(module.name)
    for package in ("autobit.ops", "autobit.tensor")
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
] + [importlib.import_module("autobit.linalg.toplevel")]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_each_family_of_ops_is_wired_in(family):
    if "Methods" in vars(family) and not issubclass(autobit.Tensor, family.Methods):
        for name in (x for x in vars(family.Methods) if not x.startswith("_")):
            found = getattr(autobit.Tensor, name, None)
            assert found is getattr(family.Methods, name), "add it to the bases of Tensor"
    for name in getattr(family, "__all__", ()):
        found = getattr(autobit, name, None)
        own = getattr(family, name)
        assert own is found or own is found.__wrapped__, "import the family in autobit/__init__.py"


def test_dir_shows_the_api_and_not_the_layers_below_it():
    names = set(dir(autobit))
    assert {"nn", "cuda", "compile", "einsum", "tensor", "Tensor"} <= names
    assert not {"core", "dispatch", "ir", "ops", "tape", "targets", "transforms"} & names


def test_a_star_import_brings_the_lazy_functions_and_no_internal_module():
    scope = {}
    exec("from autobit import *", scope)
    assert scope["einsum"] is autobit.einsum and scope["tensor"] is autobit.tensor
    assert {name for name, x in scope.items() if inspect.ismodule(x)} == {"version"}
