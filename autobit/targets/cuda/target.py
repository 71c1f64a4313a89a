"""The GPU, as a target of the compiler."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.core.gpu import State
from autobit.ir.passes.fusion import Group
from autobit.ir.statements import Statement
from autobit.ir.steps import MemoryPlan, Step
from autobit.targets.cuda.executable import CudaExecutable
from autobit.targets.cuda.scatters import in_order
from autobit.targets.cuda.scheduling import schedule


class CudaTarget:
    def plan(self, statements: Sequence[Statement]) -> list[Statement]:
        """Any contraction is a kernel as it stands."""
        return [x for statement in statements for x in in_order(statement)]

    def schedule(self, groups: Sequence[Group]) -> list[Step]:
        return schedule(groups, is_deterministic=State.is_deterministic)

    def load(self, steps: Sequence[Step], memory: MemoryPlan) -> CudaExecutable:
        return CudaExecutable(steps, memory)

    def grad_finder(self, tensor_class: type) -> None:
        return None
