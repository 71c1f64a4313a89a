"""Loops in the form of loops.py, in other styles: hooks, Functions, closures, updates by hand."""

import copy
import math

import numpy as np
from loops import loop
from workloads import initialised, normal

STEADY, VARYING = {}, {}


@loop(STEADY, 600)
def images(T, rng):
    """A CNN on a Dataset that flips its images, with one-cycle SGD and smoothed labels."""
    nn, F = T.nn, T.nn.functional

    class Images(T.utils.data.Dataset):
        def __init__(self):
            self.pixels = rng.integers(0, 256, (640, 16, 16, 3), dtype="uint8")
            self.labels = self.pixels[:, :4].mean((1, 2)).argmax(1).tolist()

        def __len__(self):
            return len(self.labels)

        def __getitem__(self, index):
            image = T.from_numpy(self.pixels[index]).permute(2, 0, 1).float() / 255
            if rng.random() < 0.5:
                image = image.flip(-1)
            return (image - 0.5) / 0.25, self.labels[index]

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.bn1 = nn.Conv2d(3, 12, 3, padding=1, bias=False), nn.BatchNorm2d(12)
            self.conv2, self.bn2 = nn.Conv2d(12, 24, 3, padding=1, bias=False), nn.BatchNorm2d(24)
            self.relu, self.fc = nn.ReLU(inplace=True), nn.Linear(24, 3)

        def forward(self, x):
            x = F.max_pool2d(self.relu(self.bn1(self.conv1(x))), 2)
            x = F.adaptive_avg_pool2d(self.relu(self.bn2(self.conv2(x))), 1)
            return self.fc(T.flatten(x, 1))

    device = T.device("cpu")
    model = initialised(T, rng, Net()).to(device)
    batches = T.utils.data.DataLoader(Images(), batch_size=32)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = T.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=5e-4)
    schedule = T.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=10**5)
    while True:
        correct = 0
        for inputs, labels in batches:
            inputs, labels = inputs.to(device), labels.to(device)
            optimizer.zero_grad()
            outputs = model(inputs)
            loss = criterion(outputs, labels)
            loss.backward()
            optimizer.step()
            schedule.step()
            _, predicted = T.max(outputs.data, 1)
            correct += predicted.eq(labels).sum().item()
            yield loss.item()


@loop(STEADY, 1500)
def vae(T, rng):
    """A variational autoencoder written with `distributions`, and a KL weight that warms up."""
    nn, D = T.nn, T.distributions
    encoder = nn.Sequential(nn.Linear(196, 100), nn.ELU(), nn.Linear(100, 20))
    decoder = nn.Sequential(nn.Linear(10, 100), nn.ELU(), nn.Linear(100, 196))
    model = initialised(T, rng, nn.ModuleDict({"encoder": encoder, "decoder": decoder}))
    data = (normal(T, rng, 1000, 5) @ normal(T, rng, 5, 196) > 0).float()
    optimizer = T.optim.Adam(model.parameters(), lr=1e-4)
    step = 0
    while True:
        for indices in T.from_numpy(rng.permutation(1000)).split(50):
            x, step = data[indices], step + 1
            mean, log_variance = model["encoder"](x).chunk(2, dim=-1)
            posterior = D.Normal(mean, T.exp(0.5 * log_variance))
            prior = D.Normal(T.zeros_like(mean), T.ones_like(mean))
            z = posterior.loc + posterior.scale * normal(T, rng, 50, 10)
            likelihood = D.Independent(D.Bernoulli(logits=model["decoder"](z)), 1)
            kl = D.kl_divergence(posterior, prior).sum(-1)
            loss = (min(1.0, step / 500) * kl - likelihood.log_prob(x)).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()


