"""The SIMD helpers at every tail length. Sentinels detect access beyond `count`."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lineal._numba.intrinsics import from_bits, get_pointer, multiply_add, to_bits
from lineal._numba.simd import WIDTH, broadcast, load, store, sum_lanes

COUNTS = range(-1, 2 * WIDTH + 2)
UNALIGNED_STARTS = range(WIDTH + 1)
SENTINEL = 99


@numba.njit
def load_vector(source, start, count):
    out = np.empty(WIDTH)
    store(get_pointer(out, 0), 0, WIDTH, load(get_pointer(source, 0), start, count))
    return out


@numba.njit
def store_vector(target, start, count, values):
    store(get_pointer(target, 0), start, count, load(get_pointer(values, 0), 0, WIDTH))


@numba.njit
def compute_shifted_dot(x, y, count, shift):
    total = broadcast(0.0)
    for i in range(0, count, WIDTH):
        shifted = load(get_pointer(x, 0), i, count - i) - broadcast(shift)
        total = total + shifted * load(get_pointer(y, 0), i, count - i)
    return sum_lanes(total)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"])
def test_load_converts_the_first_lanes_and_zeroes_the_rest(dtype):
    source = np.arange(-4 * WIDTH, 0).astype(dtype)  # unsigned values wrap, so the top bit is set
    for start in UNALIGNED_STARTS:
        for count in COUNTS:
            expected = np.where(np.arange(WIDTH) < count, source[start : start + WIDTH], 0)
            assert_array_equal(load_vector(source, start, count), expected.astype(float))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_store_writes_only_the_first_lanes(dtype):
    values = np.arange(1, WIDTH + 1) / 3
    for start in UNALIGNED_STARTS:
        for count in COUNTS:
            target, n_lanes = np.full(4 * WIDTH, SENTINEL, dtype), np.clip(count, 0, WIDTH)
            expected = target.copy()
            expected[start : start + n_lanes] = values[:n_lanes]
            store_vector(target, start, count, values)
            assert_array_equal(target, expected)


@pytest.mark.parametrize("count", range(3 * WIDTH + 1))
def test_arithmetic_ignores_nan_beyond_the_tail(count):
    x, y = np.random.default_rng(count).integers(-9, 9, (2, 4 * WIDTH)).astype(float)
    x[count:] = y[count:] = np.nan
    assert compute_shifted_dot(x + 2.0**52, y, count, 2.0**52) == x[:count] @ y[:count]


def test_bit_casts_and_multiply_add_are_exact():
    assert numba.njit(lambda x: to_bits(x))(1.0) == 0x3FF << 52
    assert numba.njit(lambda bits: from_bits(bits))(0x400 << 52) == 2.0
    assert numba.njit(lambda x: multiply_add(x, x, -(x * x)))(1 + 2.0**-30) == 2.0**-60
