"""Run by `mpiexec -n 2`: each check on both ranks. A rank prints the checks that it passed."""

import copy
import gc
import os
import pickle

import numpy as np
import pytest

import autobit as ab
from autobit import distributed as dist, nn
from autobit.nn.parallel import DistributedDataParallel
from autobit.utils.data import DistributedSampler

dist.init_process_group("gloo", init_method="env://")
RANK, OP = dist.get_rank(), dist.ReduceOp


def same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(force=True), expected)


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(force=True), expected.numpy(force=True), 1e-9, 1e-12)


def on_both(tensor):
    found = [ab.empty_like(tensor), ab.empty_like(tensor)]
    dist.all_gather(found, tensor)
    return found


def check_identity():
    assert dist.get_world_size() == dist.group.WORLD.size() == 2 and dist.get_backend() == "mpi"
    assert os.environ["RANK"] == os.environ["LOCAL_RANK"] == str(RANK)
    same(ab.stack(on_both(ab.tensor(RANK))), [0, 1])
    assert list(DistributedSampler(range(5), shuffle=False)) == [[0, 2, 4], [1, 3, 0]][RANK]
    shares = ab.cat(on_both(ab.tensor(list(DistributedSampler(range(8))))))
    assert sorted(shares.tolist()) == list(range(8)) != shares.tolist()


def check_reductions():
    rows = np.array([[1, 0, 100, 6], [3, 0, 100, 0]])
    for dtype in [
        "bool",
        "uint8",
        "int8",
        "int64",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ]:
        values = rows.astype(dtype)
        for op, ufunc in (OP.SUM, np.add), (OP.PRODUCT, np.multiply):
            x = ab.tensor(values[RANK])
            assert dist.all_reduce(x, op) is None
            same(x, ufunc(*values))
    x = ab.tensor([[np.nan, 1.0], [2.0, np.nan]][RANK])
    dist.all_reduce(x, OP.MAX)
    same(x, [np.nan, np.nan])
    x = ab.tensor(60000, dtype=ab.float16)
    assert dist.all_reduce(x, OP.AVG, async_op=True).wait() and x.item() == 60000
    x = ab.tensor(RANK + 1.0, requires_grad=True)
    dist.reduce(x, 1)
    assert x.item() == [1, 3][RANK] and x.is_leaf and x._version == RANK
    dist.all_reduce(ab.empty(0, 2))


def check_bit_views():
    """The ranks differ in their bits and strides, and agree in what they show."""
    values = np.arange(12).reshape(2, 2, 3) * (1 + 2j)

    def mine():
        if RANK == 0:
            return ab.tensor(values[0].conj()).conj()
        return ab.tensor(-values[1].T.copy()).neg_view().T

    total, sent = mine(), mine()
    dist.all_reduce(total)
    dist.broadcast(sent, 0)
    same(total, values.sum(0))
    same(sent, values[0])
    assert (total.is_conj(), total.is_neg()) == (RANK == 0, RANK == 1)
    joined = ab.zeros(4, 3, dtype=ab.complex128).conj()
    dist.all_gather_into_tensor(joined, mine())
    same(joined, values.reshape(4, 3))


def check_objects():
    found, sent = [None, None], [{"rank": RANK}, ab.full((2,), RANK)]
    dist.all_gather_object(found, "x" * 100 * RANK)
    dist.broadcast_object_list(sent, src=1)
    assert found == ["", "x" * 100] and sent[0] == {"rank": 1} and sent[1].tolist() == [1, 1]


def check_disagreements():
    x = ab.ones([(2, 3), (3, 2)][RANK])
    for pattern, call in {
        r"shape \[2, 3\] where rank 1 .* shape \[3, 2\]": lambda: dist.all_reduce(x),
        "float32.*int32": lambda: dist.broadcast(ab.ones(1, dtype=[ab.float, ab.int][RANK]), 0),
        "source 0.*source 1": lambda: dist.broadcast(ab.ones(1), RANK),
        "SUM.*MAX": lambda: dist.all_reduce(ab.ones(1), [OP.SUM, OP.MAX][RANK]),
        "barrier where rank 1 has all_reduce": [dist.barrier, lambda: dist.all_reduce(x)][RANK],
        "`weight`.*`weight`": lambda: DistributedDataParallel(nn.Linear(2 + RANK, 3 - RANK)),
    }.items():
        with pytest.raises(RuntimeError, match=pattern):
            call()
    assert x.sum() == 6