@loop(STEADY, 1500)
def ppo(T, rng):
    """Rollouts written into buffers, then clipped updates that log before their backward."""
    nn, Categorical = T.nn, T.distributions.Categorical

    def network(outputs):
        layers = [nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)]
        return nn.Sequential(*layers)

    agent = initialised(T, rng, nn.ModuleList([network(4), network(1)]))
    actor, critic = agent
    optimizer = T.optim.Adam(agent.parameters(), lr=2.5e-5, eps=1e-5)
    observations, actions = T.zeros(16, 16, 8), T.zeros(16, 16, dtype=T.long)
    log_probs, rewards, values = T.zeros(16, 16), T.zeros(16, 16), T.zeros(17, 16)
    while True:
        for t in range(16):
            state, action = rng.standard_normal((16, 8)), rng.integers(0, 4, 16)
            observations[t], actions[t] = T.Tensor(state), T.from_numpy(action)
            with T.no_grad():
                log_probs[t] = Categorical(logits=actor(observations[t])).log_prob(actions[t])
                values[t] = critic(observations[t]).flatten()
            rewards[t] = T.tensor(state[np.arange(16), action])
        advantages, running = T.zeros_like(rewards), 0
        for t in reversed(range(16)):
            delta = rewards[t] + 0.99 * values[t + 1] - values[t]
            advantages[t] = running = delta + 0.99 * 0.95 * running
        returns, log = advantages + values[:-1], []
        for _ in range(4):
            for batch in rng.permutation(256).reshape(4, 64):
                seen = observations.reshape(-1, 8)[batch]
                policy = Categorical(logits=actor(seen))
                log_ratio = policy.log_prob(actions.view(-1)[batch]) - log_probs.view(-1)[batch]
                ratio = log_ratio.exp()
                log.append(((ratio - 1) - log_ratio).mean().detach().cpu().numpy())
                gain = advantages.view(-1)[batch]
                gain = (gain - gain.mean()) / (gain.std() + 1e-8)
                policy_loss = -T.min(gain * ratio, gain * T.clamp(ratio, 0.8, 1.2)).mean()
                value_loss = 0.5 * ((critic(seen).view(-1) - returns.view(-1)[batch]) ** 2).mean()
                loss = policy_loss - 0.01 * policy.entropy().mean() + 0.5 * value_loss
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                optimizer.step()
                yield loss.item() + float(np.mean(log))


@loop(STEADY, 2000)
def quantised(T, rng):
    """Weights rounded to four bits by a straight-through Function, and clamped after each step."""
    nn, F = T.nn, T.nn.functional

    class Round(T.autograd.Function):
        @staticmethod
        def forward(ctx, x, levels):
            ctx.save_for_backward(x)
            return T.round(x.clamp(-1, 1) * levels) / levels

        @staticmethod
        def backward(ctx, grad_output):
            (x,) = ctx.saved_tensors
            grad_input = grad_output.clone()
            grad_input[x.abs() > 1] = 0
            return grad_input, None

    class QuantisedLinear(nn.Linear):
        def forward(self, x):
            return F.linear(x, Round.apply(self.weight, 7), self.bias)

    layers = [QuantisedLinear(30, 80), nn.Hardtanh(), QuantisedLinear(80, 80), nn.Hardtanh()]
    model = initialised(T, rng, nn.Sequential(*layers, nn.Linear(80, 5), nn.LogSoftmax(dim=1)))
    x = normal(T, rng, 960, 30)
    y = x[:, :5].argmax(dim=1)
    optimizer = T.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, nesterov=True)
    while True:
        for i in range(0, len(x), 96):
            loss = F.nll_loss(model(x[i : i + 96]), y[i : i + 96])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            with T.no_grad():
                for weight in model.parameters():
                    weight.clamp_(-1, 1)
            yield loss.item()


