"""Copies of rows, as repetition, oversampling and bootstrapping make them.

A copy in the training set gives away its twin in the validation set. Equal rows of discrete data
do not, and holding them out together would validate only on values that training never saw. So
equal rows count as copies only where independent rows would be unlikely to agree, or where
their counts share a divisor.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lineal._utils.hashing import Keys, hash_integers, hash_to_uniform
from lineal._utils.types import Floats, Indices, Mask
from lineal.objective import Problem
from lineal.partitions import Partitions

PartitionT = TypeVar("PartitionT")

N_COLUMN_BLOCKS = 4  # each gets a key; the chance of a row is the product of its blocks' chances
_MAX_EXPECTED_TWINS = 0.05  # by chance, for equal rows to be copies
_MAX_GROUP_FRACTION = 0.2  # more equal rows are a point mass, unless their class is oversampled
_MIN_DISTINCT_ROWS = 20  # so many counts share a divisor by chance about once in 2**20
_MIN_UNIQUE_FRACTION = 0.9  # of the rows of a class, for X to be continuous
# X is discrete if equal rows of X have unequal y this often, relative to a y that is independent.
_MIN_DISCRETE_RATIO = 0.2
MIN_COPY_FRACTION = 0.02  # of the rows; fewer copies cannot mislead tuning
_SAMPLE_ROWS = 50_000  # that decide whether partitioned data has copies


def combine_keys(keys: Keys) -> Keys:
    """Return one key for each column of `keys`."""
    combined = hash_integers(keys[0])
    for row in keys[1:]:
        combined = hash_integers(combined ^ row)
    return combined


def _count_equal(keys: Keys) -> tuple[Indices, Indices]:
    """Return the first row with each row's key, and the number of rows that have it."""
    _, first, inverse, counts = np.unique(keys, True, True, True)
    return first[inverse], counts[inverse]


