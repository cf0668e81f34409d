"""The unrolled sparse loops at every tail length. NaN outside the range detects an overrun."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lineal._numba.intrinsics import get_pointer
from lineal._numba.sparse_ops import gather_dot, scatter_add


@numba.njit
def gather_then_scatter(data, indices, start, stop, factor, vector):
    data_pointer, index_pointer = get_pointer(data, 0), get_pointer(indices, 0)
    dot = gather_dot(data_pointer, index_pointer, start, stop, get_pointer(vector, 0))
    scatter_add(data_pointer, index_pointer, start, stop, factor, get_pointer(vector, 0))
    return dot


@pytest.mark.parametrize(("data_dtype", "index_dtype"), [("f8", "u4"), ("f8", "u8"), ("f4", "u4")])
@pytest.mark.parametrize("count", range(14))
def test_gather_and_scatter_match_numpy(count, data_dtype, index_dtype):
    rng = np.random.default_rng(count)
    for start in range(5):
        entries = slice(start, start + count)
        data, indices = np.full(24, np.nan, data_dtype), rng.integers(0, 7, 24).astype(index_dtype)
        data[entries] = rng.integers(1, 9, count)
        vector = rng.integers(1, 9, 7).astype(float)
        expected_dot, expected_vector = data[entries] @ vector[indices[entries]], vector.copy()
        np.add.at(expected_vector, indices[entries], 0.5 * data[entries])
        assert gather_then_scatter(data, indices, start, entries.stop, 0.5, vector) == expected_dot
        assert_array_equal(vector, expected_vector)