def check_compiled_collectives():
    @ab.compile(fullgraph=True)
    def step(x):
        # Only rank 0 uses the second sum, which also repeats the first.
        total, again, sent = x * 2, x * 2, x + 1
        dist.all_reduce(total)
        dist.all_reduce(again, async_op=True).wait()
        dist.barrier()
        dist.broadcast(sent, 1)
        return (total if dist.get_rank() else again) + sent

    for n in range(4):
        same(step(ab.tensor([n + RANK * 10.0])), [2 * (2 * n + 10) + n + 11])
    assert step.explain().replays == 3


class Net(nn.Module):
    """Real, complex, tied and frozen parameters."""

    def __init__(self):
        super().__init__()
        self.real = nn.Linear(4, 3, dtype=ab.float64)
        self.basis = self.tied = nn.Parameter(ab.randn(3, 2, dtype=ab.complex128).conj())
        self.frozen = nn.Parameter(ab.rand(3, dtype=ab.float64), requires_grad=False)

    def forward(self, x):
        z = (self.real(x).tanh() * self.frozen) @ self.basis @ self.tied.mH
        return (z - 1j).abs().square().mean()


def twins(build=Net, **options):
    """A wrapped model that started differently on each rank, and rank 0's start alone."""
    ab.manual_seed(RANK)
    wrapped = DistributedDataParallel(build(), **options)
    ab.manual_seed(0)
    return wrapped, build()


def batches(count):
    return ab.from_numpy(np.random.default_rng(0).standard_normal((count, 2, 5, 4)))


def same_gradients(wrapped, alone):
    for mine, expected in zip(wrapped.parameters(), alone.parameters(), strict=True):
        assert (mine.grad is None) == (expected.grad is None)
        if mine.grad is not None:
            close(mine.grad, expected.grad)


def step_of(model, accumulates=False):
    optimizer = ab.optim.Adam(model.parameters(), lr=0.05)

    def step(x):
        optimizer.zero_grad()
        if accumulates:
            with model.no_sync():
                (model(x[:2]) * 0.4).backward()
            (model(x[2:]) * 0.6).backward()
            loss = model(x)
        else:
            loss = model(x)
            loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def trains_as_one_process(make_step):
    wrapped, alone = twins()
    step, step_alone = make_step(wrapped), step_of(alone)
    for batch in batches(6):
        loss = step(batch[RANK])
        dist.all_reduce(loss, OP.AVG)
        close(loss, step_alone(batch.flatten(0, 1)))
    for mine, expected in zip(wrapped.parameters(), alone.parameters()):
        close(mine, expected)
        assert ab.equal(*on_both(mine))
    return step


def check_training():
    trains_as_one_process(step_of)
    trains_as_one_process(lambda model: step_of(model, accumulates=True))


def check_compiled_training():
    step = trains_as_one_process(lambda model: ab.compile(step_of(model, True), fullgraph=True))
    assert step.explain().replays >= 3
    assert step.explain().not_lowered["all_reduce (it has no lowering)"] == 1


def check_compiled_module():
    compiled = []

    def make_step(model):
        compiled.append(ab.compile(model, fullgraph=True))
        return step_of(compiled[0])

    trains_as_one_process(make_step)
    assert "is deferred" in compiled[0].explain()


def check_no_sync_sends_nothing():
    (wrapped, alone), (batch,) = twins(), batches(1)
    with wrapped.no_sync():
        for _ in range(1 + RANK):
            wrapped(batch[RANK]).backward()
            alone(batch[RANK]).backward()
    same_gradients(wrapped, alone)


