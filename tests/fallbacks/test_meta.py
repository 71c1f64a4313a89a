"""Tensors on the meta device, as a user meets them."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.nn import functional as F
from autobit.utils import data


def meta(*shape, **options):
    return ab.empty(shape, device="meta", **options)


class WithCpuDerivatives(ab.autograd.Function):
    @staticmethod
    def forward(x):
        return x.clone()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return ab.ones(grad.shape)

    jvp = backward


def with_cpu_hook(x):
    y = x.clone()
    y.register_hook(lambda grad: ab.ones(grad.shape))
    return y


def with_cpu_module_hook(x):
    module = nn.Identity()
    module.register_full_backward_hook(lambda *_: (ab.ones(x.shape),))
    return module(x)


def test_metadata():
    x = meta(4, 6)[1:, 2::2]
    assert (x.device, x.is_meta, x.is_cpu, x.get_device()) == (ab.device("meta"), True, False, -1)
    assert (len(x), np.size(x), x.stride(), x.storage_offset()) == (3, 6, (6, 2), 8)
    assert not isinstance(x, ab.FloatTensor)
    storage = x.untyped_storage()
    assert (x.data_ptr(), storage.data_ptr(), storage.nbytes()) == (32, 0, 96)
    assert storage.device == x.device
    assert x.is_set_to(x.detach())
    assert not meta(2).is_set_to(meta(2))
    assert x.type() == "torch.meta.FloatTensor"
    assert ab.ones(2, dtype=ab.int64).type(x.type()).type() == x.type()


def test_text():
    assert repr(meta(2, 3)) == "tensor(..., device='meta', size=(2, 3))"
    assert f"{meta()}" == "tensor(..., device='meta', size=())"
    assert repr(meta(0, dtype=ab.int64).neg_view()) == (
        "tensor(..., device='meta', size=(0,), dtype=autobit.int64, neg=True)"
    )
    assert "grad_fn=<MulBackward" in repr(meta(2, requires_grad=True) * 2)
    assert "on meta, with no values" in meta(2, 3)._repr_html_()


@pytest.mark.parametrize(
    ("reader", "error"),
    [
        *[(f, RuntimeError) for f in (bool, int, float, ab.Tensor.item, ab.Tensor.tolist)],
        *[(f, NotImplementedError) for f in (ab.Tensor.cpu, ab.nonzero, ab.ones(()).copy_)],
        (lambda x: x.type(ab.FloatTensor), NotImplementedError),
        (lambda x: ab.tensor([x]), NotImplementedError),
        (lambda x: ab.viz.views({"x": x}), NotImplementedError),
        (ab.Tensor.numpy, TypeError),
        (np.asarray, TypeError),
        (ab.to_dlpack, BufferError),
        (ab.Tensor.__dlpack_device__, ValueError),
    ],
)
def test_reading_values_is_an_error(reader, error):
    with pytest.raises(error, match="meta device has none"):
        reader(meta())


@pytest.mark.parametrize(
    "mix",
    [
        lambda m, c: m + c,
        lambda m, c: c @ m,
        lambda m, c: ab.cat([m, c]),
        lambda m, c: m.add_(c),
        lambda m, c: ab.neg(c, out=m),
        lambda m, c: ab.cumsum(c, 0, out=m[:0]),
        lambda m, c: c.set_(m),
        lambda m, c: setattr(c, "data", m),
        lambda m, c: setattr(c, "grad", m),
        lambda m, c: (m.requires_grad_() * 2).backward(c),
        lambda m, c: ab.func.vjp(ab.neg, m)[1](c),
        lambda m, c: ab.func.vjp(ab.neg, c)[1](m),
        lambda m, c: ab.func.jvp(ab.neg, (m,), (c,)),
        lambda m, c: ab.func.jvp(ab.neg, (c,), (m,)),
        lambda m, c: ab.func.jvp(WithCpuDerivatives.apply, (m,), (m,)),
    ],
)
def test_mixing_devices_is_an_error(mix):
    on_cpu = ab.ones(2, 2)
    with pytest.raises(RuntimeError, match="same device"):
        mix(meta(2, 2), on_cpu)
    assert on_cpu.tolist() == [[1, 1], [1, 1]]


def test_what_may_come_from_the_cpu():
    x = meta(3, 2)
    assert (x * ab.tensor(2.0)).is_meta
    assert x[ab.tensor([0, 2])].shape == (2, 2)
    assert x.copy_(ab.ones(2)) is x


def test_no_gradient_reaches_the_cpu():
    scale, other = ab.ones((), requires_grad=True), meta(2, requires_grad=True)
    for moved in scale, scale.to("meta"):
        with pytest.raises(NotImplementedError, match="gradient of a CPU tensor"):
            (moved * other).sum().backward()
        with pytest.raises(NotImplementedError, match="gradient of a CPU tensor"):
            ab.autograd.grad((moved * other).sum(), scale)
    with pytest.raises(NotImplementedError, match="gradient of a CPU tensor"):
        ab.func.grad(lambda x: (x * other).sum())(scale)
    assert scale.grad is other.grad is None


@pytest.mark.parametrize("step", [WithCpuDerivatives.apply, with_cpu_hook, with_cpu_module_hook])
@pytest.mark.parametrize(
    "gradient",
    [
        lambda f, x: f(x).backward() or x.grad,
        lambda f, x: ab.autograd.grad(f(x), x)[0],
        lambda f, x: ab.func.grad(f)(x),
    ],
)
def test_a_gradient_is_on_the_device_of_its_tensor(step, gradient):
    x = meta(2, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"hook or a custom backward.*should be on meta"):
        gradient(lambda x: step(x).sum(), x)
    assert x.grad is None
    assert gradient(step, meta(requires_grad=True)).is_meta


def test_a_seed_with_no_dimensions_may_come_from_the_cpu():
    x, one = meta(requires_grad=True), ab.tensor(1.0)
    assert ab.autograd.grad(x + 1, x, one)[0].is_meta
    assert ab.func.vjp(ab.neg, x)[1](one)[0].is_meta
    assert ab.func.jvp(ab.neg, (x,), (one,))[1].is_meta


def test_moving():
    x = ab.ones(2, 3).T
    moved = x.to("meta", ab.float64)
    assert (moved.is_meta, moved.dtype, moved.stride()) == (True, ab.float64, (1, 3))
    assert moved.to("meta") is moved.to(moved) is moved
    assert x.to(moved).is_meta and x.type_as(moved).is_meta and moved.new(2).is_meta
    assert ab.zeros_like(moved, device="cpu").tolist() == [[0, 0]] * 3
    assert ab.tensor([moved[0, 0], 1], device="meta").dtype is ab.float64
    with pytest.raises(ValueError, match="copy=False"):
        ab.asarray(x, device="meta", copy=False)
    with pytest.raises(RuntimeError, match="does not match that of out"):
        ab.zeros(3, 2, device="meta", out=x)
    with pytest.raises(RuntimeError, match="check the sizes"):
        meta(2**40, 2**40)


def test_replacing_and_resizing_memory():
    x, source = meta(2), meta(4, 3)
    x.data = source
    x.data = x.T
    assert (x.is_meta, x.stride()) == (True, (1, 3))
    assert x.set_(source, 1, (2, 2)).storage_offset() == 1
    assert x.resize_(10**6, 10**6).untyped_storage().nbytes() == 4 * 10**12


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(duplicate):
    x = nn.Parameter(meta(10**6, 10**5, dtype=ab.complex64).T)
    twin = duplicate(x)
    assert (type(twin), twin.requires_grad, twin._layout) == (nn.Parameter, True, x._layout)
    assert not twin.is_set_to(x)
    assert duplicate(x._layout) is x._layout


def test_draws_leave_the_generator_where_it_was():
    before = ab.get_rng_state()
    with ab.device("meta"):
        ab.randn(3), ab.randint(5, (3,)), ab.randperm(4), ab.normal(0, 1, (2,))
        F.dropout(ab.rand(3)).bernoulli().multinomial(1)
        for name in nn.init.__all__:
            if name not in ("calculate_gain", "dirac_"):
                number = [0.5] * (name in ("constant_", "sparse_"))
                assert getattr(nn.init, name)(ab.empty(4, 3), *number).is_meta
        assert ab.equal(ab.get_rng_state(), before)


def test_a_draw_checks_the_numbers_that_it_is_given():
    with pytest.raises(RuntimeError, match="std holds -1"):
        meta(2).normal_(0, -1)


def test_assert_close():
    ab.testing.assert_close(meta(2), ab.testing.make_tensor(2, dtype=ab.float32, device="meta"))
    with pytest.raises(AssertionError, match="the device is meta"):
        ab.testing.assert_close(meta(2), ab.ones(2))


@pytest.mark.parametrize(
    "name", ["Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "SGD"]
)
def test_an_optimizer_steps(name):
    with ab.device("meta"):
        weight = nn.Parameter(ab.empty(10**6, 10**6))
        optimizer = getattr(ab.optim, name)([weight], lr=0.1, weight_decay=0.1)
        for _ in range(2):
            weight.sum().backward()
            nn.utils.clip_grad_norm_(weight, 1.0)
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
    state = optimizer.state[weight]
    assert all(x.is_meta == bool(x.ndim) for x in state.values())
    assert name == "SGD" or state["step"] == 2


def test_a_loader_takes_no_notice_of_the_default_device():
    rows = data.TensorDataset(ab.arange(6))
    items = [(np.ones(2), n, 0.5) for n in range(6)]

    def batches():
        ab.manual_seed(0)
        samplers = [
            data.RandomSampler(rows),
            data.RandomSampler(rows, replacement=True),
            data.SubsetRandomSampler([1, 2, 3]),
            data.WeightedRandomSampler([1, 2, 3], 4),
            data.DistributedSampler(rows, 2, 0),
        ]
        loaders = [data.DataLoader(x, 2, sampler=s) for s in samplers for x in (rows, items)]
        loaders.append(data.DataLoader(data.random_split(rows, [4, 2])[0], 2))
        return [x.tolist() for loader in loaders for batch in loader for x in batch]

    expected = batches()
    with ab.device("meta"):
        assert batches() == expected


def small_step():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(True), nn.BatchNorm1d(4)).to("meta")
    loss = model(meta(5, 3))[1:].mul_(2).log().sum()
    loss.backward(retain_graph=True)
    assert model[0].weight.grad.is_meta
    return loss


def test_anomaly_mode_the_profiler_and_pictures():
    with ab.autograd.set_detect_anomaly(True):
        small_step()
    with ab.profiler.profile(record_shapes=True, profile_memory=True) as profile:
        small_step()
    assert "log" in profile.key_averages().table()
    with ab.viz.Recording() as recording:
        loss = small_step()
    assert "log" in str(ab.viz.tape(loss, recording=recording)).lower()


def transformer():
    layer = nn.TransformerEncoderLayer(32768, 256, 4 * 32768, activation="gelu", batch_first=True)
    embedding, blocks = nn.Embedding(200_000, 32768), nn.TransformerEncoder(layer, 8)
    tokens = ab.randint(200_000, (16, 131_072))
    mask = nn.Transformer.generate_square_subsequent_mask(131_072)
    logits = F.linear(blocks(embedding(tokens), mask, is_causal=True), embedding.weight)
    model = nn.ModuleList([embedding, blocks])
    assert sum(x.numel() for x in model.parameters()) > 10**11
    return model, F.cross_entropy(logits.flatten(0, 1), tokens.flatten())


def convolutional():
    model = nn.Sequential(
        nn.Conv2d(3, 4096, 7, 2, 3, padding_mode="reflect"),
        nn.BatchNorm2d(4096),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.ConvTranspose2d(4096, 4096, 3, groups=32),
        nn.Dropout2d(),
        nn.AdaptiveAvgPool2d(7),
        nn.Flatten(),
        nn.Linear(4096 * 49, 1000),
    )
    return model, model(ab.randn(1024, 3, 8192, 8192)).logsumexp(1).mean()


def recurrent():
    model = nn.LSTM(65536, 65536, 2, dropout=0.1, bidirectional=True)
    return model, model(ab.randn(12, 4096, 65536))[0].square().mean()


@pytest.mark.parametrize("build", [transformer, convolutional, recurrent])
def test_a_model_of_any_size_trains_with_no_memory(build):
    def train():
        with ab.device("meta"):
            model, loss = build()
        loss.backward()
        ab.optim.AdamW(model.parameters()).step()
        return model

    train()  # imports and compiles what it needs
    tracemalloc.start()
    try:
        model = train()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 << 20
    assert all(x.grad.is_meta and x.grad.shape == x.shape for x in model.parameters())
