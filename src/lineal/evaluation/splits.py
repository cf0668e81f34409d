"""Splits of the rows into training and validation sets."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lineal._utils.hashing import hash_groups, hash_integers
from lineal._utils.types import Indices, Mask
from lineal.evaluation.data_warnings import compute_row_keys
from lineal.evaluation.subsample import Subsample
from lineal.exceptions import InputError
from lineal.model_selection.copies import combine_keys
from lineal.partitions import Dataset

FOLD_COUNT = 5
# One holdout set takes a fifth of the fits of cross-validation, but gives wider intervals. It is
# used from HOLDOUT_MIN_ROWS, unless that leaves too few groups, or too few rows of some class in a
# table of under HOLDOUT_ALWAYS_ROWS. No benchmark exercises these.
HOLDOUT_MIN_ROWS, HOLDOUT_ALWAYS_ROWS = 20_000, 200_000
HOLDOUT_MIN_GROUPS, HOLDOUT_MIN_CLASS_ROWS = 200, 1_000

_ONE_GROUP_MESSAGE = "All rows are in one group, so none can be held out. Drop the groups."
_HOLDOUT_SCHEME = "A random 20% of the rows was held out"

RowSelector = Callable[[Dataset, int], Indices]  # rows of a partition, given it and its index


class Fold(NamedTuple):
    """One split: as indices into the subsample, and as selectors for all the data."""

    train: Indices
    validation: Indices
    select_train: RowSelector
    select_validation: RowSelector

    @classmethod
    def from_indices(cls, train: Indices, validation: Indices) -> "Fold":
        return cls(train, validation, lambda *_: train, lambda *_: validation)


SplitPlan = tuple[list[Fold], str]  # the folds, and a sentence that describes the scheme


def _describe_scheme(scheme: str, is_grouped: bool, unit: str = "each group") -> str:
    return f"{scheme}, with {unit} kept together." if is_grouped else f"{scheme}."


def is_grouped_by_copies(scheme: str) -> bool:
    """Return whether the groups of a `SplitPlan` with this sentence are copies of rows."""
    return scheme.endswith(_describe_scheme("", True, "copies"))


def plan_folds(
    n_rows: int,
    class_codes: Indices | None,
    groups: Indices | None,
    time: Indices | None,
    unit: str = "each group",
) -> SplitPlan:
    """Plan k folds for a small table and one holdout set for a large one, from integer codes."""
    if groups is not None and groups.min() == groups.max():
        raise InputError(_ONE_GROUP_MESSAGE)
    if time is not None:
        return _plan_time_series_folds(time, groups)
    fold_ids = _assign_folds(np.arange(n_rows) if groups is None else groups, class_codes)
    if (fold_count := int(fold_ids.max()) + 1) < 2:
        raise InputError(
            "There are too few rows to hold any out: cross-validation needs two rows, and for "
            "classification two of one class. Add rows."
        )
    min_class_rows = n_rows if class_codes is None else np.bincount(class_codes).min()
    scheme = f"The predictions come from {fold_count}-fold cross-validation"
    if (
        n_rows >= HOLDOUT_MIN_ROWS
        and (groups is None or groups.max() >= HOLDOUT_MIN_GROUPS)
        and (min_class_rows >= HOLDOUT_MIN_CLASS_ROWS or n_rows >= HOLDOUT_ALWAYS_ROWS)
    ):
        fold_count, scheme = 1, _HOLDOUT_SCHEME
    masks = (fold_ids == k for k in range(fold_count))
    folds = [Fold.from_indices(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]
    return folds, _describe_scheme(scheme, groups is not None, unit)


def plan_hashed_holdout(subsample: Subsample) -> SplitPlan:
    """Hold out the rows or groups with the lowest hashes, whatever the partition boundaries."""
    starts, is_grouped = subsample.partition_starts, subsample.dataset.groups is not None
    keys = subsample.dataset.groups if is_grouped else hash_integers(subsample.row_indices)
    if not len(lower_keys := np.sort(keys[keys < keys.max()])):
        raise InputError(_ONE_GROUP_MESSAGE if is_grouped else "One row is too few to hold out.")
    cutoff = lower_keys[min(len(keys) // FOLD_COUNT, len(lower_keys) - 1)]

    def is_held_out(partition: Dataset, index: int) -> Mask:
        if is_grouped and len(partition.y):
            return np.asarray(hash_groups(partition.groups) <= cutoff)
        return np.asarray(hash_integers(starts[index] + np.arange(len(partition.y))) <= cutoff)

    fold = Fold(
        np.flatnonzero(keys > cutoff),
        np.flatnonzero(keys <= cutoff),
        lambda partition, index: np.flatnonzero(~is_held_out(partition, index)),
        lambda partition, index: np.flatnonzero(is_held_out(partition, index)),
    )
    return [fold], _describe_scheme(_HOLDOUT_SCHEME, is_grouped)


def plan_holdout_of_copies(subsample: Subsample) -> SplitPlan:
    """Hold out rows of partitions by a hash of their values, which copies share."""

    def select_rows(is_validation: bool, partition: Dataset, index: int) -> Indices:
        if not len(partition.y):
            return np.arange(0)
        is_held_out = combine_keys(compute_row_keys(partition)) % np.uint64(FOLD_COUNT) == 0
        return np.flatnonzero(is_held_out == is_validation)

    fold = Fold(
        subsample.row_indices, np.arange(0), partial(select_rows, False), partial(select_rows, True)
    )
    return [fold], _describe_scheme(_HOLDOUT_SCHEME, True, "copies")


def _assign_folds(groups: Indices, class_codes: Indices | None) -> Indices:
    """Return each row's fold. Groups are assigned round-robin, by class and largest first.

    If every group is one row, the only row of a class gets -1: it is always a training row.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    rarity, is_assigned = np.zeros(len(sizes), np.intp), np.full(len(sizes), True)
    if class_codes is not None:
        counts = np.bincount(class_codes)
        np.maximum.at(rarity, groups, (-counts).argsort().argsort()[class_codes])
        if sizes.max() == 1:
            is_assigned[groups[counts[class_codes] == 1]] = False
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_assigned))
    order = shuffled[np.lexsort((-sizes[shuffled], rarity[shuffled]))]
    fold_ids = np.full(len(sizes), -1)
    fold_ids[order] = np.arange(len(order)) % FOLD_COUNT
    return fold_ids[groups]


