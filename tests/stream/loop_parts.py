"""The lines that random loops are made of, and the functions that those call.

In a line, `{a}` and `{b}` are results of the step so far, `{p}` and `{q}` are parameters, `{t}` is
any tensor with a name, and `{new}` is a fresh name. Results have the shape of a batch: (rows, 4).
"""

import concurrent.futures
import copy
import io
import os
import pickle
import warnings

import numpy as np

import autobit as torch
from autobit import nn
from autobit.autograd import forward_ad
from autobit.core import deferring
from autobit.nn import functional as F
from autobit.utils.checkpoint import checkpoint

from .observing import graph_of, layout_of, snapshot, values_of


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x)
        ctx.scale = scale
        return x.sin() * scale

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].cos().conj() * ctx.scale, None


class Reversal(torch.autograd.Function):
    """It returns a view, and its backward reads Python state and tells that it ran."""

    @staticmethod
    def forward(ctx, x, names):
        ctx.names = names
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        ctx.names["see"]("backward", layout_of(grad), torch.is_grad_enabled())
        return grad * (-1 if ctx.names["step"] % 7 else 0.5), None


class Exponential(torch.autograd.Function):
    """It saves its result and a temporary, and calls back in the middle of either pass."""

    @staticmethod
    def forward(ctx, x, in_forward, in_backward):
        half = (x / 8).exp()
        in_forward()
        ctx.save_for_backward(result := half * half, torch.full_like(half, 0.25))
        ctx.in_backward = in_backward
        return result

    @staticmethod
    def backward(ctx, grad):
        ctx.in_backward()
        result, quarter = ctx.saved_tensors
        return grad * result.conj() * quarter, None, None


class Pair(torch.autograd.Function):
    @staticmethod
    def forward(x, y):
        return x * y, x - y

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx, of_product, of_difference):
        x, y = ctx.saved_tensors
        if of_product is None:
            return of_difference, -of_difference
        rest = 0 if of_difference is None else of_difference
        of_x = of_product * y.conj() + rest if ctx.needs_input_grad[0] else None
        return of_x, of_product * x.conj() - rest


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


class ThroughNumpy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.kept = torch.from_numpy(np.cos(x.numpy(force=True)))
        ctx.mark_non_differentiable(sign := x.real > 0)
        return torch.from_numpy(np.sin(x.numpy(force=True))), sign

    @staticmethod
    def backward(ctx, grad, _):
        return torch.from_numpy(grad.numpy(force=True).copy()) * ctx.kept.conj()


