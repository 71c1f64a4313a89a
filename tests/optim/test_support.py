import autobit
from autobit import optim
from autobit.optim import optimizer as base


def test_grouping_keeps_lists_parallel():
    xs = [autobit.ones(1), autobit.ones(2).double(), autobit.ones(3)]
    groups = optim.Optimizer._group_tensors_by_device_and_dtype([xs, ["a", None, "c"], []], True)
    (tensors, others, empty), positions = groups[xs[0].device, autobit.float32]
    assert [*map(len, tensors)] == [1, 3] and (others, empty, positions) == (["a", "c"], [], [0, 2])


def test_a_step_is_recorded_only_if_differentiable():
    class Asking(optim.Optimizer):
        @base._use_grad_for_differentiable
        def step(self):
            return autobit.is_grad_enabled()

    for flag in False, True:
        assert Asking([autobit.ones(1)], {"differentiable": flag}).step() is flag
        assert autobit.is_grad_enabled()
