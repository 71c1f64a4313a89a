"""Loops whose sizes or lengths vary are compiled once, and no program can tell."""

import copy

import numpy as np
import pytest

import autobit as torch
from autobit.core.modes import current
from autobit.nn import functional as F

from .observing import assert_like_eager, deferred

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("default_policy")]


def normal(rng, *shape):
    return torch.from_numpy(rng.normal(size=shape) / 3)


def weights(rng, *shapes):
    return [normal(rng, *shape).requires_grad_() for shape in shapes]


def graph(rng):
    (first, second), sizes = weights(rng, (3, 6), (6, 6)), iter(rng.integers(0, 60, (9999, 2)))

    def loss():
        nodes, edges = map(int, next(sizes))
        source, sink = torch.from_numpy(rng.integers(0, nodes + 1, (2, edges)))
        h = (x := normal(rng, nodes + 1, 3)) @ first
        h = h + torch.zeros_like(h).index_add_(0, sink, (h[source] @ second).tanh())
        return h[x[:, 0] > 0].square().sum() / len(h)

    return [first, second], loss


def text(rng):
    table, places, mix = parameters = weights(rng, (9, 8), (40, 8), (8, 9))

    def loss():
        words = torch.from_numpy(rng.integers(0, 9, (3, int(rng.integers(2, 40)))))
        batch, length = words[:, 1:].shape
        x = F.embedding(words[:, :-1], table) + places[:length]
        heads = x.view(batch, length, 2, 4).transpose(1, 2)
        x = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True).transpose(1, 2)
        logits = F.dropout(x.reshape(batch * length, 8), 0.1) @ mix
        return F.cross_entropy(logits, words[:, 1:].flatten())

    return parameters, loss


def sound(rng):
    conv, lstm = torch.nn.Conv1d(1, 3, 5, 2, 1).double(), torch.nn.LSTM(3, 4).double()

    def loss():
        clips = normal(rng, 2, 1, int(rng.integers(30, 90)))
        return lstm(conv(clips).permute(2, 0, 1))[0].amax(0).mean()

    return [*conv.parameters(), *lstm.parameters()], loss


def recurrence(rng, inside=lambda state: None, shortest=5):
    (weight,) = parameters = weights(rng, (4, 4))

    def loss():
        state, total = torch.zeros(2, 4).double(), 0
        for x in normal(rng, int(rng.integers(shortest, 30)), 2, 4):
            state = (state @ weight + x).tanh() * 0.9 + 0.1 * state.sin().cos()
            total = total + state.square().mean()
            inside(state)
        return total

    return parameters, loss


def in_place(rng, inside=lambda state: None, shortest=5):
    """Each turn adds to tensors of the turn before, and to running statistics."""
    (weight,) = parameters = weights(rng, (4, 4))
    mean, variance = torch.zeros(4).double(), torch.ones(4).double()

    def loss():
        state, sums, total = torch.ones(3, 4).double(), torch.zeros(3, 4).double(), 0
        for x in normal(rng, int(rng.integers(shortest, 30)), 3, 4):
            state = F.batch_norm(state @ weight + x + sums / 9, mean, variance, training=True)
            state = (state / 4).tanh()
            sums += state
            total += state.sin().square().mean()
            inside(state)
        return total + mean.sum()

    return parameters, loss


def translator(rng):
    """Two loops of their own lengths, of which the second has two forms."""
    parts = [torch.nn.Embedding(9, 4), torch.nn.GRU(4, 4)] * 2
    read, encode, write, decode = model = torch.nn.ModuleList(map(copy.deepcopy, parts)).double()

    def loss():
        source, target = (torch.tensor(rng.integers(0, 4, (n, 1))) for n in rng.integers(4, 15, 2))
        state, word, total = torch.zeros(1, 1, 4).double(), torch.tensor([0]), 0
        for x in source:
            _, state = encode(read(x).view(1, 1, -1), state)
        is_forced = rng.random() < 0.5
        for x in target:
            y, state = decode(write(word).view(1, 1, -1).relu(), state)
            total += F.cross_entropy(y[0], x)
            word = x if is_forced else y[0].argmax(1)
        return total

    return [*model.parameters()], loss


