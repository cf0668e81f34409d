"""Assignment of rows to cross-validation folds, in memory or in partitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np

from lineal._utils.hashing import hash_to_uniform
from lineal._utils.types import Array, ArrayLike, Floats, Indices, Mask
from lineal.exceptions import InputError, ParameterError, format_parameter
from lineal.matrix import Design
from lineal.model_selection import copies
from lineal.objective import Problem

DEFAULT_N_FOLDS = 5
# Stratifying sorts the rows. Above this count, hashing balances the folds well enough, unless a
# class has under MIN_VALIDATION_CLASS_ROWS. benchmarks/everyday.py: tuned lasso, 100,000 rows.
MAX_STRATIFIED_ROWS = 100_000
# Each fold costs a fit for each alpha, so default folds are added only until their validation sets
# have this many rows, in total and of the rarest class. No benchmark isolates these two.
MIN_VALIDATION_ROWS = 15_000
MIN_VALIDATION_CLASS_ROWS = 500


class CrossValidator(Protocol):
    """A scikit-learn splitter, such as `KFold`."""

    def split(self, X: Array, y: Array, groups: Array) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


CVParameter = int | CrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None


class Split(NamedTuple):
    train: Indices
    validation: Indices


@dataclass(frozen=True)
class Fold:
    """A rule that splits the rows of any partition. Rows outside a set have weight 0 in it."""

    get_split: Callable[[Problem], Split]

    def compute_train_weights(self, partition: Problem) -> Floats:
        return _restrict_weights(partition.design, self.get_split(partition).train)

    def compute_validation_weights(self, partition: Problem) -> Floats:
        return _restrict_weights(partition.design, self.get_split(partition).validation)


def _restrict_weights(design: Design, rows: Indices) -> Floats:
    return design.row_weights * np.bincount(rows, minlength=design.n_rows)


class InputRows(NamedTuple):
    """The rows in memory as a scikit-learn splitter sees them, including those of weight 0."""

    y: Array  # class indices, or the first target
    groups: Indices | None
    weighted_rows: Indices | None  # the rows that the problem has; None if it has all


@dataclass(frozen=True, eq=False)
class Splitter:
    """Gives each row a key in [0, 1), whose interval is its fold.

    A key is a hash of the row's index or depends on its group or, for copies, its values, so
    each partition computes its own.
    With all rows in memory, small tables are stratified, and scikit-learn interprets `cv`.
    """

    n_rows: int
    cv: CVParameter
    seed: int
    class_counts: Array | None
    has_groups: bool
    n_groups: int | None  # if groups are numbered from 0; None if they are hashed
    input_rows: InputRows | None = None  # in memory only
    problem: Problem | None = None

    @property
    def allows_leave_one_out(self) -> bool:
        """Whether rows are exchangeable, and the user chose no folds."""
        return self.cv is None and not self.has_groups and not self.has_copies

    @cached_property
    def originals(self) -> Indices | None:
        """For rows in memory, the row that each one copies; None if there are few copies."""
        if self.problem is None or self.has_groups or self.input_rows is None:
            return None
        return copies.find_problem_copies(self.problem)

    @cached_property
    def has_copies(self) -> bool:
        if self.problem is None or self.has_groups or self.input_rows is not None:
            return self.originals is not None
        self.problem.design.record_pass()
        partitions, compute_keys = self.problem.partitions, copies.compute_problem_keys
        return copies.detect_partitioned_copies(partitions, compute_keys, self.n_rows)

    @property
    def _rarest_class_count(self) -> int:
        return self.n_rows if self.class_counts is None else int(self.class_counts.min())

    def make_folds(self, problem: Problem) -> list[Fold]:
        """Return every fold that has rows to validate on."""
        if self.cv is not None and self.input_rows is not None:
            return [_make_fixed_fold(split) for split in self._user_splits]
        n_folds = self.cv if isinstance(self.cv, int) else DEFAULT_N_FOLDS
        n_classes = 1 if self.class_counts is None else len(self.class_counts)

        compute_keys = self._make_key_function()

        def assign_folds(partition: Problem) -> Indices:
            return (compute_keys(partition) * n_folds).astype(np.intp)

        def count_rows(partition: Problem) -> Array:
            class_indices = partition.metadata.class_indices
            cells = assign_folds(partition) * n_classes
            cells += 0 if class_indices is None else class_indices
            return np.bincount(cells, minlength=n_folds * n_classes).reshape(n_folds, n_classes)

        def split_rows(index: int, is_trained_class: Mask, partition: Problem) -> Split:
            is_validation = assign_folds(partition) == index
            if not is_trained_class.all():  # the other classes' rows move to the training set
                is_validation &= is_trained_class[partition.metadata.class_indices]
            return Split(np.flatnonzero(~is_validation), np.flatnonzero(is_validation))

        counts = problem.sum_over_partitions(count_rows)
        folds = [
            Fold(partial(split_rows, index, is_trained_class))
            for index, is_trained_class in enumerate(counts < counts.sum(axis=0))
            if counts[index, is_trained_class].any()
        ]
        if problem.is_partitioned:
            return folds
        return [_make_fixed_fold(fold.get_split(problem)) for fold in folds]

    def make_sufficient_folds(self, problem: Problem) -> list[Fold]:
        """Return the fewest default folds with enough validation rows, or all folds of `cv`."""
        fraction = max(
            MIN_VALIDATION_ROWS / self.n_rows,
            MIN_VALIDATION_CLASS_ROWS / max(self._rarest_class_count, 1),
        )
        n_folds = int(np.ceil(DEFAULT_N_FOLDS * fraction)) if self.cv is None else None
        return self.make_folds(problem)[:n_folds]

    def make_validation_mask(self, fraction: float) -> Mask:
        """Select rows for early stopping: about `fraction` of them, or the last fold of `cv`."""
        if self.cv is None:
            is_selected = self._make_key_function()(self._get_problem()) < fraction
            split = Split(np.flatnonzero(~is_selected), np.flatnonzero(is_selected))
            splits = [self._move_untrained_classes(split)]
        else:
            splits = self._user_splits
        if not splits or not 0 < len(splits[-1].validation) < self.n_rows:
            raise InputError(
                f"{self.n_rows} rows are too few to hold out {fraction:.0%} for early stopping."
            )
        return np.isin(np.arange(self.n_rows), splits[-1].validation)

    def _get_problem(self) -> Problem:
        assert self.problem is not None
        return self.problem

    def _make_key_function(self) -> Callable[[Problem], Floats]:
        if self.input_rows is not None:
            keys = self._in_memory_keys
            keys = keys if self.originals is None else keys[self.originals]
            return lambda partition: keys
        has_copies, splitter = self.has_copies, replace(self, problem=None)  # for workers

        def compute_keys(partition: Problem) -> Floats:
            rows = partition.metadata.first_row + np.arange(partition.design.n_rows)
            groups = partition.metadata.groups
            if has_copies:  # the keys of a fold's own standardization would differ
                groups = copies.combine_keys(copies.compute_problem_keys(rescale(partition)))
            return splitter._hash_rows(rows, groups)

        scale = self._get_problem().design.scale

        def rescale(partition: Problem) -> Problem:
            return partition.copy_with(design=replace(partition.design, scale=scale))

        return compute_keys

    def _hash_rows(self, rows: Indices, groups: Array | None) -> Floats:
        if self.n_groups == 1:
            raise InputError(
                f"{format_parameter('groups')} holds one group, so none can be held out. "
                f"Give a number for {format_parameter('alpha')}."
            )
        if self.n_groups is not None:  # a hash would distribute few groups unevenly
            ranks = np.random.default_rng(self.seed).permutation(self.n_groups)
            return ((ranks + 0.5) / self.n_groups)[groups]
        integers = (rows if groups is None else groups).astype(np.uint64)
        return hash_to_uniform(integers + np.uint64((self.seed + 1) << 40 & 2**64 - 1))

    @property
    def _strata(self) -> Array:
        assert self.input_rows is not None
        y, _, weighted_rows = self.input_rows
        return y if weighted_rows is None else y[weighted_rows]

    @cached_property
    def _in_memory_keys(self) -> Floats:
        """Keys that are stratified by class or by target value, unless a hash suffices.

        A small table's rows are ranked by their contents, so that its folds do not depend on the
        order of rows or columns, on units, or on the names of the classes.
        """
        design, strata, order = self._get_problem().design, self._strata, np.arange(self.n_rows)
        if self.has_groups:
            return self._hash_rows(order, self._get_problem().metadata.groups)
        if self.n_rows <= MAX_STRATIFIED_ROWS:
            theta = np.append(0.0, np.ones(design.n_columns - 1))
            row_sums = design.multiply(theta[None])[:, 0] - theta @ design.mean
            order = np.lexsort([row_sums.round(6), strata])
        elif self._rarest_class_count >= MIN_VALIDATION_CLASS_ROWS:
            return self._hash_rows(order, None)
        keys = np.empty(self.n_rows)
        for label in [None] if self.class_counts is None else np.unique(strata):
            rows = order if label is None else order[strata[order] == label]
            rng = np.random.default_rng([self.seed, len(rows)])
            blocks = np.tile(np.arange(DEFAULT_N_FOLDS), (-(-len(rows) // DEFAULT_N_FOLDS), 1))
            folds = rng.permuted(blocks, axis=1).ravel()
            keys[rows] = (folds + rng.random(len(folds)))[: len(rows)] / DEFAULT_N_FOLDS
        return keys

    @cached_property
    def _user_splits(self) -> list[Split]:
        """The splits of `cv`, as indices into the problem's rows."""
        from sklearn.model_selection import GroupKFold, check_cv

        assert self.input_rows is not None
        (y, groups, weighted_rows), name = self.input_rows, format_parameter("cv")
        indices = np.full(len(y), -1)
        indices[slice(None) if weighted_rows is None else weighted_rows] = np.arange(self.n_rows)
        try:
            if groups is not None and isinstance(self.cv, Integral):
                cv = GroupKFold(self.cv)
            elif isinstance(self.cv, Integral) and (originals := self.originals) is not None:
                cv, groups = GroupKFold(self.cv), np.append(originals, -1)[indices]
            else:
                cv = check_cv(self.cv, y, classifier=self.class_counts is not None)
            pairs = [
                (indices[np.asarray(train)], indices[np.asarray(validation)])
                for train, validation in cv.split(indices[:, None], y, groups)
            ]
        except (ValueError, IndexError) as error:
            raise ParameterError(f"{name} cannot split the rows: {error}", "cv", self.cv) from error
        if not pairs:
            message = f"{name} gave no folds. If it is an exhausted generator, pass a list."
            raise ParameterError(message, "cv", self.cv)
        splits = [
            self._move_untrained_classes(Split(train[train >= 0], validation[validation >= 0]))
            for train, validation in pairs
        ]
        return [split for split in splits if len(split.train) and len(split.validation)]

    def _move_untrained_classes(self, split: Split) -> Split:
        """Move the rows of each class that the training set lacks into it."""
        if self.class_counts is None:
            return split
        (train, validation), strata = split, self._strata
        is_moved = (np.bincount(strata[train], minlength=len(self.class_counts)) == 0)[strata]
        return Split(np.append(train, np.flatnonzero(is_moved)), validation[~is_moved[validation]])


def _make_fixed_fold(split: Split) -> Fold:
    return Fold(lambda partition: split)
