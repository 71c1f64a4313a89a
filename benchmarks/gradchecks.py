"""`gradcheck` and `gradgradcheck` beside PyTorch's, on the same functions and with defaults."""

from functools import partial

import numpy as np
from engines import Engine, print_table, race


def _leaf(T, *shape, dtype="float64"):
    real, imag = np.random.default_rng(sum(shape)).standard_normal((2, *shape))
    values = real + 1j * imag if "complex" in dtype else real
    return T.from_numpy(values.astype(dtype)).requires_grad_()


def _custom_square(T):
    class Square(T.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(ctx, grad):
            return grad * 2 * ctx.saved_tensors[0].conj()

    return Square.apply, [_leaf(T, 4, 4, dtype="complex128")]


def _network(T, *sizes):
    """The weights are arguments, since PyTorch does not find a module's parameters."""
    x, shapes = _leaf(T, 8, sizes[0]).detach(), list(zip(sizes[1:], sizes))

    def forward(*weights):
        hidden = x
        for weight, bias in zip(weights[::2], weights[1::2]):
            hidden = (T.nn.functional.linear(hidden, weight, bias) / weight.shape[1] ** 0.5).tanh()
        return hidden

    return forward, [leaf for shape in shapes for leaf in (_leaf(T, *shape), _leaf(T, shape[0]))]


FUNCTIONS = {
    "`sin`, 3 elements": lambda T: (T.sin, [_leaf(T, 3)]),
    "complex `Function`, 4x4": _custom_square,
    "`matmul`, 8x8": lambda T: (T.matmul, [_leaf(T, 8, 8), _leaf(T, 8, 8)]),
    "complex `fft`, 32": lambda T: (T.fft.fft, [_leaf(T, 32, dtype="complex128")]),
    "`log_softmax`, 10x20": lambda T: (lambda x: x.log_softmax(1), [_leaf(T, 10, 20)]),
    "`conv2d`, 2x6x6": lambda T: (T.conv2d, [_leaf(T, 1, 2, 6, 6), _leaf(T, 3, 2, 3, 3)]),
    "MLP, 244 parameters": lambda T: _network(T, 10, 16, 4),
    "MLP, 102,640 parameters": lambda T: _network(T, 300, 330, 10),
}
MODES = {
    "full": ("gradcheck", False),
    "fast": ("gradcheck", True),
    "second order": ("gradgradcheck", False),
}


def checker(T, name, mode):
    check, fast_mode = MODES[mode]
    return partial(getattr(T.autograd, check), *FUNCTIONS[name](T), fast_mode=fast_mode)


def gradchecks():
    rows = []
    with Engine("autobit") as ours, Engine("torch") as theirs:
        for name in FUNCTIONS:
            for mode in ["fast"] if name == list(FUNCTIONS)[-1] else MODES:
                entries = {
                    "ours": (ours, checker, name, mode),
                    "theirs": (theirs, checker, name, mode),
                }
                mine, peer = race(entries)[0].values()
                times = f"{mine * 1e3:.2f}", f"{peer * 1e3:.2f}"
                rows.append([name, mode, *times, f"{mine / peer:.2f}"])
    print_table("Gradient checks", ["Function", "Mode", "ms", "PyTorch ms", "Ratio"], rows)


if __name__ == "__main__":
    gradchecks()