def check_every_backward_is_averaged():
    (wrapped, alone), batch = twins(), batches(2)
    wrapped.module.basis.grad = ab.zeros(3, 2, dtype=ab.complex128).conj().neg_view()
    for model in wrapped.module, alone:
        model.frozen.requires_grad_()
    for loss in [wrapped(x[RANK]) for x in batch]:
        loss.backward()
    sum(alone(x.flatten(0, 1)) for x in batch).backward()
    same_gradients(wrapped, alone)


class Branches(nn.ModuleList):
    def __init__(self):
        super().__init__(nn.Linear(4, 1, dtype=ab.float64) for _ in range(3))

    def forward(self, x, branch):
        return self[branch](x).square().mean()


def check_unused_parameters():
    (batch,) = batches(1)
    for branches, finds in ((0, 1), True), ((1, 1), True), ((1, 1), False):
        wrapped, alone = twins(Branches, find_unused_parameters=finds)
        wrapped(batch[RANK], branches[RANK]).backward()
        (sum(map(alone, batch, branches)) / 2).backward()
        same_gradients(wrapped, alone)
    wrapped.zero_grad()
    with pytest.raises(RuntimeError, match=r"`0.weight` .*find_unused_parameters=True"):
        wrapped(batch[RANK], RANK).backward()


def check_buffers():
    def build():
        norm = nn.BatchNorm1d(4, momentum=0.5, dtype=ab.float64)
        norm.register_buffer("expanded", ab.tensor(RANK).expand(3))
        return norm

    batch = batches(3)
    for broadcasts, compiles in (True, False), (True, True), (False, False):
        wrapped, alone = twins(build, broadcast_buffers=broadcasts)
        model = ab.compile(wrapped, fullgraph=True) if compiles else wrapped
        for x in batch:
            model(x[RANK]).sum().backward()
            alone(x[0 if broadcasts else RANK])
        with ab.no_grad():
            close(model.eval()(batch[0, 0]), alone.eval()(batch[0, 0]))
            if RANK == 0:
                model(batch[0, 0])
        same(wrapped.module.expanded, [0 if broadcasts else RANK] * 3)


def check_sync_batch_norm():
    ab.manual_seed(0)
    for dtype in ab.float64, ab.complex128:
        x, seed = ab.randn(5, 3, 2, dtype=dtype).requires_grad_(), ab.randn(5, 3, 2, dtype=dtype)
        alone, synced = nn.BatchNorm1d(3, dtype=dtype), nn.SyncBatchNorm(3, dtype=dtype)
        rows = slice(2, None) if RANK else slice(2)
        whole, share = alone(x), synced(x[rows])
        close(share, whole[rows])
        close(synced.running_mean, alone.running_mean)
        close(synced.running_var, alone.running_var)
        (grad,), (expected,) = (
            ab.autograd.grad(share, x, seed[rows]),
            ab.autograd.grad(whole, x, seed),
        )
        close(grad[rows], expected[rows])


def check_copies_and_release():
    (wrapped, alone), (batch,) = twins(), batches(1)
    alone(batch.flatten(0, 1)).backward()
    for twin in copy.deepcopy(wrapped), pickle.loads(pickle.dumps(wrapped)):
        twin(batch[RANK]).backward()
        same_gradients(twin, alone)
    module = wrapped.module
    gc.disable()
    del wrapped
    if RANK == 0:
        module(batch[0]).backward()
    dist.barrier()


def check_destroying():
    wrapped, _ = twins()
    dist.destroy_process_group()
    assert not dist.is_initialized()
    with pytest.raises(ValueError, match="init_process_group"):
        dist.barrier()
    wrapped.module(batches(1)[0, 0]).backward()
    with pytest.raises(RuntimeError, match=r"world_size is 3, but this process is rank . of 2"):
        dist.init_process_group(world_size=3, rank=RANK)
    dist.init_process_group("cpu:gloo,cuda:nccl", world_size=2, rank=RANK)
    with pytest.raises(ValueError, match="twice"):
        dist.init_process_group()
    dist.barrier()


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        os.write(1, f"{name} passed on rank {RANK}\n".encode())