def documents(rng):
    """It joins more sizes than a trace has symbols."""
    (table,) = parameters = weights(rng, (30, 4))

    def loss():
        texts = [torch.tensor(rng.integers(0, 30, n).tolist()) for n in rng.integers(2, 40, 16)]
        starts = torch.tensor([0, *map(len, texts[:-1])]).cumsum(0)
        return F.embedding_bag(torch.cat(texts), table, starts).square().mean()

    return parameters, loss


def episode(rng):
    return recurrence(rng, lambda state: state[0, 0].item())


def experts(rng):
    router, *own = parameters = weights(rng, (5, 3), (5, 5), (5, 5), (5, 5))

    def loss():
        x = normal(rng, 60, 5)
        (share, choice), y = (x @ router).softmax(1).max(1), torch.zeros_like(x)
        for n, weight in enumerate(own):
            chosen = choice == n
            y[chosen] = (x[chosen] @ weight).tanh() * share[chosen, None]
        return (y - x).square().mean()

    return parameters, loss


def chain(rng):
    """Its state starts as a view, and one line indexes three times."""
    table, moves = parameters = weights(rng, (9, 4), (4, 4))

    def loss():
        scores = table[torch.from_numpy(rng.integers(0, 9, (int(rng.integers(8, 40)), 3)))]
        state = scores[0]
        for time in range(1, len(scores)):
            state = (state[:, :, None] + moves + scores[time][:, None]).logsumexp(1)
        return state.logsumexp(1).mean()

    return parameters, loss


def decoder(rng):
    """Its words are columns, whose stride changes."""
    table, weight, readout = parameters = weights(rng, (9, 4), (4, 4), (4, 9))

    def loss():
        words = torch.from_numpy(rng.integers(0, 9, (3, int(rng.integers(6, 25)))))
        state, total = torch.zeros(3, 4).double(), 0
        for time in range(words.shape[1] - 1):
            state = (state @ weight + F.embedding(words[:, time], table)).tanh()
            total = total + F.cross_entropy(state @ readout, words[:, time + 1])
        return total

    return parameters, loss


def pooled(rng):
    (weight,) = parameters = weights(rng, (2, 3))

    def loss():
        x = weight @ normal(rng, 2, 3, 4 * int(rng.integers(4, 14)) + 1)
        return F.adaptive_avg_pool1d(x, 4).square().sum()

    return parameters, loss


def train(build, steps, rng=None):
    parameters, loss = build(rng or np.random.default_rng(0))
    optimizer = torch.optim.SGD(parameters, 1e-3)
    for _ in range(steps):
        optimizer.zero_grad()
        (value := loss()).backward()
        optimizer.step()
        yield value.item()


@pytest.mark.parametrize(
    "build",
    [
        *(graph, text, sound, recurrence, in_place, translator, documents, episode, experts),
        *(chain, decoder, pooled),
    ],
)
def test_it_runs_fused_after_few_compilations(build, compilations):
    with deferred("never"):
        expected = list(train(build, 260))
    with deferred("auto"):
        steps = train(build, 260)
        losses = [next(steps) for _ in range(200)]
        with torch.compiler.explain_loops() as report:
            losses += steps
    np.testing.assert_allclose(losses, expected, 1e-9)
    assert report.share > 0.75, report
    assert len(compilations) <= 16


def test_wide_images_and_tall_ones_share_a_program(compilations):
    def pictures(rng):
        (filters,), orders = weights(rng, (2, 1, 3, 3)), iter([1] * 100 + [-1] * 60)

        def loss():
            plane = rng.integers([8, 20], [20, 32])[:: next(orders)].tolist()
            x = F.max_pool2d(F.conv2d(normal(rng, 2, 1, *plane), filters), 2)
            return x.square().mean()

        return [filters], loss

    with deferred("never"):
        expected = list(train(pictures, 160))
    with deferred("auto"):
        steps = train(pictures, 160)
        losses, before = [next(steps) for _ in range(100)], len(compilations)
        losses += steps
    np.testing.assert_allclose(losses, expected, 1e-9)
    assert len(compilations) == before > 0


@pytest.mark.parametrize("is_column", [False, True])
def test_labels_from_outside_split_no_program_and_fail_at_their_call(is_column):
    (weight,) = weights(rng := np.random.default_rng(0), (4, 5))

    def step(last_label):
        labels = torch.tensor([[0, 1], [4, 2], [last_label, 3]])[:, 0]
        scores = normal(rng, 3, 4) @ weight
        labels = labels if is_column else torch.tensor(labels.tolist())
        loss = F.cross_entropy(scores, labels) + scores.gather(1, labels[:, None]).sum()
        reached.append(last_label)
        loss.backward()

    reached = []
    with deferred("auto"):
        for _ in range(40):
            step(2)
        with torch.compiler.explain_loops() as report:
            for _ in range(20):
                step(1)
        for label in 5, -1:
            with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
                step(label)
    assert report.share > 0.9 and "checks its values" not in str(report)
    assert reached == [2] * 40 + [1] * 20


