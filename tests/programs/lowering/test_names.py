"""The names that ops give their lowerings, against the functions that are there."""

import importlib
import inspect
import pkgutil
import sys

from autobit.dispatch import OPS
from autobit.programs import lowering
from autobit.testing.registry import opinfos


def takes_one_call(function):
    signature = inspect.signature(function)
    kinds = [x.annotation for x in signature.parameters.values()]
    return kinds == ["Call"] and signature.return_annotation == "Statements"


def test_each_name_leads_to_a_lowering_and_each_lowering_has_an_op():
    opinfos()  # loads the ops that lie outside their package
    for module in pkgutil.walk_packages(sys.modules["autobit.ops"].__path__, "autobit.ops."):
        importlib.import_module(module.name)
    named = {lowering.lowering_named(op.lowering) for op in OPS.values() if op.lowering}
    modules = [getattr(lowering, x.name) for x in pkgutil.iter_modules(lowering.__path__)]
    functions = (f for x in modules for _, f in inspect.getmembers(x, inspect.isfunction))
    assert named == set(filter(takes_one_call, functions))
