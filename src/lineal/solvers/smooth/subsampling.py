"""Deterministic importance sampling of rows, for warm starts, preconditioners and tuning."""

import numpy as np

from lineal._numba.jit import compile_inline, compile_kernel
from lineal._utils.hashing import hash_to_uniform, mix_bits
from lineal._utils.types import Floats, Indices
from lineal.objective import Problem, RowMetadata

# The floor on an inclusion probability, over the mean one. It bounds the sampling weights, and so
# how far a sampled Hessian can overestimate the true one.
_MIN_RELATIVE_PROBABILITY = 0.4

compile_inline(mix_bits)  # these calls make the functions available to kernels
compile_inline(hash_to_uniform)


@compile_kernel
def _fill_sample(
    importance: Floats,
    first_row: int,
    block_rows: int,
    rate: float,
    min_probability: float,
    rows: Indices,
    probabilities: Floats,
) -> int:
    count = 0
    for i in range(len(importance)):
        probability = min(max(importance[i] * rate, min_probability), 1.0)
        rows[count], probabilities[count] = i, probability
        uniform = hash_to_uniform(np.uint64((first_row + i) & -block_rows))  # type: ignore[arg-type]
        count += (uniform < probability) & (importance[i] > 0)
    return count


def draw_rows(
    importance: Floats,
    size: float,
    block_rows: int = 1,
    population: tuple[int, int, float] | None = None,
) -> tuple[Indices, Floats]:
    """Return about `size` rows, drawn in proportion to `importance`, and their probabilities.

    Blocks of `block_rows` rows, a power of two, share a random number. For a partition,
    `population` is its first row's index, and the row count and importance sum of all partitions.
    """
    first_row, n_rows, importance_sum = population or (0, len(importance), importance.sum())
    rows, probabilities = np.empty(len(importance) + 1, np.intp), np.empty(len(importance) + 1)
    floor = 1.0 if size >= n_rows else _MIN_RELATIVE_PROBABILITY * size / n_rows
    importance, rate = np.require(importance, float, ["C", "W"]), size / max(importance_sum, 1e-300)
    count = _fill_sample(importance, first_row, block_rows, rate, floor, rows, probabilities)
    return rows[:count].copy(), probabilities[:count].copy()


def subsample_by_gradient(problem: Problem, size: float) -> Problem:
    """Return a weighted sample of about `size` rows, favoring large null-model gradients."""
    n_rows, intercept = problem.design.n_rows, problem.null_model.theta[:, 0]

    def compute_importance(partition: Problem) -> Floats:
        design, offset = partition.design, partition.offset
        raw_prediction = intercept + (np.zeros((design.n_rows, 1)) if offset is None else offset)
        with np.errstate(all="ignore"):
            gradient = partition.loss.gradient(partition.y, raw_prediction)
            return np.asarray(design.row_weights * abs(gradient).sum(axis=1))

    def sample_partition(partition: Problem) -> Problem:
        importance = compute_importance(partition) + importance_sum / n_rows + 1e-300
        population = partition.metadata.first_row, n_rows, 2 * importance_sum
        rows, probability = draw_rows(importance, size, population=population)
        if not len(rows):  # a partition must have a row, so keep one with a weight of 0
            rows, probability = np.zeros(1, np.intp), np.full(1, np.inf)
        sample = partition.take_rows(rows, partition.design.row_weights[rows] / probability)
        return sample.with_metadata(RowMetadata(inclusion_probability=probability.clip(max=1)))

    if size >= n_rows:
        return problem
    importance_sum = problem.sum_over_partitions(lambda rows: compute_importance(rows).sum())
    return problem.map_partitions(sample_partition)


def subsample_by_class(problem: Problem, size: float) -> tuple[Problem, bool]:
    """Return a weighted sample that oversamples rare classes, and whether it is representative.

    It is representative if each column's variance is within a factor of 2.5 of that in all rows.
    """
    design, y, importance = problem.design, problem.y[:, 0], problem.design.row_weights
    if problem.loss.link_function.gives_probabilities:
        labels = y.astype(np.intp) if problem.is_multinomial else (y > 0).view(np.uint8)
        if problem.is_multinomial or design.weight is not None:
            counts = np.bincount(labels, design.weight, 2)
        else:
            n_positives = np.count_nonzero(labels)
            counts = np.array([len(y) - n_positives, n_positives], float)
        if counts.min() < 0.3 * counts.mean():
            importance = importance * (1 / np.maximum(counts, 1e-300))[labels]
    rows, probability = draw_rows(importance, size, design.sampling_block_rows)
    weight = (1.0 if design.weight is None else design.weight[rows]) / probability
    sample = problem.take_rows(rows, weight / weight.mean())
    first, second = sample.design.compute_moments(sample.design.weight) / sample.design.weight_sum
    variance = (second - design.scale[0] * first**2)[1:][design.scale[1:] > 0]
    return sample, bool(np.all((variance > 0.4) & (variance < 2.5)))
