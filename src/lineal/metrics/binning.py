"""Partitioned scores, rounded down to a grid that is fine enough to keep their order.

The grid holds a sample of the scores, and the float just above each. So rounding only ties rows
that lie strictly between two sampled scores, and loses nothing if all the scores of one class are
sampled. Otherwise, as the sample is random in both classes, the errors in AUC cancel on average
for any data, and their standard deviation is about GRID_SAMPLE_SIZE ** -1.5.
"""

import numpy as np

from lineal._utils.types import Array, Floats, Indices, Mask
from lineal.metrics.inputs import make_partition_rng
from lineal.partitions import Dataset, InMemory, Partitions

# Scores sampled from each class. It trades the error in AUC against the size of each partition's
# histogram (4 MB). It follows from the error bound above, not from a benchmark.
GRID_SAMPLE_SIZE = 1 << 16


def build_score_grid(partitions: Partitions[Dataset]) -> Floats:
    """Return ascending grid points for the scores X, where y marks the positive rows."""
    if isinstance(partitions, InMemory):
        return np.unique(partitions.partition.X)

    def sum_by_class(dataset: Dataset) -> list[Array]:
        weight = _get_weight(dataset)
        return [np.bincount(dataset.y, np.sign(weight), 2), np.bincount(dataset.y, weight, 2)]

    row_counts, weight_sums = partitions.reduce(sum_by_class)

    def sample_scores(dataset: Dataset, index: int) -> Floats:
        codes, weight = dataset.y.astype(np.intp), _get_weight(dataset)
        # At least uniform within the class, and higher for a row of above-average weight.
        rate = np.maximum(1 / row_counts.clip(1)[codes], weight / weight_sums.clip(1e-300)[codes])
        uniform = make_partition_rng("grid", index).random(len(codes))
        sample = dataset.X[uniform < GRID_SAMPLE_SIZE * rate * (weight > 0)]
        return np.unique(np.asarray(np.append(sample, dataset.X.min()), np.float64))

    points: Floats = partitions.map_with_index(sample_scores).reduce(np.asarray, _merge_sorted)
    return _merge_sorted(points, np.nextafter(points, np.inf))


def _merge_sorted(first: Floats, second: Floats) -> Floats:
    both = np.sort(np.concatenate([first, second]), kind="stable")  # one merge of two sorted runs
    return both.compress(np.append(True, both[1:] != both[:-1]))


def _get_weight(dataset: Dataset) -> Floats:
    return np.ones(len(dataset.y)) if dataset.sample_weight is None else dataset.sample_weight


def compute_bin_indices(grid: Floats, score: Array, is_positive: Mask) -> Indices:
    """Return twice each row's grid index, plus 1 if the row is positive."""
    order, index = score.argsort(), np.empty(len(score), np.intp)
    index[order] = grid.searchsorted(score[order], "right") - 1  # far faster with sorted keys
    return np.asarray(2 * index + is_positive)


def bin_scores(partitions: Partitions[Dataset]) -> Dataset:
    """Return weighted rows in memory that have the same ranking metrics as `partitions`."""
    if isinstance(partitions, InMemory):
        return Dataset(*partitions.partition)
    grid = build_score_grid(partitions)

    def compute_histogram(dataset: Dataset) -> Array:
        bins = compute_bin_indices(grid, dataset.X, dataset.y)
        return np.bincount(bins, _get_weight(dataset), 2 * len(grid))

    histogram = partitions.reduce(compute_histogram)
    index, is_positive = np.divmod(histogram.nonzero()[0], 2)
    return Dataset(grid[index], is_positive.astype(bool), histogram[histogram > 0])
