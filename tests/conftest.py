import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Test workers already fill the cores, and spinning BLAS threads would starve them."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1, user_api="blas"):
        yield
