"""The UCI handwritten digits, by E. Alpaydin and C. Kaynak. `DATA.md` has the full credit."""

from importlib import resources

import numpy as np

import autobit as torch


def load_digits() -> tuple[torch.Tensor, torch.Tensor]:
    """1,797 images of 8 by 8 pixels between 0 and 1, and their labels."""
    with resources.as_file(resources.files("autobit.demo") / "digits.csv.gz") as path:
        table = torch.from_numpy(np.loadtxt(path, dtype=np.int64, delimiter=","))
    return table[:, :-1].reshape(-1, 8, 8) / 16, table[:, -1]
