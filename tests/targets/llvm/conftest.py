import pytest


@pytest.fixture(autouse=True)
def _every_test_reaches_its_kernel(generated_kernels):
    pass
