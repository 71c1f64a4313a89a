"""The parts of SciPy that autobit uses. Each is slow to import, so it loads on first need."""

from __future__ import annotations

from typing import Any

from autobit.core.loading import on_first_need
from autobit.core.threads import limit_new_blas


@on_first_need
def scipy_fft() -> Any:
    from scipy import fft

    limit_new_blas()
    return fft


@on_first_need
def scipy_linalg() -> Any:
    from scipy import linalg

    limit_new_blas()
    return linalg


@on_first_need
def scipy_special() -> Any:
    from scipy import special

    limit_new_blas()
    return special