@loop(STEADY, 600)
def accumulation(T, rng):
    """Four small batches to an update, a sum of losses kept as a tensor, and averaged weights."""
    nn = T.nn

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(72)
            self.up, self.down = nn.Linear(72, 192), nn.Linear(96, 72)

        def forward(self, x):
            value, gate = self.up(self.norm(x)).chunk(2, -1)
            return x + self.down(value * nn.functional.silu(gate))

    model = nn.Sequential(nn.Linear(20, 72), Residual(), Residual(), nn.Linear(72, 1))
    average = copy.deepcopy(initialised(T, rng, model)).requires_grad_(False).eval()
    optimizer = T.optim.AdamW(model.parameters(), lr=5e-5, weight_decay=0.05)
    schedule = T.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 100))
    held_out = normal(T, rng, 128, 20)
    for step in range(10**9):
        total = 0.0
        for _ in range(4):
            x = normal(T, rng, 24, 20)
            loss = nn.functional.huber_loss(model(x).squeeze(-1), x[:, 0] * x[:, 1]) / 4
            loss.backward()
            total += loss
        optimizer.step()
        schedule.step()
        optimizer.zero_grad(set_to_none=False)
        with T.no_grad():
            for kept, fresh in zip(average.parameters(), model.parameters()):
                kept.mul_(0.99).add_(fresh, alpha=0.01)
        if step % 50 == 0:
            with T.inference_mode():
                error = (average(held_out)[:, 0] - held_out[:, 0] * held_out[:, 1]).abs().mean()
        yield total.item() + error.item()


@loop(STEADY, 2500)
def factorisation(T, rng):
    """Ratings from two tables of bare tensors, with Adam and its bias correction by hand."""
    users, items = normal(T, rng, 300, 16, scale=0.3), normal(T, rng, 500, 16, scale=0.3)
    weights = [users, items, T.zeros(300), T.zeros(500)]
    for weight in weights:
        weight.requires_grad = True
    means, squares = ([T.zeros_like(weight) for weight in weights] for _ in range(2))
    ratings = rng.standard_normal((300, 3)) @ rng.standard_normal((3, 500))
    for step in range(1, 10**9):
        user, item = rng.integers(0, 300, 256), rng.integers(0, 500, 256)
        wanted = T.FloatTensor(ratings[user, item])
        user, item = T.LongTensor(user), T.LongTensor(item)
        got = T.einsum("bd,bd->b", users[user], items[item]) + weights[2][user] + weights[3][item]
        loss = T.mean((got - wanted) ** 2) + 1e-4 * sum(w.norm() ** 2 for w in weights[:2])
        loss.backward()
        with T.no_grad():
            for i, weight in enumerate(weights):
                means[i] = 0.9 * means[i] + 0.1 * weight.grad
                squares[i] = 0.999 * squares[i] + 0.001 * weight.grad**2
                mean, square = means[i] / (1 - 0.9**step), squares[i] / (1 - 0.999**step)
                weight -= 1e-3 * mean / (square.sqrt() + 1e-8)
                weight.grad.zero_()
        yield loss.item()


@loop(STEADY, 400)
def neural_ode(T, rng):
    """Ten Runge-Kutta steps through a small network, on pieces of a spiral."""
    nn = T.nn

    class Field(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(2, 50), nn.Tanh(), nn.Linear(50, 2))
            self.evaluations = 0

        def forward(self, t, y):
            self.evaluations += 1
            return self.net(y**3)

    def integrate(f, y, times):
        path = [y]
        for i in range(len(times) - 1):
            t, h = times[i], times[i + 1] - times[i]
            k1 = f(t, y)
            k2 = f(t + h / 2, y + h * k1 / 2)
            k3 = f(t + h / 2, y + h * k2 / 2)
            k4 = f(t + h, y + h * k3)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            path.append(y)
        return T.stack(path)

    field, times = initialised(T, rng, Field()), T.linspace(0, 25, 1000)
    spiral = T.exp(-0.1 * times)[:, None] * T.stack([T.cos(2 * times), T.sin(2 * times)], dim=1)
    optimizer = T.optim.RMSprop(field.parameters(), lr=1e-4)
    while True:
        starts = T.from_numpy(rng.choice(989, 20, replace=False))
        wanted = T.stack([spiral[starts + i] for i in range(11)], dim=0)
        optimizer.zero_grad()
        loss = T.mean(T.abs(integrate(field, spiral[starts], times[:11]) - wanted))
        loss.backward()
        optimizer.step()
        yield loss.item()


