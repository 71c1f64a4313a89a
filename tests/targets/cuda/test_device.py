"""Tensors, modules and files on the GPU."""

import copy
import gc
import io
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.core import gpu
from autobit.programs.on_gpu import _ways
from autobit.testing import assert_close

VALUES = np.array([[1 + 2j, -3j, 0.5], [4, 5 - 1j, -6]], np.complex64)


def shown(x):
    return x.detach().cpu().numpy()


def test_it_is_off_unless_asked_for(monkeypatch):
    monkeypatch.setattr(gpu.State, "driver", None)
    monkeypatch.delenv("AUTOBIT_CUDA", raising=False)
    assert not ab.cuda.is_available() and ab.cuda.device_count() == ab.cuda.memory_allocated() == 0
    with pytest.raises(RuntimeError, match="AUTOBIT_CUDA=1"):
        ab.ones(1).cuda()
    monkeypatch.setenv("AUTOBIT_CUDA", "1")
    monkeypatch.setitem(sys.modules, "autobit.targets.cuda.driver", None)
    with pytest.raises(RuntimeError, match=r"pip install .*\[cuda\]"):
        ab.ones(1, device="cuda")


@pytest.mark.slow
def test_a_program_on_the_cpu_loads_none_of_it():
    code = """
import sys, autobit
step = autobit.compile(lambda x: (x @ x).tanh())
for _ in range(3):
    step(autobit.ones(9, 9))
print(autobit.cuda.is_available(), [x for x in sys.modules if "targets.cuda" in x or "cupy" in x])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False []"


def test_what_a_tensor_says_of_itself():
    x = ab.tensor([1, 2], device="cuda")
    assert (x.device, x.is_cuda, x.get_device()) == (ab.device("cuda", 0), True, 0)
    assert (repr(x), x.type()) == ("tensor([1, 2], device='cuda:0')", "torch.cuda.LongTensor")
    assert x.cuda() is x is x.to(0) and x.tolist() == [1, 2] and f"{x[1]}" == "2"
    assert x[1:].data_ptr() == x.data_ptr() + 8 and x.numpy(force=True).tolist() == [1, 2]
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        np.asarray(x)
    with pytest.raises(RuntimeError, match="one GPU"):
        x.to("cuda:1")
    with ab.device("cuda"):
        assert ab.arange(3).is_cuda and nn.Linear(2, 2).weight.is_cuda


VIEWS = {
    "plain": (lambda x: x, lambda x: x),
    "conj": (ab.conj, np.conj),
    "neg": (ab._neg_view, np.negative),
    "both": (lambda x: x.conj()._neg_view(), lambda x: -x.conj()),
}


@pytest.mark.parametrize("target_bits", VIEWS)
@pytest.mark.parametrize("source_bits", VIEWS)
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_copy_honours_the_bits_of_both_sides(devices, source_bits, target_bits):
    (as_source, by_source), (as_target, by_target) = VIEWS[source_bits], VIEWS[target_bits]
    source = as_source(ab.tensor(VALUES, device=devices[0]))
    memory = ab.zeros(3, 4, dtype=ab.complex128, device=devices[1])
    as_target(memory[:, ::2]).T.copy_(source)
    np.testing.assert_array_equal(shown(memory)[:, ::2].T, by_target(by_source(VALUES)))
    assert not memory[:, 1::2].any()
    np.testing.assert_array_equal(shown(source.to(devices[1])), by_source(VALUES))


def test_a_kernel_reads_through_bits_with_no_copy(emulator):
    z = ab.tensor(VALUES, device="cuda")
    before = emulator.counts["kernels"]
    product = z.conj()._neg_view() * z.mT.conj().mT
    assert emulator.counts["kernels"] == before + 1
    np.testing.assert_allclose(shown(product), -(VALUES.conj() ** 2))


def test_one_program_serves_the_values_of_a_number():
    x = ab.tensor([1.0, -2.0], device="cuda")
    counts = [((x * n).tolist() == [n, -2 * n], len(_ways)) for n in (0.5, 1.5, 2.5, -0.0)]
    assert counts == [(True, counts[0][1])] * 4
    assert (x * 0.0).signbit().tolist() == [False, True] != (x * -0.0).signbit().tolist()
    assert (x.double() * 1e300).tolist() == [1e300, -2e300] and (x.long() * 2**62)[0] == 2**62


def test_gradients_cross_back():
    x = ab.tensor([1.0, 2.0], requires_grad=True)
    scale = ab.tensor(3.0, requires_grad=True)
    (x.cuda() ** 2 * scale).cpu().sum().backward()
    assert (
        (x.grad.tolist(), scale.grad.item()) == ([6, 12], 5) and x.grad.is_cpu and scale.grad.is_cpu
    )


def test_mixing_devices_changes_nothing():
    on_gpu, on_cpu = ab.ones(2, device="cuda"), ab.ones(2)
    calls = [
        lambda: on_gpu + on_cpu,
        lambda: on_gpu.add_(on_cpu),
        lambda: on_cpu.add_(on_gpu),
        lambda: on_cpu.add_(on_gpu.sum()),
        lambda: ab.cat([on_gpu, on_cpu]),
        lambda: on_gpu @ on_cpu,
        lambda: on_gpu + ab.ones(2, device="meta"),
        lambda: on_cpu[ab.tensor([0], device="cuda")],
        lambda: on_cpu.index_put_((ab.tensor([0]),), on_gpu[:1]),
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match="same device"):
            call()
    assert on_gpu.tolist() == on_cpu.tolist() == [1, 1]
    assert (on_gpu * on_cpu.sum())[ab.tensor([1, 0])].tolist() == [2, 2]


def test_running_out_of_memory_loses_nothing():
    x, (_, total) = ab.arange(4.0, device="cuda"), ab.cuda.mem_get_info()
    with pytest.raises(ab.cuda.OutOfMemoryError, match="out of memory") as caught:
        x[:, None].expand(4, total) + 1
    assert isinstance(caught.value, RuntimeError) and (x + 1).tolist() == [1, 2, 3, 4]


def test_memory_is_counted_and_freed():
    gc.collect()
    ab.cuda.reset_peak_memory_stats()
    before, x = ab.cuda.memory_allocated(), ab.zeros(1 << 20).cuda()
    assert ab.cuda.memory_allocated() == before + x.nbytes
    del x
    ab.cuda.empty_cache()
    assert ab.cuda.memory_allocated() <= before <= ab.cuda.max_memory_allocated() - (4 << 20)


def test_a_bad_index_raises_and_the_gpu_goes_on():
    x, index = ab.arange(4.0, device="cuda"), ab.tensor([1, 4], device="cuda")
    with pytest.raises(IndexError, match="4"):
        x[index]
    with pytest.raises(IndexError, match="4"):
        x[index] = 9
    assert x[index - 1].tolist() == [0, 3] and x.tolist() == [0, 1, 2, 3]


def test_a_write_reads_its_operands_first():
    x = ab.arange(600.0, device="cuda")
    x[1:] += x[:-1]
    assert x.tolist() == [0, *range(1, 1199, 2)]


def test_a_module_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
    model[2].weight = weight = model[0].weight
    optimizer, before = ab.optim.SGD(model.parameters(), 0.1), weight.detach().clone()
    model(ab.randn(4, 2)).sum().backward()
    assert model.cuda() is model and model[2].weight is model[0].weight is weight
    assert all(x.is_cuda for x in (*model.parameters(), *model.buffers(), weight.grad))
    optimizer.step()
    assert_close(model.cpu()[0].weight, before - 0.1 * weight.grad)


def test_each_device_has_its_own_random_numbers():
    ab.manual_seed(1)
    on_cpu = ab.rand(3)
    ab.manual_seed(1)
    state, first = ab.cuda.get_rng_state(), ab.rand(600, device="cuda")
    assert ab.equal(ab.rand(3), on_cpu) and 0.4 < first.mean() < 0.6
    ab.cuda.set_rng_state(state)
    with ab.random.fork_rng():
        ab.randn(5, device="cuda")
    assert ab.equal(ab.rand(600, device="cuda"), first)
    own = ab.Generator("cuda").manual_seed(1)
    assert ab.equal(ab.rand(600, device=own.device, generator=own), first)
    with pytest.raises(RuntimeError, match="expected a generator on cpu"):
        ab.rand(1, generator=own)


def test_a_checkpointed_dropout_draws_the_same_mask_again():
    x = ab.ones(50, device="cuda", requires_grad=True)
    y = ab.utils.checkpoint.checkpoint(nn.Dropout(), x, use_reentrant=False)
    y.sum().backward()
    assert ab.equal(x.grad, y) and 0 < y.count_nonzero() < 50


@pytest.mark.parametrize("is_zip", [True, False])
def test_checkpoints(is_zip, monkeypatch):
    z, file = ab.tensor(VALUES, device="cuda"), io.BytesIO()
    ab.save([z, z[1].conj(), ab.ones(1)], file, _use_new_zipfile_serialization=is_zip)

    def devices(**options):
        whole, row, _ = loaded = ab.load(io.BytesIO(file.getvalue()), **options)
        np.testing.assert_array_equal(shown(row), VALUES[1].conj())
        assert row.data_ptr() == whole[1].data_ptr() and row.is_conj()
        return [x.device.type for x in loaded]

    assert devices() == ["cuda", "cuda", "cpu"]
    assert devices(map_location="cpu") == devices(map_location={"cuda:0": "cpu"}) == ["cpu"] * 3
    assert (
        devices(map_location="cuda") == devices(map_location=lambda x, _: x.cuda()) == ["cuda"] * 3
    )
    monkeypatch.setattr(gpu.State, "driver", None)
    monkeypatch.delenv("AUTOBIT_CUDA", raising=False)
    assert devices() == ["cpu"] * 3


def test_safetensors_pickles_and_copies(tmp_path):
    x = ab.tensor([1.5, 2], device="cuda")
    ab.save({"x": x}, tmp_path / "x.safetensors")
    loaded = ab.load(tmp_path / "x.safetensors", map_location="cuda")["x"]
    # The format of pickles, as it was first written.
    fields = 3, "float32", (2,), None, b"\0\0\xc0?\0\0\0@", False, ab.Tensor
    for y in loaded, pickle.loads(pickle.dumps(x)), copy.deepcopy(x), ab._rebuild_tensor(*fields):
        assert y.is_cuda and y.tolist() == [1.5, 2] and y.data_ptr() != x.data_ptr()


@pytest.mark.parametrize("dtype", [ab.float32, ab.bfloat16])
def test_dlpack_shares_memory(dtype):
    x = ab.arange(6, dtype=dtype, device="cuda").view(2, 3)
    assert x.__dlpack_device__() == (2, 0)
    for shared in ab.from_dlpack(x.T), ab.from_dlpack(ab.to_dlpack(x.T)):
        shared[2, 0] += 1
        assert shared.is_cuda and shared.dtype is dtype and shared.stride() == (1, 3)
    assert ab.from_dlpack(x, copy=True).add_(1).tolist() != x.tolist() == [[0, 1, 4], [3, 4, 5]]
    assert (
        ab.from_dlpack(x, device="cpu").is_cpu and ab.from_dlpack(np.ones(2), device="cuda").is_cuda
    )
    with pytest.raises(BufferError, match="neg bit"):
        ab.from_dlpack(x._neg_view())


@pytest.mark.slow
def test_gradcheck_and_transforms():
    z = ab.tensor(VALUES, dtype=ab.complex128, device="cuda", requires_grad=True)
    assert ab.autograd.gradcheck(lambda z: (z @ z.mH).exp() / 1e30, [z / 9], fast_mode=True)
    slopes = ab.func.vmap(ab.func.grad(lambda x: x.sin().sum()))(z.real.detach())
    np.testing.assert_allclose(shown(slopes), np.cos(VALUES.real.astype(float)))
    _, tangent = ab.func.jvp(lambda x: x.cuda().square().cpu(), (ab.ones(2),), (ab.ones(2),))
    assert tangent.tolist() == [2, 2]


def test_anomaly_mode_finds_the_op_and_spares_the_weight():
    x = ab.tensor([1.0, 0.0], device="cuda", requires_grad=True)
    with pytest.raises(RuntimeError, match=r"sqrt.*\n.*\[1\] is nan"), ab.autograd.detect_anomaly():
        (x.sqrt() * 0).sum().backward()
    with pytest.raises(RuntimeError, match="parameter"), ab.autograd.detect_anomaly(), ab.no_grad():
        x.div_(x)
    assert x.tolist() == [1, 0]


def test_a_copied_generator_stays_on_the_gpu():
    generator = ab.Generator("cuda").manual_seed(3)
    twin = pickle.loads(pickle.dumps(generator))
    assert ab.equal(*[ab.rand(3, generator=x, device="cuda") for x in (generator, twin)])


def test_a_storage_refuses_what_would_part_it_from_its_tensor():
    storage = ab.ones(2, dtype=ab.uint8, device="cuda").untyped_storage()
    with pytest.raises(RuntimeError, match="resize its tensor"):
        storage.resize_(8)
    with pytest.raises(NotImplementedError, match="slice its tensor"):
        storage[:1]
    assert storage.is_cuda and storage.tolist() == [1, 1]


def test_data_parallel_brings_the_batch():
    layer = nn.Linear(2, 1, bias=False, device="cuda")
    nn.init.ones_(layer.weight)
    assert nn.DataParallel(layer, [0])(ab.ones(3, 2, pin_memory=True)).tolist() == [[2]] * 3


def test_a_packed_sequence_moves_its_data():
    packed = nn.utils.rnn.pack_sequence([ab.ones(1), ab.ones(2)], enforce_sorted=False).cuda()
    assert packed.is_cuda and nn.utils.rnn.pad_packed_sequence(packed)[0].tolist() == [
        [1, 1],
        [0, 1],
    ]


@pytest.mark.parametrize("types, runs_on", [("cuda", "cuda"), (None, "cuda"), ("cpu", "cpu")])
def test_a_custom_op_runs_where_it_has_a_kernel(types, runs_on):
    @ab.library.custom_op("on_gpu::doubled", mutates_args=(), device_types=types)
    def doubled(x: ab.Tensor) -> ab.Tensor:
        assert x.device.type == runs_on
        return 2 * x

    doubled.register_autograd(lambda ctx, grad: 2 * grad)
    x = ab.tensor([1j], device="cuda", requires_grad=True)
    (y := doubled(x.conj())).imag.sum().backward()
    assert y.is_cuda and y.tolist() == [-2j] and x.grad.tolist() == [-2j]


@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop", "Adagrad"])
def test_an_optimizers_state_follows_its_parameters(name):
    def stepped(device, state=None):
        x = ab.tensor([1 + 2j, -3j], device=device, requires_grad=True)
        optimizer = getattr(ab.optim, name)([x], lr=0.1)
        if state:
            optimizer.load_state_dict(copy.deepcopy(state))
        x.grad = x.detach().conj()
        optimizer.step()
        return x.detach(), optimizer.state_dict()

    _, state = stepped("cpu")
    assert_close(stepped("cuda", state)[0].cpu(), stepped("cpu", state)[0])


def test_streams_and_events(monkeypatch):
    start, end = (ab.cuda.Event(enable_timing=True) for _ in range(2))
    with pytest.raises(ValueError, match="record both"):
        start.elapsed_time(end)
    monkeypatch.setattr(ab.cuda.streams, "time", SimpleNamespace(perf_counter=[3, 2.5, 2].pop))
    start.record()
    with ab.cuda.stream(side := ab.cuda.Stream()):
        x = ab.ones(2, device="cuda") * 3
    ab.cuda.current_stream().wait_stream(side)
    assert start.elapsed_time(side.record_event(end)) == 500 and x.tolist() == [3, 3]
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(side.record_event())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_pickle_of_format_3_opens_with_or_without_a_gpu(device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(gpu.State, "driver", None)
        monkeypatch.delenv("AUTOBIT_CUDA", raising=False)
    x = pickle.loads((Path(__file__).parents[2] / "fixtures/tensors_format_3.pickle").read_bytes())
    assert x.device.type == device and x.requires_grad and np.array_equal(shown(x), VALUES)


def test_it_is_the_accelerator():
    assert ab.accelerator.is_available() and ab.accelerator.device_count() == 1
    assert ab.ones(1, device=ab.accelerator.current_accelerator()).is_cuda
    assert ab.get_device_module() is ab.cuda and ab.accelerator.current_device_index() == 0
