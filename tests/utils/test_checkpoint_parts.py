import functools

import pytest

import autobit
from autobit.utils import checkpoint as parts


def test_the_function_form_and_a_policy_give_the_gradient():
    x = autobit.tensor([1.0, 2.0], requires_grad=True)
    parts.CheckpointFunction.apply(autobit.square, True, x).sum().backward()
    contexts = functools.partial(parts.create_selective_checkpoint_contexts, [])
    with pytest.warns(UserWarning, match="every op"), parts.set_checkpoint_early_stop(False):
        parts.checkpoint(autobit.square, x, context_fn=contexts).sum().backward()
    assert x.grad.tolist() == [4, 8]


def test_detached_arguments_are_new_leaves():
    x = autobit.ones(2, requires_grad=True) * 2
    leaf, number = parts.detach_variable((x, 3))
    assert leaf.is_leaf and leaf.requires_grad and leaf.tolist() == [2, 2] and number == 3
    with pytest.raises(RuntimeError, match="pass a tuple"):
        parts.detach_variable([x])
    with pytest.warns(UserWarning, match="no input requires grad"):
        parts.check_backward_validity([x.detach(), 3])