@loop(STEADY, 500)
def masked_words(T, rng):
    """A `TransformerEncoder` with a window mask and padding, which fills in hidden words."""
    nn = T.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(120, 32, padding_idx=0)
            angles = T.arange(64).unsqueeze(1) * T.exp(T.arange(0, 32, 2) * -math.log(1e4) / 32)
            positions = T.zeros(64, 32)
            positions[:, 0::2], positions[:, 1::2] = T.sin(angles), T.cos(angles)
            self.register_buffer("positions", positions)
            layer = nn.TransformerEncoderLayer(32, 2, 64, 0.0, "gelu", batch_first=True)
            self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

        def forward(self, words):
            length = words.size(1)
            x = self.embed(words) * math.sqrt(32) + self.positions[:length]
            far = T.triu(T.ones(length, length, dtype=T.bool), diagonal=12)
            x = self.encoder(x, mask=far | far.T, src_key_padding_mask=words.eq(0))
            return x @ self.embed.weight.t()

    model = initialised(T, rng, Model())
    criterion = nn.CrossEntropyLoss(ignore_index=-100)
    optimizer = T.optim.Adam(model.parameters(), lr=1e-4, betas=(0.9, 0.98), eps=1e-9)
    while True:
        text = 2 + np.cumsum(rng.integers(1, 4, (12, 24)), 1) % 118
        words = T.tensor(text * (np.arange(24) < rng.integers(16, 25, (12, 1))))
        hidden = (T.tensor(rng.random((12, 24))) < 0.2) & (words != 0)
        labels = words.clone()
        labels[~hidden] = -100
        loss = criterion(model(words.masked_fill(hidden, 1)).transpose(1, 2), labels)
        assert T.isfinite(loss), "the loss has diverged"
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_value_(model.parameters(), 0.5)
        optimizer.step()
        yield loss.item()


@loop(STEADY, 300)
def unrolled_mri(T, rng):
    """Three rounds of data consistency and a small CNN, on four coils of undersampled k-space."""
    nn, fft, dims = T.nn, T.fft, (-2, -1)

    def centred(transform, x):
        return fft.fftshift(transform(fft.ifftshift(x, dim=dims), norm="ortho"), dim=dims)

    class Cascade(nn.Module):
        def __init__(self):
            super().__init__()
            layers = [nn.Conv2d(2, 12, 3, padding=1), nn.PReLU(), nn.Conv2d(12, 2, 3, padding=1)]
            self.denoise, self.rate = nn.Sequential(*layers), nn.Parameter(T.ones(1))

        def forward(self, x, measured, mask):
            residual = T.where(mask, centred(fft.fft2, coils * x[:, None]) - measured, 0)
            x = x - self.rate * (coils.conj() * centred(fft.ifft2, residual)).sum(dim=1)
            noise = self.denoise(T.view_as_real(x).permute(0, 3, 1, 2))
            return x - 0.1 * T.view_as_complex(noise.permute(0, 2, 3, 1).contiguous())

    coils = normal(T, rng, 4, 32, 32, dtype="complex64")
    coils /= coils.abs().pow(2).sum(0, keepdim=True).sqrt()
    cascades = initialised(T, rng, nn.ModuleList(Cascade() for _ in range(3)))
    scans = normal(T, rng, 20, 2, 32, 32, dtype="complex64").cumsum(-1) / 4
    optimizer = T.optim.Adam(cascades.parameters(), 1e-4)
    while True:
        for image in scans:
            mask = T.from_numpy(rng.random(32) < 0.3)
            mask[14:18] = True
            measured = centred(fft.fft2, coils * image.unsqueeze(1)) * mask
            x = (coils.conj() * centred(fft.ifft2, measured)).sum(dim=1)
            for cascade in cascades:
                x = cascade(x, measured, mask)
            loss = nn.functional.l1_loss(x.abs(), image.abs())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            with T.no_grad():
                psnr = 20 * T.log10(image.abs().max() / (x - image).abs().square().mean().sqrt())
            yield psnr.item()


