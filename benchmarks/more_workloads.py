"""Jobs from other families than those of workloads.py, in sizes that fit no vector width.

`more` multiplies a job's batch, and `wider` its width.
"""

from workloads import initialised, normal, training_step

MORE_WORKLOADS = {}


def workload(build):
    MORE_WORKLOADS[build.__name__] = build
    return build


@workload
def tagger(T, rng, more=1, wider=1):
    """An embedding and a two-way LSTM label 19 tokens; batch 13, clipped gradients, RMSprop."""
    nn, F = T.nn, T.nn.functional
    layers = [
        nn.Embedding(211, 27, padding_idx=0),
        nn.LSTM(27, 43 * wider, batch_first=True, bidirectional=True),
        nn.Linear(86 * wider, 11),
    ]
    embed, lstm, label = model = initialised(T, rng, nn.ModuleList(layers))
    optimizer = T.optim.RMSprop(model.parameters(), lr=1e-4)

    def step(tokens, tags):
        optimizer.zero_grad()
        scores = label(lstm(embed(tokens))[0])
        loss = F.cross_entropy(scores.transpose(1, 2), tags, ignore_index=0, label_smoothing=0.1)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        optimizer.step()
        return loss.detach()

    return step, tuple(T.from_numpy(rng.integers(0, n, (13 * more, 19))) for n in (211, 11))


@workload
def forecaster(T, rng, more=1, wider=1):
    """Two GRU layers read 25 steps of 7 series; batch 21, Huber loss, AdamW."""
    nn = T.nn
    layers = [nn.GRU(7, 37 * wider, num_layers=2), nn.Linear(37 * wider, 7)]
    gru, readout = model = initialised(T, rng, nn.ModuleList(layers))

    def loss_of(past, future):
        return nn.functional.huber_loss(readout(gru(past)[0][-1]), future)

    batch = normal(T, rng, 25, 21 * more, 7), normal(T, rng, 21 * more, 7)
    return training_step(loss_of, T.optim.AdamW(model.parameters(), lr=1e-4)), batch


@workload
def denoiser(T, rng, more=1, wider=1):
    """Strided, dilated and transposed 1-D convolutions with group norm; batch 11, L1 loss, Adam."""
    nn, few, many = T.nn, 14 * wider, 27 * wider
    model = nn.Sequential(
        nn.Conv1d(3, few, 7, stride=2, padding=3), nn.GroupNorm(2, few), nn.SiLU(),
        nn.Conv1d(few, many, 5, stride=2, padding=2), nn.LeakyReLU(0.1),
        nn.Conv1d(many, many, 3, padding=4, dilation=4), nn.GroupNorm(3, many), nn.SiLU(),
        nn.ConvTranspose1d(many, few, 4, stride=2, padding=1), nn.ELU(),
        nn.ConvTranspose1d(few, 3, 4, stride=2, padding=1),
    )  # fmt: skip
    initialised(T, rng, model)
    batch = tuple(normal(T, rng, 11 * more, 3, 300) for _ in range(2))
    optimizer = T.optim.Adam(model.parameters(), lr=1e-4)
    return training_step(lambda x, y: nn.functional.l1_loss(model(x), y), optimizer), batch


@workload
def neural_operator(T, rng, more=1, wider=1):
    """Three spectral layers on 90 points: rfft, a complex einsum on 13 modes, irfft; batch 10."""
    nn, F = T.nn, T.nn.functional
    width, modes, points = 22 * wider, 13, 90
    layers = [nn.Linear(2, width), *(nn.Conv1d(width, width, 1) for _ in range(3))]
    model = initialised(T, rng, nn.ModuleList([*layers, nn.Linear(width, 1)]))
    lift, *bypasses, project = model
    mixers = [
        normal(T, rng, width, width, modes, dtype="complex64", scale=1 / width).requires_grad_()
        for _ in bypasses
    ]

    def loss_of(given, wanted):
        x = lift(given).permute(0, 2, 1)
        for mixer, bypass in zip(mixers, bypasses):
            spectrum = T.fft.rfft(x)
            mixed = T.zeros_like(spectrum)
            mixed[..., :modes] = T.einsum("bim,iom->bom", spectrum[..., :modes], mixer)
            x = F.gelu(T.fft.irfft(mixed, n=points) + bypass(x))
        error = project(x.permute(0, 2, 1))[..., 0] - wanted
        return (error.norm(dim=1) / wanted.norm(dim=1)).mean()

    batch = normal(T, rng, 10 * more, points, 2), normal(T, rng, 10 * more, points)
    return training_step(loss_of, T.optim.Adam([*model.parameters(), *mixers], lr=1e-4)), batch


