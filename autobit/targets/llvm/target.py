"""A processor and some threads, as a target of the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from autobit.core.threads import get_num_threads
from autobit.ir.passes.fusion import Group
from autobit.ir.statements import Contract, Statement
from autobit.ir.steps import MemoryPlan, Step
from autobit.targets.interface import GradFinder
from autobit.targets.llvm.executable import CpuExecutable
from autobit.targets.llvm.partial_folds import with_folds_in_parts
from autobit.targets.llvm.processor import Processor, current_processor
from autobit.targets.llvm.products.planning import plan_contraction
from autobit.targets.llvm.reuse import unshared_grad
from autobit.targets.llvm.scheduling import schedule


class CpuTarget(NamedTuple):
    """It plans and schedules for any processor. What it loads is compiled for the host."""

    processor: Processor
    threads: int

    def plan(self, statements: Sequence[Statement]) -> list[Statement]:
        planned: list[Statement] = []
        for x in statements:
            planned += plan_contraction(x, self.processor) if type(x.action) is Contract else [x]
        return planned

    def schedule(self, groups: Sequence[Group]) -> list[Step]:
        return schedule(with_folds_in_parts(groups), self.processor, self.threads)

    def load(self, steps: Sequence[Step], memory: MemoryPlan) -> CpuExecutable:
        return CpuExecutable(steps, memory, self.threads)

    def grad_finder(self, tensor_class: type) -> GradFinder:
        return unshared_grad(tensor_class)


def host_target() -> CpuTarget:
    return CpuTarget(current_processor(), get_num_threads())
