import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lineal._utils.labels import factorize, find_distinct


@pytest.mark.parametrize(
    "values",
    [
        np.array([], int),
        np.array([True, False, True]),
        np.array([-128, 127, 0], np.int8),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([-(2**62), -(2**62) + 1]),
        np.array([1.0, np.nan, 3.0, np.nan]),
        np.array([np.inf, np.inf]),
        np.array([0.5, 1.0, 0.5], np.float32),
        np.arange(5000)[::-1] // 2 * 3 - 70,
        np.arange(5000)[::-1] // 2 * 1000.0,
    ],
)
def test_distinct_values_match_numpy(values):
    expected = np.unique(values, return_inverse=True)
    results = [find_distinct(values)]
    if len(values) and np.isfinite(values).all():
        results.append(factorize(values, "groups"))
    for distinct, indices in results:
        assert_array_equal(distinct, expected[0], strict=True)
        assert_array_equal(indices, expected[1])
