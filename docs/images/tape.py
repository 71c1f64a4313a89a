"""Draw the README's picture: `python docs/images/tape.py`."""

from pathlib import Path

import autobit as torch
from autobit import viz

z = torch.tensor([1 + 2j, 3 - 4j], requires_grad=True)
with viz.Recording() as recording:
    w = z.conj()
    loss = ((w * z).real + w.imag.cumsum(0)).sum()
    loss.backward()
viz.tape(loss, {"z": z, "loss": loss}, recording=recording).save(Path(__file__).with_suffix(".svg"))
