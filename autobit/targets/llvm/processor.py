"""What the code generator knows about a processor. It need not be the host's."""

from __future__ import annotations

import functools
import os
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm


class Costs(NamedTuple):
    """In cycles, where no other unit is named. The defaults were measured on a Xeon."""

    # For four bytes of a copy that keeps its order, of one by tiles, and of any other.
    copy: float = 0.25
    transpose: float = 0.4
    gather: float = 1.3
    vector_store: float = 3
    horizontal_sum: float = 12
    kernel_start: float = 60
    cache_miss: float = 20
    multiply_add_latency: float = 5  # one more than the least, since a full pipeline has no slack
    multiply_adds_per_cycle: float = 2
    loads_per_cycle: float = 2
    # The least work, as bytes moved, that repays another thread in a compiled program.
    bytes_per_thread: int = 60_000


class _VectorUnit(NamedTuple):
    vector_bytes: int
    vector_registers: int
    has_masks: bool


_PLAINEST, _NEON = _VectorUnit(16, 16, False), _VectorUnit(16, 32, False)
# Those of x86, by LLVM's name for the feature, the best first.
_VECTOR_UNITS = {
    "+avx512f": _VectorUnit(64, 32, True),
    "+avx": _VectorUnit(32, 16, False),
    "+sse2": _PLAINEST,
}
_FMA_FEATURES = {"+fma", "+fma4"}
# Not measured: the pipelines of Apple's and of Arm's large cores. A tile that fills these four
# fills the two of a smaller core too.
_NEON_COSTS = Costs(vector_store=1, horizontal_sum=8, multiply_adds_per_cycle=4, loads_per_cycle=3)


def architecture_of(triple: str) -> str:
    name = triple.partition("-")[0]
    return "aarch64" if name.startswith("arm64") else name


class Processor(NamedTuple):
    """The first three fields are as LLVM spells them."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    vector_registers: int
    has_masks: bool  # some lanes of a vector are loaded and stored as quickly as all
    has_fma: bool
    spare_registers: int = 0  # that a tile leaves to LLVM, which loads its operands early on ARM
    # What a kernel may count on, not what was detected: blocks decide how a sum is rounded.
    l1_bytes: int = 1 << 15
    l2_bytes: int = 1 << 18
    costs: Costs = Costs()

    @classmethod
    def of(cls, triple: str, cpu: str, features: str) -> Processor:
        """With the best vector unit that it has."""
        # Every ARM64 has NEON, though LLVM does not always list it.
        if architecture_of(triple) == "aarch64":
            return cls(
                triple, cpu, features, *_NEON, has_fma=True, spare_registers=3, costs=_NEON_COSTS
            )
        named = set(features.split(","))
        unit = next((x for name, x in _VECTOR_UNITS.items() if name in named), _PLAINEST)
        return cls(triple, cpu, features, *unit, has_fma=not named.isdisjoint(_FMA_FEATURES))

    def lanes(self, dtype: np.dtype[Any]) -> int:
        return self.vector_bytes // dtype.itemsize


HOST = Processor.of(
    llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
)


def current_processor() -> Processor:
    """The host, with vectors of `AUTOBIT_VECTOR_BYTES` (16, 32 or 64) if that is set."""
    return _host_with(os.environ.get("AUTOBIT_VECTOR_BYTES"))


@functools.cache
def _host_with(vector_bytes: str | None) -> Processor:
    if vector_bytes in (None, str(HOST.vector_bytes)):
        return HOST
    # LLVM splits the vectors that the host lacks, so code for any unit runs.
    for unit in _VECTOR_UNITS.values():
        if str(unit.vector_bytes) == vector_bytes:
            return HOST._replace(**unit._asdict())
    raise ValueError(f"AUTOBIT_VECTOR_BYTES is {vector_bytes!r}; set it to 16, 32 or 64")