@loop(STEADY, 250)
def lbfgs(T, rng):
    """Total-variation deblurring in float64: a closure, and a fresh image every ten steps."""
    F = T.nn.functional
    kernel = T.ones(1, 1, 5, 5, dtype=T.float64) / 25
    while True:
        sharp = (normal(T, rng, 1, 1, 40, 40).cumsum(2).cumsum(3) > 0).double()
        blurred = F.conv2d(sharp, kernel) + normal(T, rng, 36, 36, dtype="float64", scale=0.05)
        image = T.full_like(sharp, 0.5, requires_grad=True)
        optimizer = T.optim.LBFGS([image], max_iter=4, history_size=5)

        def closure(image=image, blurred=blurred, optimizer=optimizer):
            optimizer.zero_grad()
            down, across = T.diff(image, dim=2)[..., :-1], T.diff(image, dim=3)[..., :-1, :]
            variation = T.sqrt(down**2 + across**2 + 0.1).sum()
            loss = F.mse_loss(F.conv2d(image, kernel), blurred, reduction="sum") + 0.05 * variation
            loss.backward()
            return loss

        for _ in range(10):
            yield optimizer.step(closure).item()


@loop(STEADY, 1500)
def diffusion(T, rng):
    """Noise prediction on points of a ring: a schedule gathered by time step, dropped labels."""
    nn, F = T.nn, T.nn.functional

    class Denoiser(nn.Module):
        def __init__(self):
            super().__init__()
            self.time = nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 64))
            self.label, self.first = nn.Embedding(3, 64), nn.Linear(2, 64)
            self.blocks = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
            self.last = nn.Linear(64, 2)

        def forward(self, x, t, label):
            rates = T.exp(-math.log(10000) * T.arange(16, device=x.device) / 15)
            angles = t[:, None].float() * rates[None, :]
            context = self.time(T.cat((angles.sin(), angles.cos()), dim=-1)) + self.label(label)
            h = self.first(x)
            for block in self.blocks:
                h = h + F.mish(block(h + context))
            return self.last(h)

    def extract(schedule, t, x):
        return schedule.gather(-1, t).reshape(len(t), *(1,) * (x.ndim - 1))

    kept = T.cumprod(1.0 - T.linspace(1e-4, 0.05, 200), dim=0)
    model = initialised(T, rng, Denoiser())
    optimizer = T.optim.AdamW(model.parameters(), lr=1e-4)
    schedule = T.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5000)
    smoothed = None
    while True:
        angle = T.from_numpy(rng.uniform(0, 2 * math.pi, 128)).to(T.float32)
        x, label = T.stack((angle.cos(), angle.sin()), dim=1), (angle > math.pi).long()
        label[T.from_numpy(rng.random(128)) < 0.1] = 2
        t, noise = T.from_numpy(rng.integers(0, 200, 128)), normal(T, rng, 128, 2)
        noisy = extract(kept.sqrt(), t, x) * x + extract((1 - kept).sqrt(), t, x) * noise
        loss = F.mse_loss(model(noisy, t, label), noise)
        loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad(set_to_none=True)
        smoothed = loss.item() if smoothed is None else 0.95 * smoothed + 0.05 * loss.item()
        yield smoothed


@loop(STEADY, 1500)
def waves(T, rng):
    """A wave equation stepped in place through slices, with no gradient, read every tenth time."""
    speed = 0.2 + 0.02 * normal(T, rng, 96, 96).tanh()
    now, before, time = T.zeros(96, 96), T.zeros(96, 96), 0
    while True:
        for _ in range(10):
            laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
            laplacian -= 4 * now[1:-1, 1:-1]
            after = 1.99 * now - 0.99 * before
            after[1:-1, 1:-1] += speed[1:-1, 1:-1] * laplacian
            after[30, 40] += math.sin(0.2 * time)
            after[0, :], after[-1, :] = after[1, :], after[-2, :]
            after[:, 0] = after[:, -1] = 0
            before, now, time = now, after, time + 1
        yield T.sum(now**2).item()


