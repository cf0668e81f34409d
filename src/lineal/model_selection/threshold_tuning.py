"""Selection of the decision threshold from cross-validated probabilities."""

from collections.abc import Callable

import numpy as np

from lineal._utils.types import Floats
from lineal.model_selection.splitters import Fold
from lineal.objective import Problem
from lineal.thresholds import Rule

# Rows of (class index, raw prediction), and for each its (weight, squared weight).
PredictionTable = tuple[Floats, Floats]
_BIN_WIDTH = 2.0**-12  # partitioned data's raw predictions are binned, to bound the table's size


def select_threshold(
    rule: Rule,
    tables: list[PredictionTable],
    positive: int,
    compute_probabilities: Callable[[Floats], Floats],
) -> float:
    """Apply `rule` to the folds' tables. `positive` is the index of the positive class."""
    predictions, weights = _stack_tables(*tables)
    probability = compute_probabilities(predictions[:, 1:])[:, positive]
    return rule.choose_from_aggregates(predictions[:, 0] == positive, probability, *weights.T)


def tabulate_predictions(
    problem: Problem, fold: Fold, theta: Floats, positive: int
) -> PredictionTable:
    """Return the predictions of `theta` for the validation rows of `fold`."""
    use_bins, sign = problem.is_partitioned, 2 * positive - 1

    def tabulate_partition(partition: Problem) -> PredictionTable:
        rows, metadata = fold.get_split(partition).validation, partition.metadata
        assert metadata.class_indices is not None
        raw, weight = partition.predict_raw(theta)[rows, 0], metadata.sample_weight
        weight = np.ones(len(rows)) if weight is None else weight[rows]
        if use_bins:  # round away from the positive class, so that a minimum recall still holds
            raw = sign * np.floor(sign * raw.clip(-40, 40) / _BIN_WIDTH) * _BIN_WIDTH
        predictions = np.column_stack([metadata.class_indices[rows], raw])
        table = predictions, np.column_stack([weight, weight**2])
        return _merge_tables(table) if use_bins else table

    table: PredictionTable = problem.sum_over_partitions(tabulate_partition, _merge_tables)
    return table


def _stack_tables(*tables: PredictionTable) -> PredictionTable:
    return np.vstack([table[0] for table in tables]), np.vstack([table[1] for table in tables])


def _merge_tables(*tables: PredictionTable) -> PredictionTable:
    """Stack the tables, and sum the weights of equal rows."""
    predictions, weights = _stack_tables(*tables)
    _, first, bins = np.unique(predictions @ [1000.0, 1.0], return_index=True, return_inverse=True)
    return predictions[first], np.column_stack([np.bincount(bins, column) for column in weights.T])
