"""Middling products run on one thread, and the user's setting of BLAS survives them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import autobit
from autobit.core import threads
from autobit.kernels import blas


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


def test_a_product_with_one_term_keeps_nan():
    column = autobit.tensor([[np.inf], [1.0]])
    np.testing.assert_equal((column @ autobit.zeros(1, 1)).numpy(), [[np.nan], [0]])