def _plan_time_series_folds(time: Indices, groups: Indices | None) -> SplitPlan:
    """Predict later rows from earlier ones. Rows with equal times stay on one side."""
    n_rows, order = len(time), time.argsort(kind="stable")
    if not len(boundaries := np.flatnonzero(np.diff(time[order])) + 1):
        raise InputError("All rows have the same time, so none is later. Drop the time column.")
    is_holdout = n_rows >= HOLDOUT_MIN_ROWS or groups is not None
    fractions = np.array([0.8]) if is_holdout else np.linspace(0.5, 1, FOLD_COUNT, endpoint=False)
    nearest = boundaries.searchsorted((fractions * n_rows).round())
    cuts = np.unique(boundaries.take(nearest, mode="clip"))
    early, late = order[: cuts[0]], order[cuts[0] :]
    scheme = f"The latest {len(late):,} rows were predicted by models fitted only on earlier rows"
    if groups is None:
        ranges = zip(cuts, [*cuts[1:], n_rows], strict=True)
        return [Fold.from_indices(order[:cut], order[cut:end]) for cut, end in ranges], f"{scheme}."
    fold_ids = np.full(groups.max() + 1, -1)
    shared_groups = np.intersect1d(groups[early], groups[late])
    fold_ids[groups[late]] = 0
    fold_ids[shared_groups] = np.arange(len(shared_groups)) % FOLD_COUNT
    folds = [
        Fold.from_indices(early[fold_ids[groups[early]] != k], late[fold_ids[groups[late]] == k])
        for k in range(fold_ids.max() + 1)
    ]
    return folds, f"{scheme} of other groups."


def assign_periods(time: Indices) -> Indices:
    """Group neighboring times, since errors that are close in time are seldom independent."""
    period_count = max(30, int(len(time) ** 0.5) // 2)
    return np.sort(time).searchsorted(time) * period_count // len(time)