@loop(STEADY, 400)
def hooked_gru(T, rng):
    """A GRU cell written out, with hooks that clip gradients and watch an activation."""
    nn = T.nn

    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.gates, self.candidate = nn.Linear(43, 80), nn.Linear(43, 40)

        def forward(self, x, h):
            reset, update = T.sigmoid(self.gates(T.cat([x, h], dim=1))).chunk(2, dim=1)
            return (1 - update) * h + update * T.tanh(self.candidate(T.cat([x, reset * h], dim=1)))

    model = initialised(T, rng, nn.ModuleList([Cell(), nn.Linear(40, 3)]))
    cell, head = model
    for weight in model.parameters():
        weight.register_hook(lambda grad: T.clamp(grad, -0.05, 0.05))
    watched = {}
    head.register_forward_hook(lambda module, args, output: watched.update(head=output.detach()))
    optimizer = T.optim.Adagrad(model.parameters(), lr=1e-3)
    while True:
        series = normal(T, rng, 20, 17, 3).cumsum(1) / 4
        h, outputs = series.new_zeros(20, 40), T.zeros(20, 16, 3)
        for t in range(16):
            h = cell(series[:, t], h)
            outputs[:, t] = head(h)
        h.register_hook(lambda grad: grad / grad.norm().clamp(min=1))
        loss = nn.functional.mse_loss(outputs, series[:, 1:])
        model.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item() + watched["head"].std().item()


@loop(STEADY, 400)
def maml(T, rng):
    """Meta-learning of sine waves: four tasks, each with two inner steps under `create_graph`."""
    nn, F = T.nn, T.nn.functional
    layers = [nn.Linear(1, 40), nn.Softplus(), nn.Linear(40, 40), nn.Softplus(), nn.Linear(40, 1)]
    model = initialised(T, rng, nn.Sequential(*layers))
    optimizer = T.optim.Adam(model.parameters(), lr=1e-4)

    def error(weights, amplitude, phase):
        x = T.tensor(rng.uniform(-2, 2, (10, 1)), dtype=T.float)
        got = T.func.functional_call(model, weights, (x,))
        return F.mse_loss(got, amplitude * T.sin(x + phase))

    while True:
        losses = []
        for _ in range(4):
            task = rng.uniform(0.1, 5), rng.uniform(0, math.pi)
            fast = dict(model.named_parameters())
            for _ in range(2):
                grads = T.autograd.grad(error(fast, *task), list(fast.values()), create_graph=True)
                fast = {name: w - 0.005 * g for (name, w), g in zip(fast.items(), grads)}
            losses.append(error(fast, *task))
        loss = T.stack(losses).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


@loop(VARYING, 2500)
def search(T, rng):
    """A random search over formulas, each tried once: neither its ops nor its shapes recur."""
    unary = [T.tanh, T.sin, T.sigmoid, T.relu, T.abs, T.neg, lambda x: x.softmax(-1), T.t]
    binary = [T.add, T.sub, T.mul, T.maximum]
    while True:
        x = h = normal(T, rng, *rng.integers(2, 60, 2)).requires_grad_()
        for _ in range(rng.integers(5, 30)):
            kind = rng.random()
            if kind < 0.5:
                h = unary[rng.integers(len(unary))](h)
            elif kind < 0.85:
                h = binary[rng.integers(len(binary))](h, normal(T, rng, h.shape[1]))
            else:
                h = h @ normal(T, rng, h.shape[1], rng.integers(2, 60), scale=h.shape[1] ** -0.5)
        loss = h.square().mean()
        loss.backward()
        yield loss.item() + x.grad.abs().mean().item()
