"""The jobs of workloads.py under `jax.jit`: the fastest compiled peer on a CPU.

Each builder returns `step()`, which trains once and returns the loss. Weights and data
are drawn in the same order as in workloads.py, so the losses agree.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
WORKLOADS = {}


def workload(build):
    WORKLOADS[build.__name__] = build
    return build


def normal(rng, *shape, dtype="float32", scale=1.0):
    values = rng.standard_normal(shape)
    if dtype.startswith("complex"):
        values = (values + 1j * rng.standard_normal(shape)) / math.sqrt(2)
    return jnp.asarray((values * scale).astype(dtype))


def weights(rng, without_bias=(), **layers):
    """Layers are given as `name=weight_shape`."""
    shapes = {}
    for name, shape in layers.items():
        shapes[f"{name}.w"] = shape
        if name not in without_bias:
            shapes[f"{name}.b"] = shape[:1]
    return {
        name: normal(rng, *shape, scale=math.prod(shape[1:]) ** -0.5 if shape[1:] else 0.3)
        for name, shape in sorted(shapes.items())
    }


def linear(p, name, x):
    return x @ p[f"{name}.w"].T + p[f"{name}.b"]


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def adam(lr, decay=0.0):
    def update(p, g, m, v, t):
        squared = jax.lax.complex(g.real**2, g.imag**2) if jnp.iscomplexobj(g) else g * g
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * squared
        first, second = ((1 - b**t).astype(p.real.dtype) for b in (0.9, 0.999))

        def move(m, v):
            return lr / first * m / (jnp.sqrt(v / second) + 1e-8)

        if jnp.iscomplexobj(p):
            return p - jax.lax.complex(move(m.real, v.real), move(m.imag, v.imag)), m, v
        return p * (1 - lr * decay) - move(m, v), m, v

    return update


def momentum(lr):
    return lambda p, g, m, v, t: (p - lr * (0.9 * m + g), 0.9 * m + g, v)


def training_step(loss_of, params, update, batch):
    def train(state, *batch):
        p, m, v, t = state
        loss, g = jax.value_and_grad(loss_of)(p, *batch)
        new = {k: update(p[k], g[k].conj(), m[k], v[k], t) for k in p}
        return (*({k: new[k][i] for k in p} for i in range(3)), t + 1), loss

    train = jax.jit(train, donate_argnums=0)
    zeros = [jax.tree.map(jnp.zeros_like, params) for _ in range(2)]
    state = (params, *zeros, jnp.asarray(1.0))

    def step():
        nonlocal state
        state, loss = train(state, *batch)
        return loss.block_until_ready()

    return step


@workload
def mlp(rng):
    params = weights(rng, _0=(128, 64), _2=(128, 128), _4=(10, 128))

    def loss_of(p, x, y):
        hidden = jax.nn.relu(linear(p, "_2", jax.nn.relu(linear(p, "_0", x))))
        return cross_entropy(linear(p, "_4", hidden), y)

    batch = normal(rng, 64, 64), jnp.asarray(rng.integers(0, 10, 64))
    return training_step(loss_of, params, adam(1e-4), batch)


@workload
def cnn(rng):
    params = weights(rng, _0=(8, 1, 3, 3), _3=(16, 8, 3, 3), _4=(16,), _8=(10, 784))

    def conv(p, name, x):
        kernel = p[f"{name}.w"].transpose(2, 3, 1, 0)
        layout = ("NHWC", "HWIO", "NHWC")
        return (
            jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layout)
            + p[f"{name}.b"]
        )

    def pool(x):
        n, h, w, c = x.shape
        return x.reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))

    def loss_of(p, x, y):
        x = conv(p, "_3", pool(jax.nn.relu(conv(p, "_0", x.transpose(0, 2, 3, 1)))))
        x = (x - x.mean((0, 1, 2))) * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-5) * p["_4.w"] + p["_4.b"]
        flat = pool(jax.nn.relu(x)).transpose(0, 3, 1, 2).reshape(32, -1)
        return cross_entropy(linear(p, "_8", flat), y)

    batch = normal(rng, 32, 1, 28, 28), jnp.asarray(rng.integers(0, 10, 32))
    return training_step(loss_of, params, momentum(1e-3), batch)


@workload
def transformer(rng):
    block = {
        "norm1": (64,),
        "norm2": (64,),
        "qkv": (192, 64),
        "mix": (64, 64),
        "up": (256, 64),
        "down": (64, 256),
    }
    blocks = {f"_{i}{name}": shape for i in (1, 2) for name, shape in block.items()}
    params = weights(rng, ["_0"], _0=(65, 64), _3=(65, 64), **blocks)

    def norm(p, name, x):
        centred = x - x.mean(-1, keepdims=True)
        scale = jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        return centred * scale * p[f"{name}.w"] + p[f"{name}.b"]

    def loss_of(p, tokens, following):
        x = p["_0.w"][tokens].reshape(-1, 64)
        for b in ("_1", "_2"):
            parts = jnp.split(linear(p, b + "qkv", norm(p, b + "norm1", x)), 3, 1)
            q, k, v = (part.reshape(8, 32, 4, 16).swapaxes(1, 2) for part in parts)
            scores = jnp.where(np.tri(32, dtype=bool), q @ k.swapaxes(2, 3) / 4, -jnp.inf)
            x = x + linear(
                p, b + "mix", (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(-1, 64)
            )
            x = x + linear(
                p, b + "down", jax.nn.gelu(linear(p, b + "up", norm(p, b + "norm2", x)), False)
            )
        return cross_entropy(linear(p, "_3", x), following.reshape(-1))

    batch = tuple(jnp.asarray(rng.integers(0, 65, (8, 32))) for _ in range(2))
    return training_step(loss_of, params, adam(1e-4, 0.01), batch)


@workload
def rnn(rng):
    shapes = {"gate": (40, 32), "cell": (40, 32), "readout": (32, 1)}
    params = {name: normal(rng, *shape, scale=0.15) for name, shape in shapes.items()}

    def loss_of(p, sequence, target):
        def advance(state, x):
            both = jnp.concatenate([x, state], 1)
            keep = jax.nn.sigmoid(both @ p["gate"])
            return keep * state + (1 - keep) * jnp.tanh(both @ p["cell"]), None

        state, _ = jax.lax.scan(advance, jnp.zeros((16, 32), "float32"), sequence)
        return ((state @ p["readout"] - target) ** 2).mean()

    return training_step(loss_of, params, adam(1e-4), (normal(rng, 32, 16, 8), normal(rng, 16, 1)))


@workload
def pinn(rng):
    params = weights(rng, _0=(32, 2), _2=(32, 32), _4=(1, 32))

    def loss_of(p, points):
        def model(x):
            return linear(p, "_4", jnp.tanh(linear(p, "_2", jnp.tanh(linear(p, "_0", x)))))

        slope = jax.grad(lambda x: model(x).sum())
        u, first, second = (
            model(points),
            slope(points),
            jax.grad(lambda x: slope(x)[:, 0].sum())(points),
        )
        residual = first[:, 1] + u[:, 0] * first[:, 0] - 0.01 * second[:, 0]
        return (residual**2).mean() + ((u[:, 0] + jnp.sin(points[:, 0])) ** 2).mean()

    return training_step(loss_of, params, adam(1e-4), (normal(rng, 256, 2),))


@workload
def equaliser(rng):
    params = {
        "basis": normal(rng, 32, 64, dtype="complex64", scale=0.15),
        "mixer": normal(rng, 64, 64, dtype="complex64", scale=0.12),
        "bias": jnp.full(64, -0.1, "float32"),
    }

    def loss_of(p, received, sent):
        def mod_relu(z):
            size = jnp.abs(z)
            return jax.nn.relu(size + p["bias"]) * (z / jnp.where(size == 0, 1, size))

        error = mod_relu(mod_relu(received @ p["basis"]) @ p["mixer"]) @ p["basis"].conj().T - sent
        return (error * error.conj()).real.mean()

    batch = tuple(normal(rng, 128, 32, dtype="complex64") for _ in range(2))
    return training_step(loss_of, params, adam(1e-4), batch)


@workload
def hologram(rng):
    params = {"phase": normal(rng, 256, 256)}
    frequency = np.fft.fftfreq(256)
    transfer = np.exp(-200j * (frequency[:, None] ** 2 + frequency[None, :] ** 2)).astype(
        "complex64"
    )

    def loss_of(p, target):
        field = jnp.fft.ifft2(jnp.fft.fft2(jnp.exp(1j * p["phase"])) * transfer.conj())
        return ((jnp.abs(field) - target) ** 2).mean()

    return training_step(loss_of, params, adam(1e-3), (jnp.abs(normal(rng, 256, 256)),))


@workload
def vqe(rng):
    params = {"angles": normal(rng, 3, 6, 2, dtype="float64")}
    bits = (np.arange(64)[:, None] >> np.arange(6)) & 1
    entangle = (-1.0 + 0j) ** (bits[:, 1:] & bits[:, :-1]).sum(1)

    def loss_of(p, hamiltonian):
        state = jnp.asarray(np.eye(64, dtype="complex128")[0])
        for layer in p["angles"]:
            for qubit, (theta, phi) in enumerate(layer):
                c, s, turn = jnp.cos(theta / 2), jnp.sin(theta / 2), jnp.exp(0.5j * phi)
                gate = jnp.stack([c * turn.conj(), -s * turn.conj(), s * turn, c * turn]).reshape(
                    2, 2
                )
                state = (gate @ state.reshape(2**qubit, 2, -1)).reshape(-1)
            state = state * entangle
        return jnp.vdot(state, hamiltonian @ state).real

    matrix = normal(rng, 64, 64, dtype="complex128")
    return training_step(loss_of, params, adam(1e-3), (matrix + matrix.conj().T,))
