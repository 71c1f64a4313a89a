"""More loops whose sizes or op counts keep changing, in the form of loops.py."""

import itertools
import math

from loops import loop
from workloads import initialised, normal

VARYING = {}


def fitted(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


@loop(VARYING, 600)
def names(T, rng):
    """A cell called for each letter of a word, with a loss at each."""
    nn = T.nn
    model = nn.ModuleList([nn.Embedding(30, 24), nn.GRUCell(24, 48), nn.Linear(48, 30)])
    embed, cell, decode = initialised(T, rng, model)
    optimizer = T.optim.Adam(model.parameters(), 1e-4)
    while True:
        letters = T.from_numpy(rng.integers(0, 30, (int(rng.integers(6, 40)), 8)))
        state, loss = T.zeros(8, 48), 0
        for now, following in itertools.pairwise(letters):
            state = cell(embed(now), state)
            loss = loss + nn.functional.cross_entropy(decode(state), following)
        yield fitted(optimizer, loss / len(letters))


@loop(VARYING, 600)
def by_hand(T, rng):
    """A recurrence in plain ops over a sequence of any length, with a loss at its end."""
    gate, cell = (normal(T, rng, 40, 32, scale=0.15).requires_grad_() for _ in range(2))
    readout = normal(T, rng, 32, 1, scale=0.15).requires_grad_()
    optimizer = T.optim.SGD([gate, cell, readout], 1e-3)
    while True:
        state = T.zeros(16, 32)
        for x in normal(T, rng, int(rng.integers(20, 120)), 16, 8):
            both = T.cat([x, state], 1)
            keep = T.sigmoid(both @ gate)
            state = keep * state + (1 - keep) * T.tanh(both @ cell)
        yield fitted(optimizer, (state @ readout - 1).square().mean())


@loop(VARYING, 600)
def audio(T, rng):
    """Convolutions and an LSTM over clips of any length."""
    nn = T.nn
    layers = [nn.Conv1d(1, 16, 9, 4, 4), nn.ReLU(), nn.Conv1d(16, 24, 5, 2, 2), nn.BatchNorm1d(24)]
    model = nn.ModuleList([nn.Sequential(*layers, nn.ReLU()), nn.LSTM(24, 32), nn.Linear(32, 5)])
    front, lstm, decide = initialised(T, rng, model)
    optimizer = T.optim.Adam(model.parameters(), 1e-4)
    while True:
        clips = normal(T, rng, 8, 1, int(rng.integers(200, 700)))
        hidden, _ = lstm(front(clips).permute(2, 0, 1))
        labels = T.from_numpy(rng.integers(0, 5, 8))
        yield fitted(optimizer, nn.functional.cross_entropy(decide(hidden.mean(0)), labels))


@loop(VARYING, 1500)
def point_clouds(T, rng):
    """A network on each point of a set of any size, pooled by its maximum."""
    nn = T.nn
    layers = [nn.Linear(3, 48), nn.LayerNorm(48), nn.GELU(), nn.Linear(48, 64), nn.ReLU()]
    model = initialised(T, rng, nn.ModuleList([nn.Sequential(*layers), nn.Linear(64, 1)]))
    optimizer = T.optim.AdamW(model.parameters(), 1e-4)
    while True:
        points = normal(T, rng, int(rng.integers(3, 9)), int(rng.integers(30, 130)), 3)
        centred = points - points.mean(1, keepdim=True)
        pooled = model[0](centred).max(1).values
        yield fitted(optimizer, (model[1](pooled) - points.std((1, 2))[:, None]).abs().mean())


@loop(VARYING, 800)
def decoder(T, rng):
    """Causal attention written by hand, with positions, on texts of any length."""
    nn, F = T.nn, T.nn.functional
    sizes = (32, 96), (32, 32), (32, 64), (64, 32), (32, 50)
    model = nn.ModuleList(
        [nn.Embedding(50, 32), nn.Embedding(64, 32), *(nn.Linear(*x) for x in sizes)]
    )
    word, place, qkv, out, up, down, decode = initialised(T, rng, model)
    optimizer, past = T.optim.Adam(model.parameters(), 1e-4), T.ones(64, 64).tril()
    while True:
        text = T.from_numpy(rng.integers(0, 50, (8, int(rng.integers(10, 64)))))
        batch, length = text[:, :-1].shape
        x = word(text[:, :-1]) + place(T.arange(length))
        q, k, v = (y.view(batch, length, 4, 8).transpose(1, 2) for y in qkv(x).chunk(3, -1))
        scores = (q @ k.transpose(-2, -1) / math.sqrt(8)).masked_fill(
            past[:length, :length] == 0, -math.inf
        )
        x = x + out((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, 32))
        x = x + down(F.gelu(up(x)))
        loss = F.cross_entropy(decode(x).view(batch * length, 50), text[:, 1:].reshape(-1))
        yield fitted(optimizer, loss)


@loop(VARYING, 1500)
def bursts(T, rng):
    """A complex equaliser on radio bursts of any length."""
    taps, mix = (normal(T, rng, *x, dtype="complex64", scale=0.2) for x in [(12, 7), (12,)])
    optimizer = T.optim.Adam([taps.requires_grad_(), mix.requires_grad_()], 1e-4)
    while True:
        sent = normal(T, rng, int(rng.integers(200, 900)), dtype="complex64")
        received = sent + 0.3j * sent.roll(1)
        hidden = received.unfold(0, 7, 1).conj() @ taps.T
        estimate = (hidden * hidden.abs().neg().exp()) @ mix
        yield fitted(optimizer, (estimate - sent[3:-3]).abs().square().mean())


@loop(VARYING, 600)
def translator(T, rng):
    """An encoder and a decoder, a word at a time. The decoder often reads its own words."""
    nn = T.nn
    halves = [x for _ in range(2) for x in (nn.Embedding(200, 64), nn.GRU(64, 64))]
    model = initialised(T, rng, nn.ModuleList([*halves, nn.Linear(64, 200)]))
    read, encode, write, decode, choose = model
    optimizer = T.optim.SGD(model.parameters(), 1e-4)
    while True:
        source, target = (T.tensor(rng.integers(0, 200, (n, 1))) for n in rng.integers(4, 15, 2))
        state, word, loss, is_told = T.zeros(1, 1, 64), T.tensor([0]), 0, rng.random() < 0.5
        for x in source:
            _, state = encode(read(x).view(1, 1, -1), state)
        for x in target:
            hidden, state = decode(write(word).view(1, 1, -1).relu(), state)
            loss += nn.functional.cross_entropy(logits := choose(hidden[0]), x)
            word = x if is_told else logits.argmax(1)
        yield fitted(optimizer, loss)


@loop(VARYING, 1500)
def documents(T, rng):
    """Bags of words, from lists of sixteen lengths."""
    nn = T.nn
    model = nn.ModuleList([nn.EmbeddingBag(2000, 32), nn.Linear(32, 4)])
    embed, decide = initialised(T, rng, model)
    optimizer = T.optim.SGD(model.parameters(), 0.01)
    while True:
        texts = [T.tensor(rng.integers(0, 2000, n).tolist()) for n in rng.integers(5, 60, 16)]
        starts = T.tensor([0, *map(len, texts[:-1])]).cumsum(0)
        logits, labels = decide(embed(T.cat(texts), starts)), T.tensor(rng.integers(0, 4, 16))
        yield fitted(optimizer, nn.functional.cross_entropy(logits, labels))


@loop(VARYING, 1500)
def trees(T, rng):
    """A recursive network, on a tree of another shape at each step."""
    nn = T.nn
    model = nn.ModuleList([nn.Embedding(100, 32), nn.Linear(64, 32), nn.Linear(32, 1)])
    embed, join, head = initialised(T, rng, model)
    optimizer = T.optim.SGD(model.parameters(), 1e-4)

    def encoded(leaves):
        if leaves == 1:
            return embed(T.tensor([int(rng.integers(100))]))
        left = int(rng.integers(1, leaves))
        return join(T.cat([encoded(left), encoded(leaves - left)], 1)).tanh()

    while True:
        yield fitted(optimizer, (head(encoded(int(rng.integers(8, 30)))) - 1).square().sum())