def test_an_op_that_needs_the_sizes_is_still_right():
    def program(see):
        (weight,) = weights(rng := np.random.default_rng(0), (3,))
        for size in [*range(2, 14), *[5, 6] * 4]:
            sum(row.sin().sum() for row in (normal(rng, size, 3) * weight).unbind()).backward()
            see(weight.grad)

    assert_like_eager(program)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_bad_index_raises_at_its_line(is_held):
    def program(see):
        (table,), labels = weights(np.random.default_rng(0), (5, 3)), np.zeros(4, np.int64)
        for step in range(12):
            labels[:] = [0, 1, {6: 5, 8: 3, 10: -100}.get(step, 2), 1]
            index = torch.from_numpy(labels if is_held else labels.copy())
            for line in (lambda x: x[index], lambda x: F.cross_entropy(x[:4], index)):  # noqa: B023
                try:
                    result = line(table * 2)
                except IndexError as error:
                    see(step, error)
                    continue
                labels[0] = 1  # which the pending call must not see
                result.sum().backward()
                see(result, table.grad)

    assert_like_eager(program)


def twice(loss, states, weight):
    loss.backward()
    loss.backward()


def retained(loss, states, weight):
    loss.backward(retain_graph=True)
    (loss * 2 + states[2].sum()).backward()


def a_part_and_then_all(loss, states, weight):
    states[1].sum().backward()
    loss.backward()


def overwritten_weight(loss, states, weight):
    with torch.no_grad():
        weight.mul_(0.9)
    loss.backward()


def overwritten_state(loss, states, weight):
    states[2].detach().mul_(2)
    loss.backward()


def hooked(loss, states, weight):
    states[2].register_hook(lambda grad: grad * 2)
    states[1].retain_grad()
    loss.backward()


def hooked_by_a_hook(loss, states, weight):
    loss.register_hook(lambda grad: states[1].register_hook(lambda grad: grad * 3) and None)
    loss.backward()


def hooked_leaf(loss, states, weight):
    with weight.register_hook(lambda grad: grad.clamp(-0.1, 0.1)):
        loss.backward()


def second_order(loss, states, weight):
    torch.autograd.grad(loss, weight, create_graph=True)[0].square().sum().backward()


def of_a_state(loss, states, weight):
    weight.grad = torch.autograd.grad(loss, states[2])[0].repeat(2, 1)


def of_the_weight(loss, states, weight):
    weight.grad = torch.autograd.grad(loss, weight)[0]
    states[1].sum().backward()


def of_another_leaf(loss, states, weight):
    scale = torch.ones((), requires_grad=True)
    torch.autograd.grad(loss * scale, scale)
    loss.backward(inputs=[weight])


def with_a_penalty(loss, states, weight):
    (weight.square().sum() + loss + torch.stack(states).mean() + weight.sum()).backward()


ENDINGS = [
    *(twice, retained, a_part_and_then_all, overwritten_weight, overwritten_state, hooked),
    *(
        hooked_by_a_hook,
        hooked_leaf,
        second_order,
        of_a_state,
        of_the_weight,
        of_another_leaf,
        with_a_penalty,
    ),
]


@pytest.mark.parametrize("build", [recurrence, in_place])
def test_nothing_tells_that_a_loop_was_summed_up(build):
    def program(see):
        states = []
        (weight,), loss = build(np.random.default_rng(0), states.append, 15)
        for n, ending in enumerate(ENDINGS):
            for _ in range(3 if n else 60):
                loss().backward()
            weight.grad = None
            states.clear()
            start, value, before = current.pulse.ops_fused, loss(), current.pulse.ops_fused
            try:
                ending(value, states, weight)
            except RuntimeError as error:
                see(error)
            see(ending.__name__, weight.grad, states[1], value)
            fused[ending] = before - start, current.pulse.ops_fused - before

    fused = {}
    assert_like_eager(program, "auto")
    assert all(forward for forward, _ in fused.values()), str([*fused.values()])
    assert all(
        fused[ending][1] for ending in (twice, retained, hooked_leaf, of_the_weight, with_a_penalty)
    )


