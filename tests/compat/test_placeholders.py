"""Names that libraries only import: they say what is true, and refuse real work."""

import dataclasses
import importlib
from pathlib import Path

import pytest

import autobit as ab
from autobit.compat.absent import NAMES
from autobit.compat.placeholders import entries_of


def module_at(path):
    return importlib.import_module(f"autobit.{path}".rstrip("."))


def test_each_entry_does_what_its_mark_says():
    for path in NAMES:
        module = module_at(path)
        for name, mark in entries_of(path).items():
            found = None if name == "*" else getattr(module, name)
            if name.endswith(("Error", "Warning")):
                assert issubclass(found, Exception)
            elif mark in ("", "*", "+"):
                assert mark != "+" or issubclass(found, ab.nn.Module)
                with pytest.raises(NotImplementedError, match=f"{name} is missing from autobit"):
                    found(1, key=2)
            elif mark in ("?", "#", "!"):
                assert found() is {"?": False, "#": 0, "!": None}[mark], (path, name)
            elif mark == "@":
                assert found(abs) is abs
            elif mark == "^":
                assert found(abs, "v")(len) is len
            elif mark == "%":
                with found(True):
                    assert found()(abs)(-1) == 1


def test_a_class_can_be_derived_from_and_tested_for_but_not_made():
    class Leafy(ab.fx.Tracer):
        pass

    assert not isinstance(ab.ones(1), ab.fx.Proxy)
    with pytest.raises(NotImplementedError, match=r"fx\.Tracer .* use autobit\.compile"):
        Leafy()
    assert ab.fx.node.Node is ab.fx.Node


def test_constants_differ_by_name():
    kinds = ab.onnx.OperatorExportTypes
    assert kinds.ONNX == kinds.ONNX != kinds.ONNX_ATEN


@pytest.mark.parametrize("path", ["", "fx", "_C", "_C._nn", "cuda", "distributed", "fx.node"])
def test_a_name_outside_the_table_is_absent(path):
    assert not hasattr(module_at(path), "no_such_name")
    with pytest.raises(ModuleNotFoundError):
        module_at(f"{path}.no_such_module".lstrip("."))


def test_the_manual_lists_each_package_that_is_only_names():
    page = (Path(__file__).parents[2] / "docs" / "from-pytorch.md").read_text("utf-8")
    missing = page.partition("## What is missing")[2]
    blank = {x for x in NAMES if x and "." not in x and module_at(x).__spec__.origin is None}
    assert {x for x in blank if f"`{x}`" not in missing} == set()


def test_the_arguments_of_to_are_told_apart():
    parse = ab._C._nn._parse_to
    assert parse("cpu", ab.float64, True) == (ab.device("cpu"), ab.float64, True, None)
    assert parse(ab.ones(1).long()) == (ab.device("cpu"), ab.int64, False, None)
    assert parse(memory_format=ab.channels_last) == (None, None, False, ab.channels_last)
    with pytest.raises(TypeError, match="colour"):
        parse(colour=1)


def test_float8_has_its_limits_and_no_tensors():
    # 1.75 * 2**8, since the last pattern is NaN; and 1.75 * 2**15.
    assert ab.finfo(ab.float8_e4m3fn).max == 448 and ab.finfo(ab.float8_e5m2).max == 57344
    with pytest.raises(NotImplementedError, match="autobit has no float8_e5m2"):
        ab.ones(1).to(ab.float8_e5m2)


def test_jit_isinstance_looks_into_containers():
    x, test = ab.ones(1), ab.jit.isinstance
    assert test([x], list[ab.Tensor]) and not test([x, 1], list[ab.Tensor])
    assert test({"a": (x, 1)}, dict[str, tuple[ab.Tensor, int]]) and test(None, ab.Tensor | None)
    assert not test((x,), tuple[ab.Tensor, int]) and test((1, 2), tuple[int, ...])


def test_a_file_answers_for_the_classes_of_its_package():
    assert module_at("distributions.multivariate_normal").Distribution.__name__ == "Distribution"
    assert module_at("nn.modules.dropout").Parameter is ab.nn.Parameter
    assert not hasattr(module_at("nn.modules.dropout"), "Distribution")


def test_casts_by_the_type_s_name():
    cast = ab._cast_Long(ab.tensor([1.9, -2.9]))
    assert (cast.dtype, cast.tolist()) == (ab.int64, [1, -2])


def test_the_active_transforms_come_outermost_first():
    functorch, seen = ab._C._functorch, []

    def note(x):
        seen.extend(level.key() for level in functorch.get_interpreter_stack())
        return x * 2

    ab.func.jvp(ab.vmap(note), (ab.ones(2),), (ab.ones(2),))
    assert seen == [functorch.TransformType.Jvp, functorch.TransformType.Vmap]
    assert functorch.get_interpreter_stack() is None


def test_a_module_has_other_parameters_for_one_block():
    layer = ab.nn.Linear(2, 1, bias=False)
    own = layer.weight
    with ab.nn.utils.stateless._reparametrize_module(layer, {"weight": ab.tensor([[2.0, 3.0]])}):
        assert layer(ab.ones(2)).item() == 5
    assert layer.weight is own


def test_excluding_the_key_of_autocast_switches_it_off():
    def without(key):
        return ab._C._ExcludeDispatchKeyGuard(ab._C.DispatchKeySet(key))

    x, keys = ab.ones(1, 1), ab._C.DispatchKey
    with ab.autocast("cpu"):
        with without(keys.AutocastCPU):
            assert (x @ x).dtype is ab.float32
        with without(keys.AutocastCUDA):
            assert (x @ x).dtype is ab.bfloat16
    with pytest.raises(NotImplementedError, match="AutogradCPU"):
        without(keys.AutogradCPU)


def test_a_dataclass_registered_for_export_is_a_pytree():
    pair = dataclasses.make_dataclass("Pair", ["first", "second"])
    ab.export.register_dataclass(pair)
    assert module_at("utils._pytree").tree_leaves(pair(1, 2)) == [1, 2]