@torch.library.custom_op("random_loops::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy(force=True) / 2)


halve.register_autograd(lambda ctx, grad: grad / 2)


def in_thread(function, *args):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def in_child(*tensors):
    """What a forked child sees of the tensors; without fork, what this process does."""
    if not hasattr(os, "fork"):
        return [values_of(x * 2) for x in tensors]
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            os.write(writing, pickle.dumps([values_of(x * 2) for x in tensors]))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        seen = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(seen)


def saved_and_loaded(x):
    torch.save(x, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def with_default_dtype(dtype, function, *args):
    before = torch.get_default_dtype()
    try:
        torch.set_default_dtype(dtype)
        return function(*args)
    finally:
        torch.set_default_dtype(before)


NAMES = {
    "F": F, "copy": copy, "forward_ad": forward_ad, "nn": nn, "np": np, "pickle": pickle,
    "torch": torch, "halve": halve, "deferring": deferring, "warnings": warnings,
} | {
    x.__name__: x
    for x in (
        Doubling, Exponential, Pair, Reversal, Sine, ThroughNumpy, checkpoint, graph_of, in_child,
        in_thread, layout_of, saved_and_loaded, snapshot, values_of, with_default_dtype,
    )
}  # fmt: skip

SETUP = """\
rng, rows, kept, handles, scale = np.random.default_rng(0), 4, [], [], 0.5
def draw(*shape):
    values = rng.uniform(-1, 1, (2, *shape)) / 2
    return values[0] + 1j * values[1] if dtype.is_complex else values[0].copy()
w, u = (nn.Parameter(torch.tensor(draw(4, 4))) for _ in range(2))
bias, gain = (torch.tensor(draw(4), requires_grad=True) for _ in range(2))
params, norm = [w, u, bias, gain], nn.BatchNorm1d(4, affine=False)
data, all_labels = torch.tensor(draw(64, 4)), torch.tensor(rng.integers(0, 4, 64))
shared_array, label_array = draw(4), rng.integers(0, 4, 4)
shared, mean, total = torch.from_numpy(shared_array), torch.tensor(draw(4)), torch.zeros(())
state, buffer, batch_array = torch.tensor(draw(4)), torch.tensor(draw(4, 4)), draw(4, 4)
row, own = buffer[1], torch.Generator().manual_seed(1)
x = y = loss = torch.tensor(draw(4, 4))"""

OPTIMIZERS = [
    "optimizer = torch.optim.SGD(params, lr=0.02)",
    "optimizer = torch.optim.SGD(params, lr=0.01, momentum=0.5, weight_decay=0.1, nesterov=True)",
    "optimizer = torch.optim.Adam(params, lr=0.005, eps=1e-3)",
    "optimizer = torch.optim.AdamW([{{'params': [w, u]}}, {{'params': [bias, gain]}}], eps=1e-3)",
    "optimizer = torch.optim.RMSprop(params, lr=0.002, eps=1e-3, centered=True)",
    "optimizer = torch.optim.Adagrad(params, lr=0.01, eps=1e-3)",
]

BATCHES = [
    "x = torch.tensor(draw(rows, 4))",
    "x = torch.from_numpy(draw(rows, 4))",
    "batch_array[:] = draw(4, 4); x = torch.from_numpy(batch_array[:rows])",
    "x = data[step % 50 : step % 50 + rows]",
    "x = data[step % 50 : step % 50 + rows].conj().neg_view()",
    "x = data[torch.randint(64, (rows,))]",
    "x = torch.randn(rows, 4, dtype=dtype) / 2",
    "x = torch.tensor(draw(4, rows)).T",
    "x = torch.tensor(draw(rows, 4), requires_grad=True)",
]
LABELS = [
    "labels = all_labels[step % 50 : step % 50 + rows]",
    "labels = torch.randint(4, (rows,))",
    "label_array[:] = rng.integers(0, 4, 4); labels = torch.from_numpy(label_array)[:rows]",
]

ARITHMETIC = [
    "{new} = {a} @ {w}",
    "{new} = {a} @ {w}.mH",
    "{new} = F.linear({a}, {w}, {v})",
    "{new} = {a} * {v} + {b}",
    "{new} = {a} + {v}",
    "{new} = {a} - {b}.conj()",
    "{new} = {a} * {b}.neg_view()",
    "{new} = {a}.sin()",
    "{new} = ({a} / 4).tanh()",
    "{new} = ({a} / 4).exp()",
    "{new} = {a} / (1 + {b}.abs())",
    "{new} = {a}.clone()",
    "{new} = {a}.contiguous()",
    "{new} = {a}.resolve_conj().resolve_neg()",
    "{new} = {a} - {b}.mean(0)",
    "{new} = {a}.real.softmax(1) * {b}",
    "{new} = F.gelu({a})",
    "{new} = F.layer_norm({a}, (4,), {v}, eps=0.1)",
    "{new} = norm({a} + x)",
    "{new} = torch.where(x.real > 0, {a}, {b})",
    "{new} = torch.cat([{a}[:, 2:], {b}[:, :2]], 1)",
    "{new} = torch.stack({a}.unbind(1)[::-1], 1)",
    "{new} = torch.fft.fft({a}, norm='ortho').real + {b}",
    "{new} = torch.einsum('ij,kj->ik', {a}, {w})",
    "{new} = {a}.cumsum(1) / 2",
    "{new} = {a} + F.embedding(labels, {w})",
    "{new} = {a} + {w}[labels]",
    "{new} = {a} + {b}.gather(1, labels[:, None])",
    "{new} = {a} * (labels / 3)[:, None]",
    "{new} = {a} + ({b} + x).real.max(1, keepdim=True).values",
    "{new} = {a} + {b}[x.real > 0].sum() / 8",
    "{new} = {a} @ torch.linalg.inv({w} + 3 * torch.eye(4))",
    "{new} = {a} + torch.ones_like({a}) * torch.arange(4) / 8",
]
VIEWS = [
    "{new} = {a}.conj()",
    "{new} = {a}.neg_view()",
    "{new} = {a}.view_as({a})",
    "{new} = {a}.T.contiguous().T",
    "{new} = {a}.detach()",
    "{new} = {a}.data",
    "{new} = {a}[:1].expand(rows, 4)",
    "{new} = {w}[:rows]",
    "{new} = {w}.mH[:rows]",
    "{new} = buffer[:rows]",
    "{new} = {a}.conj().imag.to(dtype)",
    "{new} = {a}.reshape(-1).view(-1, 4)",
    "{new} = torch.cat([{a}, {b}]).chunk(2)[1]",
    "{new} = {a} + {b}[step % 2]",
    "{new} = {a}.detach().requires_grad_()",
]
WRITES = [
    "{a}.mul_({v})",
    "{a} += {b}",
    "{a}.neg_view().add_({v}, alpha=0.5)",
    "{a}.conj().mul_(0.5)",
    "{a}[0] = {b}[1]",
    "{a}[:, step % 4] = 0.25",
    "{a}[:, :2].sin_()",
    "{a}.real.relu_()",
    "{a}.copy_({b})",
    "{a}[labels % 2] = {v}",
    "{a}.masked_fill_(x.real > 0.25, 0)",
    "{new} = {a}.clone(); {new}[1:] += {b}[:-1]",
    "{new} = torch.zeros(rows, 4, dtype=dtype); {new}[:, 1] = {a}[:, 0]",
    "{new} = torch.zeros(rows, 4, dtype=dtype); {new} += {a}",
    "{a}.detach().mul_(0.5)",
    "{a}.data.add_(0.125)",
    "{a}.unsqueeze_(0).squeeze_(0)",
    "with torch.no_grad():\n    {a}.sub_({b}, alpha=0.5)",
    "with torch.no_grad():\n    {p}.mul_(0.99)",
    "with torch.no_grad():\n    {w}[0].copy_({a}[0].sin())",
    "with torch.no_grad():\n    {new} = {a} * {v}",
    "with torch.no_grad():\n    {new} = {a}[:]",
    "with torch.no_grad():\n    torch.mul({a}[0], 0.5, out=row)",
    "with torch.inference_mode():\n    kept.append({a} * {v})",
    "mean.lerp_({a}.detach().mean(0).sin(), 0.25); {new} = {a} - mean",
    "buffer.mul_(0.5).add_({a}.detach()[0].sin(), alpha=0.25); {new} = {a} + row",
    "row.copy_({a}.detach()[1].sin()); {new} = {a} + buffer.mean(0)",
]
OUTSIDE = [
    "{new} = F.dropout({a}, 0.25)",
    "{new} = {a} + torch.randn_like({a}) / 8",
    "{new} = {a} * torch.rand(4, generator=own)",
    "{new} = {a} + torch.empty(4).uniform_()",
    "{new} = {a} * torch.bernoulli({b}.detach().real.sigmoid())",
    "{new} = {a} + torch.multinomial({b}.real.softmax(1), 1) / 4",
    "{new} = {a} * scale",
    "{new} = {a} * (1 / (2 + step))",
    "{new} = {a} + step % 3",
    "{new} = torch.add({a}, {b}, alpha=0.5 ** (step / 9))",
    # The backward of a power has other nodes once its exponent is an input; see test_hazards.py.
    "{new} = ({a}.detach().abs() + 0.5) ** (1 + step / 100) * {b}",
    "{new} = {a} * shared",
    "{new} = {a} + shared; shared_array[:] = draw(4)",
    "shared_array[0] = step % 5 / 8",
    "shared.copy_({a}.detach()[0].sin()); see(shared_array)",
    "{new} = {a} + torch.from_numpy({b}.detach().numpy()[:1].copy())",
    "array = {a}.detach().numpy(); {new} = {a} + 1; array[0] = 0.5",
    "{new} = {a} + state; state = {new}.detach().mean(0).sin() / 2",
    "{new} = {a} + state; state = {new}.mean(0).sin() / 2",
    "{new} = {a} * state; state = ({new} / 2).sin()[0]",
    "kept.append({a})",
    "kept.append({a}.detach()[0])",
    "del kept[:-3]",
    "{a} = {a} + 0.125",
]
READS = [
    "see({a}.sum().item())",
    "see(values_of({t}))",
    "see(layout_of({t}))",
    "see({t}._version)",
    "see({a}.grad_fn is None)",
    "assert {a}.isfinite().all()",
    "{new} = {a} * 0.5 if x.real.sum() > 0 else {a} + {v}",
    "{new} = {a} / (1 + {b}.abs().max().item())",
]
USERS_CODE = [
    "{new} = Sine.apply({a}, 0.5)",
    "{new} = Sine.apply({a}, 1 / (1 + step % 5))",
    "{new} = Reversal.apply({a}, globals())",
    "{new} = Exponential.apply({a}, inside, bool)",
    "{new} = Exponential.apply({a}, bool, inside)",
    "{new} = Exponential.apply({a}, bool, inside) + {b}",
    "{new} = Pair.apply({a}, {v})[1]",
    "{new} = sum(Pair.apply({a}, {b}))",
    "{a}.register_hook(lambda grad: inside())",
    "{a}.register_hook(lambda grad: inside() or grad.conj())",
    "handles.append({a}.register_hook(torch.sin))",
    "if not step:\n    {p}.register_hook(lambda grad: inside() or grad / 2)",
    "if not step:\n    {p}.register_post_accumulate_grad_hook(lambda p: inside())",
    "{new} = Doubling.apply({a} / 2)",
    "{new} = ThroughNumpy.apply({a})[0]",
    "{new} = halve({a})",
    "{a}.register_hook(lambda grad: grad * scale)",
    "{a}.register_hook(lambda grad: see(values_of(grad)))",
    "{a}.register_hook(kept.append)",
    "{a}.register_hook(lambda grad: grad.mul_(0.5) if step % 2 else None)",
    "{a}.retain_grad()",
    "if not step:\n    {p}.register_hook(lambda grad: see(step) or grad * 0.5)",
    "if not step:\n    {p}.register_post_accumulate_grad_hook(lambda p: see(values_of(p.grad)))",
    "{new} = checkpoint(lambda z: F.dropout(z.sin(), 0.25), {a}, use_reentrant=False)",
    "{new} = {a} + torch.autograd.grad({b}.sin().real.sum(), {p}, create_graph=True)[0].mean()",
    "see(values_of(torch.autograd.grad({a}.real.sum(), {p}, retain_graph=True)[0]))",
]
BODY = [ARITHMETIC, ARITHMETIC, ARITHMETIC, VIEWS, VIEWS, WRITES, WRITES, OUTSIDE, OUTSIDE]
# Many tensors on the same memory, which are written and looked at.
_ALIASES = [
    "{new} = {a}[:]",
    "{new} = {a}.neg_view()",
    "{new} = {a}.conj()",
    "{new} = {a}.T.T",
    "{new} = {a} + {v}",
    "{new} = {a}.detach()",
    "{a}[1:].add_({v})",
    "{a}[0] = {v}",
    "{a}.add_({w}[:rows])",
    "{a}.T[1].zero_()",
    "see({a}.requires_grad)",
    "see({a}.is_leaf)",
    "with torch.profiler.profile():\n    {a}.sin()",
    "see({a}[0, 0].item())",
    "with torch.no_grad():\n    {a}.sin()",
]
BODY_OF_ALIASES = [_ALIASES, _ALIASES, _ALIASES, VIEWS, WRITES]

LOSSES = [
    "loss = ({a} + {b}).abs().square().mean() + y.real.sin().mean()",
    "loss = F.cross_entropy(({a} + y).real, labels)",
    "loss = F.mse_loss(y.real, {a}.real.cos())",
    "loss = ({a} * y.conj()).real.cos().mean()",
]
AROUND_BACKWARD = [
    "see(loss.item())",
    "kept.append(loss)",
    "total += loss",
    "total += loss.detach()",
    "total = total + loss",
    "see((y.real.argmax(1) == labels).sum().item() >= 0)",
    "{p}.data.mul_(0.99)",
    "loss /= 2",
]
BACKWARDS = [
    *["loss.backward()"] * 5,
    "loss.backward(retain_graph=True)",
    "loss.backward(retain_graph=True); y.backward(torch.ones_like(y) / 16)",
    "loss.backward(create_graph=True)",
    "loss.backward(inputs=[w, bias])",
    "torch.autograd.backward([loss, y], [None, x.detach().conj() / 16])",
    "for p, g in zip(params, torch.autograd.grad(loss, params, allow_unused=True)):\n"
    "    p.grad = None if g is None else g.clone()",
]
AFTER_BACKWARD = [
    "see(nn.utils.clip_grad_norm_(params, 0.25).item())",
    "nn.utils.clip_grad_norm_(params, 0.25)",
    "w.grad.mul_(0.5)",
    "w.grad.data.add_(0.01)",
    "w.grad = w.grad.conj().neg_view()",
    "kept.append(w.grad)",
    "optimizer.param_groups[0]['lr'] = 0.01 / (1 + step / 9)",
    "see(layout_of(w.grad), u.grad is None)",
]
_EACH = "for p in params:\n    if p.grad is not None:\n        "
UPDATES = [
    *["optimizer.step(); optimizer.zero_grad()"] * 4,
    "optimizer.step(); optimizer.zero_grad(set_to_none=False)",
    "if step % 2:\n    optimizer.step(); optimizer.zero_grad()",
    _EACH + "p.data -= 0.02 * p.grad.data; p.grad = None",
    _EACH + "p.data = p.data - 0.02 * p.grad; p.grad.data.zero_()",
    _EACH + "p.data.add_(p.grad.detach(), alpha=-0.1 / (5 + step)); p.grad = None",
    _EACH + "with torch.no_grad():\n            p -= 0.02 * p.grad; p.grad.zero_()",
]

# Each is put between two lines.
SURPRISES = [
    # Other arguments.
    "rows = 7 - rows",
    "scale = -scale",
    "scale = 0.0",
    "{a} = {a}.T.contiguous().T",
    "{a} = {a}.neg_view()",
    "{a} = {a}[:1]",
    "{a} = {a}.real",
    "{a} = {a} * 1j",
    "{a} = {b}",
    "{a} = nn.Parameter({a}.detach())",
    "{a} = {a}.detach()",
    "{a} = torch.from_numpy(values_of({a}))",
    "{a} = None",
    "torch.ones(step + 1, requires_grad=True).sin()",
    "{a} + torch.ones(step + 1, 1, 1)",
    "{a} = {a}.detach().requires_grad_()",
    "{a} = {a}.T.reshape(-1).view(4, -1).T",
    "x = x.detach().real.mul(8).long()",
    "labels = labels + 4",
    "labels = labels - 9",
    "labels = torch.full_like(labels, -100)",
    "label_array[0] = 9",
    "see({a}[labels + 5])",
    "see(torch.linalg.cholesky(-{w} @ {w}.mH))",
    "see(labels // (labels * 0))",
    "see(torch.multinomial(-{a}.abs() - 1, 1))",
    "{a} @ torch.ones(5)",
    "norm.train(not norm.training)",
    "optimizer.param_groups[0]['weight_decay'] = 0.25",
    "optimizer.param_groups[0]['maximize'] = True",
    "optimizer.state.clear()",
    "optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))",
    # The tape.
    "see({t})",
    "see(kept[:2], kept[-2:])",
    "see(graph_of({t}.grad_fn))",
    "see(graph_of(old_loss.grad_fn))",
    "see(old_y)",
    "see({t}._base is {a}, {t}.is_leaf, {a}.is_set_to({b}))",
    "handles.append({t}.register_hook(lambda grad: see(values_of(grad)) or grad / 2))",
    "handles.append({p}.register_hook(lambda grad: see(step))); see(old_loss)",
    "handles.append({p}.register_post_accumulate_grad_hook(lambda p: see(values_of(p.grad))))",
    "see({a}.grad_fn.ctx.saved_tensors)",
    "while handles:\n    handles.pop().remove()",
    "{t}.retain_grad()",
    "loss.backward()",
    "loss.backward(retain_graph=True)",
    "old_loss.backward()",
    "total.backward()",
    "{a}.real.sum().backward()",
    "{a}.real.sum().backward(retain_graph=True)",
    "see(torch.autograd.grad(loss, [{t}], retain_graph=True, allow_unused=True))",
    "see(torch.autograd.grad({a}.real.sum(), [{b}, {p}], create_graph=True, allow_unused=True))",
    "{a} = {a} + old_y[0]",
    "{t}.requires_grad_(not {t}.requires_grad)",
    "{p}.requires_grad_(False); {a} = {a} + {p}[0]; {p}.requires_grad_()",
    "{t}.detach_()",
    "{p}.grad = torch.ones_like({p})",
    "{p}.grad = None",
    "u.grad = w.grad",
    "see({p}.grad)",
    # Memory.
    "{t}.mul_(0.5)",
    "{t}[0].mul_({v}[0])",
    "{t}.detach().mul_(0.5)",
    "{t}.data.mul_(0.5)",
    "old_y.detach().zero_()",
    "{t}.data = {t}.data / 2",
    "{a}.data = {b}.data",
    "{a}.data = torch.ones(2, 4, dtype=dtype)",
    "u.data = w.data",
    "with torch.no_grad():\n    {t}.set_({t} / 2)",
    "with torch.no_grad():\n    {a}.set_({b})",
    "{a}.resize_(2, 4)",
    "{a}.t_()",
    "with torch.no_grad():\n    {w}.t_()",
    "torch.add({a}.detach(), 1, out={b}.detach())",
    "array = {t}.detach().numpy(); see(array); array[...] = 0.25",
    "lent = {t}.detach().numpy()",
    "lent = {p}.detach().numpy()",
    "see(lent); lent *= 0.5",
    "shared_array *= 0.5; batch_array *= 0.5",
    "array = np.from_dlpack({t}.detach()); see(array)",
    "torch.from_dlpack({t}.detach()).mul_(0.5)",
    "see({a}.data_ptr() == {b}.data_ptr(), {t}.untyped_storage().nbytes())",
    "see(np.asarray({t}.detach()), torch.tensor([{a}.detach().sum(), 1]))",
    # Copies and text.
    "see(pickle.loads(pickle.dumps({t})))",
    "see(copy.deepcopy({t}))",
    "see(copy.copy({t}))",
    "see(saved_and_loaded([{a}, {b}, {p}]))",
    "see(saved_and_loaded(optimizer.state_dict()), saved_and_loaded(norm.state_dict()))",
    "see(repr({t}).count('grad'), f'{{loss.sum().real:.3f}}'.lstrip('-'))",
    # Draws.
    "see(torch.get_rng_state(), own.get_state())",
    "torch.set_rng_state(torch.Generator().manual_seed(step).get_state())",
    "own.manual_seed(step)",
    "torch.manual_seed(step)",
    "see(torch.rand(2))",
    "with torch.random.fork_rng():\n    {a} = {a} + torch.rand(4)",
    # Other threads and processes.
    "see(in_thread(snapshot, {t}))",
    "see(in_thread(lambda: {t} * 2))",
    "in_thread(lambda: {t}.detach().mul_(0.5))",
    "in_thread(lambda: {t}.detach().numpy().fill(0.25))",
    "in_thread(loss.backward)",
    "see(in_thread(torch.rand, 2))",
    "see(in_child({t}, {p}))",
    # Transforms, and the user's code.
    "{a} = torch.func.vmap(lambda z: z.sin() * {v})({a})",
    "see(torch.func.jvp(lambda z: z.sin() @ {w}, ({a},), ({b},)))",
    "see(torch.func.grad(lambda z: (z * {v}).abs().square().sum())({a}))",
    "with forward_ad.dual_level():\n"
    "    see(forward_ad.unpack_dual(forward_ad.make_dual({a}, {b}.clone()) @ {w}).tangent)",
    "{a} = checkpoint(lambda z: z.sin() * {v}, {a}, use_reentrant=True)",
    "{a} = torch.compile(lambda z, p: z.sin() * p)({a}, {v})",
    "see(torch.autograd.gradcheck(torch.sin, {a}.detach().clone().requires_grad_()))",
    "with torch.autocast('cpu'):\n    see(layout_of({a}.real.float() @ {w}.real.float()))",
    "with_default_dtype(torch.float32, see, old_loss)",
    "F.mse_loss({a}.real, {b}.real[:1]); {a}.to(torch.int32)",
    *[line.replace("{new}", "{a}") for line in USERS_CODE if not line.startswith("if")],
]
END_OF_A_TRACE = "deferring.catch_up()"
# Each is put around a line, which is `line` as code.
WRAPPERS = [
    "pass",
    "exec(line); exec(line)",
    "in_thread(exec, line, globals())",
    "with torch.no_grad():\n    exec(line)",
    "with torch.inference_mode():\n    exec(line)",
    "with torch.autocast('cpu'):\n    exec(line)",
    "with torch.autograd.detect_anomaly():\n    exec(line)",
    "with forward_ad.dual_level():\n    exec(line)",
    "with warnings.catch_warnings(action='error'):\n    exec(line)",
    "with torch.profiler.profile() as profile:\n    exec(line)\n"
    "see([event.name for event in profile.events()])",
    "with torch.autograd.graph.saved_tensors_hooks(lambda z: see(0) or z.clone(), lambda z: z):\n"
    "    exec(line)",
]
