from concurrent.futures import ThreadPoolExecutor

import pytest

import autobit


def records():
    return (autobit.ones(1, requires_grad=True) * 2).requires_grad


def test_modes_nest_and_are_restored_after_an_error():
    with pytest.raises(KeyError), autobit.no_grad():
        assert not records()
        with autobit.enable_grad():
            assert records()
        assert not records()
        raise KeyError
    assert records()


def test_enable_grad_does_not_undo_inference_mode():
    with autobit.inference_mode():
        made = autobit.ones(2)
        assert autobit.is_inference_mode_enabled() and not autobit.is_grad_enabled()
        with autobit.enable_grad():
            assert not records()
        with autobit.inference_mode(False):
            assert records()
    assert made[0].is_inference() and not made.clone().is_inference()


@pytest.mark.parametrize(
    "decorator",
    [
        lambda f: autobit.no_grad(f),
        lambda f: autobit.no_grad()(f),
        lambda f: autobit.inference_mode(f),
        lambda f: autobit.inference_mode()(f),
        lambda f: autobit.set_grad_enabled(False)(f),
    ],
)
def test_decorators(decorator):
    def steps():
        sent = yield records()
        yield sent, records()

    decorated, generator = decorator(records), decorator(steps)()
    assert records() and not decorated() and decorated.__name__ == "records"
    assert next(generator) is False
    assert records()
    assert generator.send("message") == ("message", False)
    generator.close()
    assert records()


def test_set_grad_enabled_as_a_call_and_as_a_block():
    with autobit.set_grad_enabled(False):
        assert not records()
    assert records()
    with autobit.enable_grad():
        autobit.set_grad_enabled(False)
        assert not records()
    assert records()
    with pytest.raises(TypeError, match="True or False"):
        autobit.set_grad_enabled("no")


@pytest.mark.parametrize("mode", [autobit.no_grad, autobit.inference_mode])
def test_modes_belong_to_their_thread(mode):
    with ThreadPoolExecutor(1) as other:
        with mode():
            assert other.submit(records).result()
            assert not other.submit(lambda: autobit.ones(1).is_inference()).result()
        entered = mode()
        other.submit(entered.__enter__).result()
        assert records() and not other.submit(records).result()
        other.submit(entered.__exit__).result()