@workload
def resnet(T, rng, more=1, wider=1):
    """Two residual blocks with batch norm on 22x22 images; batch 14, Nesterov's SGD with decay."""
    nn, few, many = T.nn, 12 * wider, 26 * wider

    def convolution(inputs, outputs, size, stride=1):
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs))

    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.first = convolution(inputs, outputs, 3, stride)
            self.second = convolution(outputs, outputs, 3)
            self.skip = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return (self.second(self.first(x).relu()) + self.skip(x)).relu()

    model = nn.Sequential(
        convolution(3, few, 3), nn.ReLU(inplace=True), Block(few, few, 1), Block(few, many, 2),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(many, 7),
    )  # fmt: skip
    initialised(T, rng, model)
    batch = normal(T, rng, 14 * more, 3, 22, 22), T.from_numpy(rng.integers(0, 7, 14 * more))
    optimizer = T.optim.SGD(model.parameters(), 1e-3, 0.9, weight_decay=1e-4, nesterov=True)
    return training_step(lambda x, y: nn.functional.cross_entropy(model(x), y), optimizer), batch


@workload
def segmenter(T, rng, more=1, wider=1):
    """A U-net of depthwise, pooling, upsampling and transposed layers on 28x20 images; batch 6."""
    nn, F, few, many = T.nn, T.nn.functional, 10 * wider, 21 * wider
    parts = [
        nn.Sequential(nn.Conv2d(2, few, 3, padding=1, padding_mode="reflect"), nn.ReLU()),
        nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(few, many, 1), nn.Hardswish(),
            nn.Conv2d(many, many, 3, padding=1, groups=many), nn.InstanceNorm2d(many), nn.ReLU(),
            nn.AvgPool2d(2), nn.Conv2d(many, many, 3, padding=1), nn.PReLU(many),
            nn.Upsample(scale_factor=2, mode="bilinear"), nn.ConvTranspose2d(many, few, 2, 2),
        ),
        nn.Conv2d(2 * few, 1, 3, padding=1),
    ]  # fmt: skip
    stem, bottom, head = model = initialised(T, rng, nn.ModuleList(parts))

    def loss_of(images, masks):
        fine = stem(images)
        return F.binary_cross_entropy_with_logits(head(T.cat([fine, bottom(fine)], 1)), masks)

    batch = normal(T, rng, 6 * more, 2, 28, 20), (normal(T, rng, 6 * more, 1, 28, 20) > 0).float()
    return training_step(loss_of, T.optim.Adam(model.parameters(), lr=1e-4)), batch


@workload
def recommender(T, rng, more=1, wider=1):
    """Embeddings of users and items under a batch-normed network; batch 150, log loss, Adagrad."""
    nn, width = T.nn, 23 * wider
    tower = nn.Sequential(
        nn.Linear(3 * width, 75 * wider), nn.BatchNorm1d(75 * wider), nn.Mish(),
        nn.Linear(75 * wider, 35), nn.Softplus(), nn.Linear(35, 1), nn.Sigmoid(),
    )  # fmt: skip
    parts = [nn.Embedding(301, width), nn.Embedding(457, width), tower]
    users, items, _ = model = initialised(T, rng, nn.ModuleList(parts))

    def loss_of(user, item, liked):
        u, v = users(user), items(item)
        return nn.functional.binary_cross_entropy(tower(T.cat([u, v, u * v], 1))[:, 0], liked)

    pairs = [T.from_numpy(rng.integers(0, n, 150 * more)) for n in (301, 457)]
    batch = *pairs, (normal(T, rng, 150 * more) > 0).float()
    return training_step(loss_of, T.optim.Adagrad(model.parameters(), lr=1e-3, eps=1e-4)), batch


@workload
def encoder(T, rng, more=1, wider=1):
    """PyTorch's own encoder layers on 23 padded tokens, with a contrastive loss; batch 2x5."""
    nn, F, width = T.nn, T.nn.functional, 42 * wider
    layers = [
        nn.TransformerEncoderLayer(width, 3, 100 * wider, dropout=0.0, batch_first=True)
        for _ in range(2)
    ]
    model = initialised(T, rng, nn.ModuleList(layers))

    def loss_of(x, padding):
        for layer in model:
            x = x + layer(x, src_key_padding_mask=padding)
        first, second = F.normalize(x.masked_fill(padding[..., None], 0).sum(1), dim=1).chunk(2)
        scores = first @ second.T / 0.2
        return (scores.logsumexp(1) - scores.diagonal()).mean()

    lengths = T.from_numpy(rng.integers(9, 24, (10 * more, 1)))
    batch = normal(T, rng, 10 * more, 23, width), T.arange(23) >= lengths
    return training_step(loss_of, T.optim.SGD(model.parameters(), 1e-3, momentum=0.9)), batch
