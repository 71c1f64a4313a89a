import copy
import pickle

import pytest

import autobit
from autobit import library
from autobit.library.namespaces import ops


@pytest.fixture
def lib():
    made = library.Library("registered", "DEF")
    yield made
    made._destroy()


def test_a_composite_kernel_is_differentiated(lib):
    lib.define("scale(Tensor self, float by=2.0, *, int[] dims=[0, 1]) -> Tensor")
    lib.impl("scale", lambda x, by, *, dims: x * by * len(dims))
    x = autobit.ones(2, requires_grad=True)
    ops.registered.scale(x).sum().backward()
    assert x.grad.tolist() == [4, 4]
    assert ops.registered.scale.default(x, by=3, dims=[0]).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="already defined"):
        lib.define("scale(Tensor x) -> Tensor")


def test_each_part_may_come_before_the_definition(lib):
    name = "registered::sine"
    library.register_fake(name, lambda x: x.new_empty(7))
    library.register_autograd(name, lambda ctx, grad: 5 * grad)
    assert not hasattr(ops.registered, "sine")
    library.define(name, "(Tensor x) -> Tensor", lib=lib)
    x = autobit.zeros(2, requires_grad=True)
    with pytest.raises(NotImplementedError, match="none for the cpu"):
        ops.registered.sine(x)
    library.impl(name, "cpu", lambda x: autobit.from_numpy(x.detach().numpy() + 1))
    library.register_kernel(name, "cuda", lambda x: 1 / 0)
    ops.registered.sine(x).sum().backward()
    assert x.grad.tolist() == [5, 5]
    assert ops.registered.sine(x.to("meta")).shape == (7,)


def test_an_autograd_kernel_reaches_the_one_below(lib):
    class Twice(autobit.autograd.Function):
        forward = staticmethod(lambda ctx, x: ops.registered.twice(x))
        backward = staticmethod(lambda ctx, grad: 7 * grad)

    lib.define("twice(Tensor x) -> Tensor")
    lib.impl("twice", lambda x: 2 * x, "CPU")
    lib.impl(ops.registered.twice.default, Twice.apply, "Autograd")
    x = autobit.ones((), requires_grad=True)
    (y := ops.registered.twice(x)).backward()
    assert (y.item(), x.grad.item()) == (2, 7)


def test_overloads_are_told_apart_by_their_types(lib):
    for overload, kind in ("Tensor", "Tensor"), ("Scalar", "float"):
        lib.define(f"which.{overload}(Tensor x, {kind} y) -> str")
        lib.impl(f"which.{overload}", lambda x, y, kind=kind: kind)
    x = autobit.ones(1)
    assert [ops.registered.which(x, y) for y in (x, 1.0)] == ["Tensor", "float"]
    assert not hasattr(ops.registered.which, "default")
    with pytest.raises(RuntimeError, match="none of the overloads"):
        ops.registered.which(x, "y")


def test_an_op_that_writes():
    @library.custom_op("registered::fill", mutates_args={"out"})
    def fill(x: autobit.Tensor, out: autobit.Tensor) -> None:
        out.numpy()[...] = x.numpy()

    out, weight = autobit.zeros(2), autobit.ones(2, requires_grad=True)
    stale = (weight * out).sum()
    assert ops.registered.fill(autobit.ones(2), out) is None
    assert out.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match=r"in-?place"):
        stale.backward()
    with pytest.raises(RuntimeError, match="writes to `out`"):
        fill(out, weight)


def test_a_schema_vmap_and_autocast():
    schema = "(Tensor x, int n=3) -> Tensor"
    op = library.custom_op("registered::times", lambda a, b: a * b, mutates_args=(), schema=schema)
    x = autobit.ones(2)
    assert ops.registered.times(x=x).tolist() == [3, 3]
    op.register_vmap(lambda info, dims, x, n: (op(x, n) + info.batch_size, dims[0]))
    assert autobit.vmap(op)(x).tolist() == [5, 5]
    library.register_autocast(op, "cpu", autobit.bfloat16)
    with autobit.autocast("cpu"):
        assert op(x).dtype is autobit.bfloat16


def test_infer_schema():
    def f(x: autobit.Tensor, n: list[int] | None = None, *, on: bool = True) -> None: ...

    expected = "(Tensor(a0!) x, SymInt[]? n=None, *, bool on=True) -> ()"
    assert library.infer_schema(f, mutates_args=["x"]) == expected


def test_aten_names_are_keys_and_call_the_public_functions():
    aten, x = ops.aten, autobit.arange(6.0).view(2, 3)
    assert len({aten.add, aten.add.Tensor, aten.add.Tensor, aten.add.Scalar}) == 3
    assert pickle.loads(pickle.dumps(aten.add.Tensor)) is copy.deepcopy(aten.add.Tensor)
    assert aten.add.Tensor(x, x, alpha=2)[1].tolist() == [9, 12, 15]
    assert aten.slice.Tensor(x, 1, 1).tolist() == [[1, 2], [4, 5]]
    assert aten.linalg_vector_norm(x, 1).item() == 15
    with pytest.raises(NotImplementedError, match="no public function"):
        aten._unheard_of.default(x)
    with pytest.raises(NotImplementedError, match="cannot be changed"):
        library.Library("aten", "IMPL").impl("add.Tensor", max, "CPU")


def test_an_extension_cannot_load_and_its_ops_say_so():
    with pytest.raises(OSError, match="cannot load"):
        ops.load_library("extension.so")
    library.Library("extension", "IMPL", "Meta").impl("nms", max)
    with pytest.raises(AttributeError, match="C\\+\\+ extension"):
        ops.extension.nms()


@pytest.mark.slow
def test_a_compiled_function_follows_what_a_kernel_reads(lib):
    factor = [2.0]
    lib.define("scaled(Tensor x) -> Tensor")
    lib.impl("scaled", lambda x: x * factor[0])
    compiled, x = autobit.compile(lambda x: ops.registered.scaled(x) + 1), autobit.ones(1)
    assert [compiled(x).item() for _ in range(4)] == [3] * 4
    factor[0] = 3.0
    assert [compiled(x).item() for _ in range(4)] == [4] * 4
    lib.impl("scaled", lambda x: -x)
    assert compiled(x).item() == 0
