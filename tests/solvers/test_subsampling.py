"""Row sampling is deterministic, and does not depend on how the rows are partitioned."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from lineal._utils.hashing import hash_to_uniform
from lineal.solvers.smooth.subsampling import draw_rows


def test_compiled_sampler_uses_the_shared_hash():
    rows, probability = draw_rows(np.ones(1000), 250)
    assert_array_equal(rows, np.flatnonzero(hash_to_uniform(np.arange(1000, dtype="u8")) < 0.25))
    assert_allclose(probability, 0.25)


def test_partitions_draw_the_same_rows_as_one_array():
    importance = np.random.default_rng(0).lognormal(size=1000)
    head, _ = draw_rows(importance[:300], 100, population=(0, 1000, importance.sum()))
    tail, _ = draw_rows(importance[300:], 100, population=(300, 1000, importance.sum()))
    assert_array_equal(np.r_[head, tail + 300], draw_rows(importance, 100)[0])
