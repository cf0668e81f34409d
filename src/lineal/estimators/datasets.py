"""Validation of one partition of the training data, and a summary of all of them."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from lineal._utils.labels import as_label_array, get_category_order, split_group_columns
from lineal._utils.limits import MAX_CLASSES
from lineal._utils.types import Array, Floats, Frame, Indices, Matrix
from lineal._utils.validation import as_matrix, as_weights, check_finite, check_row_order
from lineal.estimators.params import ValidatedParams
from lineal.estimators.targets import Labels, Target, validate_target
from lineal.exceptions import InputError
from lineal.model_selection.splitters import InputRows
from lineal.partitions import Dataset, Partitions, label_row_errors
from lineal.schema.frames import collect_if_lazy, is_frame, take_rows, to_polars

# Partitions report up to this many group labels, so that few groups are spread evenly over the
# folds, as in memory. More groups are hashed, which needs no list of them. No benchmark has groups.
MAX_LISTED_GROUPS = 1000


class ValidatedDataset(NamedTuple):
    """A partition without its rows of weight 0."""

    X: Matrix | Frame
    target: Target
    sample_weight: Floats | None
    groups: Labels | None
    input_offset: object  # its valid shapes depend on the classes, so it is checked later
    input_rows: InputRows
    partition_index: int
    category_order: list[Hashable] | None  # of y's type, if the loss uses it
    second_groups: Labels | None = None


class DatasetSummary(NamedTuple):
    """A few rows that represent the target: for each partition, one per class or five values."""

    y: Array
    row_counts: Indices  # how many rows each represents
    weight_sums: Array  # and their total weight
    weight_range: tuple[float, float]
    partition_sizes: list[int]
    group_labels: Array | None  # sorted; None if there are no groups, or they are hashed
    has_groups: bool
    has_offset: bool
    is_frame: bool
    category_order: list[Hashable] | None  # None unless all partitions agree


def validate_partitions(
    params: ValidatedParams, source: Partitions[Dataset], is_partitioned: bool
) -> tuple[Partitions[ValidatedDataset], DatasetSummary]:
    """Return the partitions that have rows with weight, and their summary, in one pass."""
    validated = source.map_with_index(partial(_validate_dataset, params, is_partitioned))
    validated = validated.persist() if validated.is_remote else validated
    all_summaries = validated.collect(partial(_summarize_dataset, is_partitioned))
    if not (summaries := [summary for summary in all_summaries if summary is not None]):
        raise InputError("X has no rows with nonzero weight. Give at least one.")
    used = validated.select([summary is not None for summary in all_summaries])
    summary = _merge_summaries(summaries) if is_partitioned else summaries[0]
    return cast("Partitions[ValidatedDataset]", used), summary


def _validate_dataset(
    params: ValidatedParams, is_partitioned: bool, dataset: Dataset, index: int
) -> ValidatedDataset | None:
    """Return None for a partition that has no row with weight. Errors give input row indices."""
    X: Matrix | Frame = cast(Matrix, collect_if_lazy(dataset.X))
    weight = dataset.sample_weight
    check_row_order(**dataset._asdict())
    if is_partitioned and not (X.shape[0] and (weight is None or np.any(weight))):
        return None
    with label_row_errors(index) if is_partitioned else nullcontext():
        X = X if is_frame(X) else as_matrix(X)
        X = X if hasattr(X, "shape") else to_polars(X)  # collects a lazy frame
        if not (n_rows := X.shape[0]):
            raise InputError(f"X has no rows: 0 sample(s) (shape={X.shape}). Give at least one.")
        weight, group_columns = as_weights(weight, n_rows), split_group_columns(dataset.groups)
        groups, second_groups = (_validate_groups(column, n_rows) for column in group_columns)
        rows = None if weight is None or weight.all() else np.flatnonzero(weight)
        y, offset = dataset.y, dataset.offset
        if weight is not None and rows is not None:  # a rate or a log exposure is undefined there
            y, offset = (_fill_unweighted_rows(values, weight) for values in (y, offset))
        target = validate_target(y, n_rows, params.is_classifier)
        if rows is not None and not is_frame(X):
            check_finite(X, "X")  # otherwise the design finds such values, without an extra pass
        if not isinstance(target, Labels):
            params.loss.check(target.reshape(n_rows, -1))
    strata = target.codes if isinstance(target, Labels) else target.reshape(n_rows, -1)[:, 0]
    group_codes = None if groups is None else groups.codes
    if weight is not None and rows is not None:
        X, weight = take_rows(X, rows), weight[rows]
        groups = None if groups is None else groups.take_rows(rows)
        second_groups = None if second_groups is None else second_groups.take_rows(rows)
        target = target.take_rows(rows) if isinstance(target, Labels) else target[rows]
        if isinstance(target, Labels):
            strata = np.zeros(n_rows, np.intp)
            strata[rows] = target.codes
    input_rows = InputRows(strata, group_codes, rows)
    order = get_category_order(dataset.y) if params.loss.link_function.is_cumulative else None
    return ValidatedDataset(
        X, target, weight, groups, offset, input_rows, index, order, second_groups
    )


def _fill_unweighted_rows(values: object, weight: Floats) -> object:
    """Give each row of weight 0 the numbers of a row that has weight."""
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.shape[:1] != weight.shape:
        return values
    return array[np.where(weight > 0, np.arange(len(weight)), weight.argmax())]


def _validate_groups(groups: object, n_rows: int) -> Labels | None:
    if groups is None:
        return None
    if (array := as_label_array(groups)).shape != (n_rows,):
        raise InputError(f"groups has shape {array.shape}, but there are {n_rows} rows.")
    return Labels.from_array(array, "groups")


def _summarize_dataset(
    is_partitioned: bool, dataset: ValidatedDataset | None
) -> DatasetSummary | None:
    """Summarize one partition. Its labels are truncated beyond their limits, to bound the size."""
    if dataset is None:
        return None
    target, weight, groups = dataset.target, dataset.sample_weight, dataset.groups
    if isinstance(target, Labels):
        y = target.values[: MAX_CLASSES + 1 if is_partitioned else None]
        counts = np.bincount(target.codes)[: len(y)]
        weight_sums = counts if weight is None else np.bincount(target.codes, weight)[: len(y)]
    else:
        # The first row, the extremes, and two rows that have the mean and variance of all rows.
        # Only a partitioned problem uses those two, to fit the intercept without a pass.
        mean, std = _compute_moments(target, weight) if is_partitioned else (target[0], 0.0)
        y = np.array([target[0], target.min(axis=0), target.max(axis=0), mean - std, mean + std])
        half_weight = 0.5 * (len(target) if weight is None else weight.sum())
        counts = np.array([len(target), 0, 0, 0, 0])
        weight_sums = np.array([0, 0, 0, half_weight, half_weight])
    max_groups = MAX_LISTED_GROUPS + 1 if is_partitioned else None
    return DatasetSummary(
        y,
        counts,
        weight_sums,
        weight_range=(1.0, 1.0) if weight is None else (weight.min(), weight.max()),
        partition_sizes=[dataset.X.shape[0]],
        group_labels=None if groups is None else groups.values[:max_groups],
        has_groups=groups is not None,
        has_offset=dataset.input_offset is not None,
        is_frame=is_frame(dataset.X),
        category_order=dataset.category_order,
    )


def _compute_moments(y: Floats, weight: Floats | None) -> tuple[Floats, Floats]:
    with np.errstate(over="ignore"):
        mean = np.average(y, 0, weight)
        return mean, np.sqrt(np.average((y - mean) ** 2, 0, weight))


def _merge_summaries(summaries: list[DatasetSummary]) -> DatasetSummary:
    labels = [summary.group_labels for summary in summaries if summary.group_labels is not None]
    groups = Labels.from_array(np.concatenate(labels), "groups").values if labels else None
    weights = [weight for summary in summaries for weight in summary.weight_range]
    order = summaries[0].category_order
    return summaries[0]._replace(
        category_order=order if all(other.category_order == order for other in summaries) else None,
        y=np.concatenate([summary.y for summary in summaries]),
        row_counts=np.concatenate([summary.row_counts for summary in summaries]),
        weight_sums=np.concatenate([summary.weight_sums for summary in summaries]),
        weight_range=(min(weights), max(weights)),
        partition_sizes=[size for summary in summaries for size in summary.partition_sizes],
        group_labels=None if groups is None or len(groups) > MAX_LISTED_GROUPS else groups,
    )
