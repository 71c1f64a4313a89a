"""Middling products run on one thread, and the user's setting of BLAS survives them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import autobit
from autobit.core import threads
from autobit.targets.numpy import blas


def counts():
    return [x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"]


@pytest.mark.parametrize("limit", [1, 2])
def test_the_thread_count_is_put_back(limit, monkeypatch):
    monkeypatch.setattr(threads, "_count", 2)
    x = autobit.ones(100, 100)
    with threadpoolctl.threadpool_limits(limit, user_api="blas"):
        before = counts()
        with ThreadPoolExecutor(3) as callers:
            assert set(callers.map(lambda _: (x @ x)[3, 5].item(), range(300))) == {100}
        with pytest.raises(ValueError, match="mismatch"):
            blas.product(np.ones((100, 100)), np.ones((99, 100)))
        assert counts() == before


@pytest.fixture
def two_threads():
    before = autobit.get_num_threads()
    autobit.set_num_threads(2)
    yield
    autobit.set_num_threads(before)


def during_a_product(monkeypatch, function):
    with monkeypatch.context() as patch:
        patch.setattr(np, "matmul", lambda *operands: function())
        return blas.product(np.ones((100, 100)), np.ones((100, 100)))


def test_a_middling_product_runs_on_one_thread(two_threads, monkeypatch):
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.main_thread()])
    assert min(during_a_product(monkeypatch, counts)) == 1
    assert set(counts()) == {2}


@pytest.mark.parametrize("product_is_in_main", [True, False])
def test_a_limit_that_begins_during_a_product(two_threads, monkeypatch, product_is_in_main):
    meeting = threading.Barrier(2, timeout=120)

    def multiply():
        during_a_product(monkeypatch, lambda: (meeting.wait(), meeting.wait()))
        meeting.wait()

    def limit():
        meeting.wait()
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            meeting.wait(), meeting.wait()
            seen.append(set(counts()))
        seen.append(set(counts()))

    seen = []
    here, there = (multiply, limit) if product_is_in_main else (limit, multiply)
    (other := threading.Thread(target=there)).start()
    here()
    other.join()
    assert seen == [{1}, {2}]


def test_a_product_with_one_term_keeps_nan():
    column = autobit.tensor([[np.inf], [1.0]])
    np.testing.assert_equal((column @ autobit.zeros(1, 1)).numpy(), [[np.nan], [0]])