def find_copies(keys: Keys) -> Indices | None:
    """Return the index of the row that each row copies, or its own. None if there is no copy.

    `keys` has a row for each block of X's columns, then one for y.
    """
    originals, sizes = _count_equal(combine_keys(keys))
    if sizes.max(initial=0) < 2:
        return None
    is_copy = _detect_unlikely_matches(keys, sizes)
    factors = _compute_repetition_factors(keys[-1], originals, sizes)
    if not is_copy.any() and factors.max() < 2:
        return None
    return np.where(is_copy, originals, _split_equal_rows(originals, sizes // factors))


def _compute_repetition_factors(y_keys: Keys, originals: Indices, sizes: Indices) -> Indices:
    """Return how many times each row's class, or the whole table, was repeated."""
    distinct = np.flatnonzero(originals == np.arange(len(originals)))
    if len(distinct) < _MIN_DISTINCT_ROWS:
        return np.ones_like(sizes)
    classes = np.unique(y_keys, return_inverse=True)[1]
    factors = np.zeros(classes.max() + 1, np.intp)
    np.gcd.at(factors, classes[distinct], sizes[distinct])
    factors[np.bincount(classes[distinct]) < _MIN_DISTINCT_ROWS] = np.gcd.reduce(factors)
    return factors[classes]


def _split_equal_rows(originals: Indices, group_counts: Indices) -> Indices:
    """Split each set of equal rows into `group_counts` groups. Return each group's first row."""
    order = np.argsort(originals, kind="stable")
    starts = np.searchsorted(originals[order], originals[order])
    first_rows = np.empty_like(originals)
    first_rows[order] = order[starts + (np.arange(len(order)) - starts) % group_counts[order]]
    return first_rows


def _detect_unlikely_matches(keys: Keys, sizes: Indices) -> Mask:
    """Select the rows that equal others, `sizes` in all, where independent rows would not."""
    n_rows = keys.shape[1]
    cell_sizes, y_counts = _count_equal(combine_keys(keys[:-1]))[1], _count_equal(keys[-1])[1]
    mixed_by_chance = np.sum(1 - (y_counts / n_rows) ** (cell_sizes - 1))
    if np.count_nonzero(cell_sizes > sizes) > _MIN_DISCRETE_RATIO * mixed_by_chance:
        expected = cell_sizes * (y_counts - sizes) / n_rows
    else:
        chances = [(_count_equal(row)[1] - sizes) / (n_rows - sizes + 1) for row in keys]
        expected = n_rows * np.prod(chances, axis=0)
    is_copy = (expected < _MAX_EXPECTED_TWINS) & (sizes > 1)
    is_large = is_copy & (sizes > max(2, _MAX_GROUP_FRACTION * n_rows))
    if is_large.any():
        is_copy &= ~is_large | _detect_oversampled_rows(keys[-1], sizes, is_copy)
    return np.asarray(is_copy)


def _detect_oversampled_rows(y_keys: Keys, sizes: Indices, is_copy: Mask) -> Mask:
    """Select rows whose class otherwise has mostly copies, if another class has unique rows."""
    _, classes, counts = np.unique(y_keys, return_inverse=True, return_counts=True)
    unique_counts, copy_counts = np.bincount(classes, sizes == 1), np.bincount(classes, is_copy)
    is_continuous = unique_counts >= np.maximum(_MIN_UNIQUE_FRACTION * counts, _MIN_DISTINCT_ROWS)
    has_other_copies = 2 * (copy_counts[classes] - sizes) > counts[classes] - sizes
    return np.asarray(has_other_copies & is_continuous.any())


def has_many_copies(originals: Indices | None) -> bool:
    if originals is None:
        return False
    return bool(np.mean(originals != np.arange(len(originals))) >= MIN_COPY_FRACTION)


def detect_partitioned_copies(
    partitions: Partitions[PartitionT], compute_keys: Callable[[PartitionT], Keys], n_rows: int
) -> bool:
    """Decide on a sample that is drawn by key, so that it holds all copies of a row or none.

    A common divisor is ignored: folds that are assigned by key cannot split a set of equal rows.
    """

    def take_sample(partition: PartitionT) -> Keys:
        keys = compute_keys(partition)
        is_drawn = hash_to_uniform(combine_keys(keys[:-1])) < _SAMPLE_ROWS / n_rows
        return keys[:, is_drawn][:, :_SAMPLE_ROWS]

    sample = partitions.reduce(take_sample, lambda first, second: np.hstack([first, second]))
    originals, sizes = _count_equal(combine_keys(sample))
    if sizes.max(initial=0) < 2:
        return False
    is_copy = _detect_unlikely_matches(sample, sizes)
    return has_many_copies(np.where(is_copy, originals, np.arange(len(originals))))


def _project_rows(problem: Problem, n_blocks: int) -> Floats:
    """Return a fixed random projection of each block of standardized columns."""
    n_features = problem.design.n_columns - 1
    theta, features = np.zeros((n_blocks, n_features + 1)), np.arange(n_features)
    weights = 1 + hash_to_uniform(features.astype(np.uint64))
    theta[features * n_blocks // n_features, features + 1] = weights
    return problem.design.multiply(theta).T


def compute_problem_keys(problem: Problem) -> Keys:
    """Return the keys of `find_copies`. Projections are rounded, since sums vary by position."""
    n_blocks = min(N_COLUMN_BLOCKS, problem.design.n_columns - 1)
    blocks = np.rint(_project_rows(problem, n_blocks) * 1e9 + 0.123) + 0.0
    y = combine_keys(np.ascontiguousarray(problem.y.T + 0.0).view(np.uint64))
    return np.vstack([np.ascontiguousarray(blocks).view(np.uint64), y])


def find_problem_copies(problem: Problem) -> Indices | None:
    """Apply `find_copies` to rows in memory, unless a quick test shows that few rows are equal."""
    n_rows, sample = problem.design.n_rows, problem
    # Among this many random rows, `MIN_COPY_FRACTION` gives about ten equal pairs.
    if (size := int(np.sqrt(10 * n_rows / MIN_COPY_FRACTION))) < n_rows / 4:
        rows = np.unique(np.random.default_rng(0).integers(n_rows, size=size))
        sample = problem.take_rows(rows, None)
    if not (np.diff(np.sort(_project_rows(sample, 1)[0])) < 1e-11).any():
        return None
    originals = find_copies(compute_problem_keys(problem))
    return originals if has_many_copies(originals) else None