@pytest.mark.parametrize("is_saved_first", [False, True])
def test_a_turn_may_write_to_what_it_saves(is_saved_first):
    def program(see):
        (weight,) = weights(rng := np.random.default_rng(0), (4,))
        for step in range(90):
            state, total = weight * 1, 0
            for x in normal(rng, int(rng.integers(5, 30)), 4):
                if is_saved_first and step > 80:
                    total += state.sin().sum()
                state.mul_(0.5).add_(x * weight)
                total += (state * 2).sin().sum()
            try:
                (total + state.square().sum()).backward()
            except RuntimeError as error:
                see(step, type(error))
            see(weight.grad, state)

    assert_like_eager(program, "auto")


def test_a_sequence_that_grows_without_a_tape_is_fused():
    def generated():
        table, readout = (x.detach() for x in weights(rng, (9, 4), (4, 9)))
        for _ in range(60):
            words = torch.tensor(rng.integers(0, 9, 2).tolist())
            for _ in range(rng.integers(10, 30)):
                x = F.embedding(words, table).tanh().cumsum(0).sin()
                weighted = (x @ x.T).softmax(1) @ x
                words = torch.cat([words, (weighted[-1:] @ readout).argmax(1)])
            yield words.tolist()

    with deferred("never"):
        rng = np.random.default_rng(0)
        expected = list(generated())
    with deferred("auto"):
        rng, steps = np.random.default_rng(0), generated()
        found = [next(steps) for _ in range(50)]
        with torch.compiler.explain_loops() as report:
            found += steps
    assert found == expected
    assert report.share > 0.75, report


def test_a_distribution_rejects_a_value_at_its_line_whatever_its_constraint_now_is():
    class Capped(torch.distributions.constraints.Constraint):
        def check(self, value):
            return value < caps[0]

    class Bounded(torch.distributions.Normal):
        support = torch.distributions.constraints.interval(-5.0, 5.0)

    def program(see):
        (weight,) = weights(np.random.default_rng(0), (3,))
        for step in range(12):
            caps[0] = Bounded.support.upper_bound = 5.0 if step != 8 else 0.5
            own, action = Bounded(weight * 2, 1.0), torch.tensor([0, 1, 2, 3, -1][step % 5])
            capped = Bounded(weight * 3, 1.0)
            capped.support, ones = Capped(), weight * 0 + 1
            moves = torch.distributions.Categorical(logits=weight * 4)
            for distribution, value in (own, ones), (capped, ones), (moves, action):
                try:
                    see(distribution.log_prob(value))
                except ValueError as error:
                    see(error)
                    errors.add((step, type(distribution).__name__))

    caps, errors = [0], set()
    assert_like_eager(program)
    assert errors == {(8, "Bounded"), *((n, "Categorical") for n in (3, 4, 8, 9))}


def test_compile_takes_sizes_as_arguments(compilations):
    (weight,) = weights(rng := np.random.default_rng(0), (3, 3))

    def step(x):
        weight.grad = None
        loss = (x @ weight).tanh().square().mean()
        loss.backward()
        return loss.detach()

    compiled = torch.compile(step, dynamic=True, fullgraph=True)
    for size in range(5, 80):
        x, before = normal(rng, size, 3), current.pulse.ops_fused
        wanted = np.mean(np.tanh(x.tolist() @ np.array(weight.tolist())) ** 2)
        np.testing.assert_allclose(compiled(x).item(), wanted)
    assert current.pulse.ops_fused > before
    assert len(compilations) == 1


@pytest.mark.parametrize(("view", "slope"), [(torch.conj, 1 - 1j), (torch._neg_view, -1 - 1j)])
def test_a_write_through_a_bit_view_in_each_turn(view, slope):
    start, term = (torch.ones(3, dtype=torch.cdouble, requires_grad=True) for _ in range(2))
    before = current.pulse.ops_fused
    for step in range(200):
        state, turns = start * 2, 3 + 7 * step % 11
        for _ in range(turns):
            state = state * 1
            view(state).add_(term)
        grads = torch.autograd.grad((state.real + state.imag).sum(), [start, term])
        assert [x[0].item() for x in grads] == [2 + 2j, turns * slope]
    assert current.pulse.ops_fused > before
