"""Partitions in this process, and the spill file that stores them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lineal.exceptions import InputError, RowError
from lineal.partitions import LocalPartitions, label_row_errors


def test_persisted_partitions_are_computed_once_and_stored_as_aligned_arrays():
    sizes, calls = [3, 0, 5_000], []

    def make_arrays(size):
        calls.append(size)
        return np.ones(size, np.int8), np.arange(size) / 7

    partitions = LocalPartitions(lambda: sizes).map(make_arrays).persist()
    for _ in range(2):
        for size, (_, values) in zip(sizes, partitions, strict=True):
            assert_array_equal(values, np.arange(size) / 7)
            assert not size or values.ctypes.data % 64 == 0
    assert calls == sizes


def test_only_row_errors_are_labeled_and_the_innermost_label_wins():
    with pytest.raises(RowError, match=r"^In partition 2: invalid$"):  # noqa: SIM117
        with label_row_errors(1), label_row_errors(2):
            raise RowError("invalid", row=5)
    with pytest.raises(InputError, match=r"^a row is invalid$"), label_row_errors(1):
        raise InputError("a row is invalid")
