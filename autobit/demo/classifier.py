"""Train a complex-valued network to read handwritten digits from their Fourier spectra."""

import copy
import statistics
import time
from collections.abc import Callable

from tqdm import trange

import autobit as torch
from autobit import Tensor, nn
from autobit.demo.digits import load_digits
from autobit.nn import functional as F

EPOCHS = 40
BATCH = 64
HELD_OUT = 453  # a quarter of the digits, which leaves whole batches to train on

Step = Callable[[Tensor, Tensor], Tensor]


class Classifier(nn.Module):
    """64 frequencies, 64 complex hidden units, 10 classes."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(64, 64, dtype=torch.complex64) / 8)
        self.readout = nn.Linear(64, 10, dtype=torch.complex64)

    def forward(self, spectra: Tensor) -> Tensor:
        # `mH` is a conj view, and the imaginary part of a conj view is a neg view. Neither copies.
        responses = spectra @ self.filters.mH
        hidden = torch.complex(responses.real.relu(), responses.conj().imag.relu())
        return self.readout(hidden).abs()


def training_step(model: nn.Module) -> Step:
    """Plain PyTorch code. Once it has repeated enough, its ops run as fused native code."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1)

    def step(spectra: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(spectra), labels, label_smoothing=0.1)
        loss.backward()
        optimizer.step()
        return loss

    return step


def check_gradients(model: nn.Module, spectra: Tensor, labels: Tensor) -> None:
    """Raise unless backward agrees with finite differences, which need double precision."""
    precise = copy.deepcopy(model).to(torch.complex128)

    def loss(*_: Tensor) -> Tensor:
        return F.cross_entropy(precise(spectra.cdouble()), labels)

    torch.autograd.gradcheck(loss, tuple(precise.parameters()), fast_mode=True)


def seconds_per_step(step: Step, spectra: Tensor, labels: Tensor) -> float:
    """The median, which leaves out the first steps and their compiling."""
    times = []
    for _ in range(400):
        start = time.perf_counter()
        step(spectra, labels).item()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    torch.manual_seed(0)
    images, labels = load_digits()
    spectra = torch.fft.fft2(images, norm="ortho").flatten(1)
    test, train = torch.randperm(len(images)).split([HELD_OUT, len(images) - HELD_OUT])

    model = Classifier()
    check_gradients(model, spectra[:8], labels[:8])
    print("gradcheck passed")

    step = training_step(model)
    for _ in (progress := trange(EPOCHS, desc="training", unit="epoch")):
        for batch in train[torch.randperm(len(train))].split(BATCH):
            loss = step(spectra[batch], labels[batch])
        progress.set_postfix(loss=f"{loss.item():.3f}")

    spare = training_step(Classifier()), spectra[:BATCH], labels[:BATCH]
    fused = seconds_per_step(*spare)
    with torch.compiler.set_stance("force_eager"):
        eager = seconds_per_step(*spare)
    print(
        f"a step takes {eager * 1e6:.0f} us op by op and {fused * 1e6:.0f} us fused: "
        f"a speed-up of {eager / fused:.1f}x"
    )

    with torch.no_grad():
        accuracy = (model(spectra[test]).argmax(dim=1) == labels[test]).float().mean()
    print(f"held-out accuracy: {accuracy.item():.1%}")


if __name__ == "__main__":
    main()
