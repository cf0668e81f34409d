"""Predictions for rows that played no part in encoding, tuning or the choice of threshold.

Folds are planned, and the data is checked, on a subsample. In memory, that is all the rows.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from lineal._utils.labels import factorize
from lineal._utils.progress import report_progress
from lineal._utils.types import ArrayLike, Indices, TableLike
from lineal._utils.validation import as_real, as_weights, check_row_order
from lineal.evaluation import splits
from lineal.evaluation.adapters import Predictor, get_final_step, get_formula_text
from lineal.evaluation.data_warnings import (
    compute_row_keys,
    count_copies,
    describe_duplicates,
    detect_leakage,
)
from lineal.evaluation.predict import TargetPredictions, predict_targets
from lineal.evaluation.predictions import Predictions, encode_groups, infer_positive_index
from lineal.evaluation.subsample import as_labeled_data, draw_subsample, take_dataset_rows
from lineal.exceptions import (
    DataWarning,
    InMemoryRequiredError,
    InputError,
    RowError,
    SeparationError,
    format_names,
)
from lineal.formula import Formula
from lineal.model import any_scale
from lineal.model_selection.copies import detect_partitioned_copies, find_copies, has_many_copies
from lineal.partitions import Dataset, InMemory, Partitions
from lineal.thresholds import ThresholdWarning


class TrainingRows(NamedTuple):
    """Labeled rows. In memory they are validated, and groups and times are integer codes."""

    data: Partitions[Dataset]
    time: Indices | None = None

    @classmethod
    def from_inputs(
        cls,
        X: TableLike,
        y: TableLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        formulas: Sequence[Formula] = (),
    ) -> "TrainingRows":
        check_row_order(X=X, y=y, time=time)
        data = as_labeled_data(X, y, sample_weight, offset, groups, formulas)
        if not isinstance(data, InMemory):
            if time is None:
                return cls(data)
            raise InMemoryRequiredError(
                "Splitting by time sorts the rows, which needs them in memory. Give the later rows "
                "as test rows instead."
            )
        X, y, sample_weight, offset, groups = data.partition
        n_rows = len(data.partition.y)
        offset = None if offset is None else as_real(offset, "offset")
        for name, values in (("X", X), ("offset", offset)):
            size = n_rows if values is None else (getattr(values, "shape", ()) or [len(values)])[0]
            if size != n_rows:
                raise InputError(f"{name} has {size} rows, but y has {n_rows}. Give the same rows.")
        weight, groups = as_weights(sample_weight, n_rows), encode_groups(groups, n_rows)
        time = None if time is None else _rank_times(time, n_rows)
        return cls(InMemory(Dataset(X, y, weight, offset, groups)), time)

    @contextmanager
    def locate_undefined_values(self, estimator: BaseEstimator) -> Iterator[None]:
        """Make an error about a formula's value name its row in these rows, not in a fold."""
        try:
            yield
        except RowError:
            if get_formula_text(estimator) is not None:
                fit_clone(estimator, TrainingRows(self.data))
            raise

    def take(self, select: splits.RowSelector) -> "TrainingRows":
        """Return the rows that `select` picks from each partition."""
        data = self.data.map_with_index(lambda d, index: take_dataset_rows(d, select(d, index)))
        if (time := self.time) is None:
            return TrainingRows(data)
        return TrainingRows(data, self.data.map_with_index(select).reduce(lambda rows: time[rows]))


def _rank_times(time: ArrayLike, n_rows: int) -> Indices | None:
    distinct, codes = factorize(time, "time")
    if distinct.dtype.kind in "US":  # in alphabetical order, 10 May comes before 9 May
        try:
            time = distinct.astype("datetime64")[codes]
        except ValueError:
            raise InputError(
                f"time holds text such as {format_names(distinct[:2])}, whose order is unknown. "
                "Give numbers or dates."
            ) from None
    return encode_groups(time, n_rows, "time")


class ValidationResult(NamedTuple):
    predictions: TargetPredictions
    scheme: str  # a sentence on how the rows were held out
    data_warnings: list[str]
    model: Predictor | None = None  # fitted on all the rows, if there was a separate test set


def fit_clone(estimator: BaseEstimator, rows: TrainingRows) -> BaseEstimator:
    """Fit a clone, whose own tuning keeps groups together or looks only forward in time."""
    model = clone(estimator)
    final_step, prefix = get_final_step(model), _get_final_step_prefix(model)
    if (time := rows.time) is not None:
        rows = rows.take(lambda *_: time.argsort(kind="stable"))
        if "cv" in final_step.get_params(deep=False) and (cv := _split_forward(np.sort(time))):
            final_step.set_params(cv=cv)
    if not isinstance(rows.data, InMemory):
        return model.fit(rows.data, None)
    X, y, weight, offset, groups = rows.data.partition
    params = {"sample_weight": weight, "offset": offset}
    # With two groups in all, a training fold has only one.
    if groups is not None and np.ptp(groups) > 0 and has_fit_parameter(final_step, "groups"):
        params["groups"] = groups
    # Routing would reject the prefix, which needs no requests from the pipeline's other steps.
    with config_context(enable_metadata_routing=False) if prefix else nullcontext():
        return model.fit(X, y, **{prefix + k: v for k, v in params.items() if v is not None})


def _get_final_step_prefix(model: BaseEstimator) -> str:
    """Return the prefix that sends an argument of `fit` to the last step of nested pipelines."""
    if not hasattr(model, "steps"):
        return ""
    name, step = model.steps[-1]
    return f"{name}__{_get_final_step_prefix(step)}"


def _split_forward(sorted_times: Indices) -> list[tuple[Indices, Indices]]:
    """Return folds that validate on later rows, and keep equal times together."""
    rows, n_blocks = np.arange(len(sorted_times)), splits.FOLD_COUNT + 1
    block_starts = sorted_times[np.arange(1, n_blocks) * len(rows) // n_blocks]
    starts = np.unique(np.append(sorted_times.searchsorted(block_starts), len(rows)))
    return [(rows[:start], rows[start:stop]) for start, stop in pairwise(starts) if start]


def cross_validate(
    estimator: BaseEstimator, rows: TrainingRows, test: Partitions[Dataset] | None = None
) -> ValidationResult:
    """Predict each fold with a clone fitted on the others; or `test`, with one fitted on all."""
    table_rows = class_codes = classes = pos_label = None
    if isinstance(rows.data, InMemory):
        _, y, weight, *_ = rows.data.partition
        table_rows = nonzero = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
        rows = rows if len(nonzero) == len(y) else rows.take(lambda *_: nonzero)
    else:
        _check_supports_partitions(estimator)
    subsample = draw_subsample(rows.data)
    dataset = subsample.dataset
    if table_rows is not None and is_classifier(estimator):  # every fold must agree on these
        classes, class_codes = factorize(dataset.y, "y")
        if len(classes) == 2 and getattr(get_final_step(estimator), "pos_label", None) is None:
            class_weights = np.bincount(class_codes, dataset.sample_weight)
            pos_label = classes.tolist()[infer_positive_index(classes, class_weights)]
    messages = detect_leakage(dataset, get_formula_text(estimator))

    if test is not None:
        report_progress("Fitting")
        model = fit_clone(estimator, rows)
        targets = predict_targets(model, test, pos_label=pos_label, training=rows.data)
        test_sample = draw_subsample(test)
        copy_count = count_copies(dataset, test_sample.dataset)
        is_complete = subsample.is_complete and test_sample.is_complete
        messages += describe_duplicates(copy_count, len(test_sample.row_indices), is_complete)
        return ValidationResult(targets, "The test rows were not used in the fit.", messages, model)

    originals = None if dataset.X is None else find_copies(compute_row_keys(dataset))
    groups, can_group_copies = dataset.groups, dataset.groups is None and rows.time is None
    if table_rows is None:
        n_rows = int(subsample.partition_starts[-1])
        filled = rows.data.select((np.diff(subsample.partition_starts) > 0).tolist())
        if can_group_copies and detect_partitioned_copies(filled, compute_row_keys, n_rows):
            originals, (folds, scheme) = None, splits.plan_holdout_of_copies(subsample)
        else:
            folds, scheme = splits.plan_hashed_holdout(subsample)
    elif can_group_copies and originals is not None:
        groups = originals if has_many_copies(originals) else None  # for the intervals
        folds, scheme = splits.plan_folds(len(table_rows), class_codes, originals, None, "copies")
    else:
        folds, scheme = splits.plan_folds(len(table_rows), class_codes, groups, rows.time)
    predict = partial(predict_targets, pos_label=pos_label, extra_classes=classes)
    results, failures = _run_folds(estimator, rows, folds, class_codes, predict)
    if originals is not None:
        count = sum(np.isin(originals[f.validation], originals[f.train]).sum() for f, _ in results)
        validated_count = sum(len(fold.validation) for fold, _ in results)
        messages += describe_duplicates(int(count), validated_count, subsample.is_complete)
    if failures:
        messages.append(
            f"{len(failures)} of {len(folds)} folds could not be evaluated, because "
            f"{failures[0]}. The metrics exclude those rows."
        )
    targets = results[0][1]  # partitioned data has one fold
    if table_rows is not None:
        by_target = [[t[k].reduce(lambda p: p) for _, t in results] for k in range(len(targets))]
        targets = [_merge_folds(t, groups, rows.time, table_rows) for t in by_target]
    return ValidationResult(targets, scheme, messages)


def _check_supports_partitions(estimator: BaseEstimator) -> None:
    from lineal.estimators.base import BaseLinearEstimator

    if not isinstance(estimator, BaseLinearEstimator):
        raise InMemoryRequiredError(
            f"A {type(estimator).__name__} cannot be fitted on partitioned data. Use a lineal "
            "estimator, or fit it yourself and pass it to evaluate."
        )


def _run_folds(
    estimator: BaseEstimator,
    rows: TrainingRows,
    folds: list[splits.Fold],
    class_codes: Indices | None,
    predict: Callable[..., TargetPredictions],
) -> tuple[list[tuple[splits.Fold, TargetPredictions]], list[str]]:
    """Return the folds that could be fitted, with their predictions, and why the others failed."""
    results: list[tuple[splits.Fold, TargetPredictions]] = []
    failures: list[str] = []
    for index, fold in enumerate(folds):
        report_progress("Cross-validating", index, len(folds))
        if not len(fold.train) or (class_codes is not None and not np.ptp(class_codes[fold.train])):
            failures.append("the training rows had fewer than two classes or groups")
            continue
        train = rows.take(fold.select_train)
        try:
            with warnings.catch_warnings(), any_scale():
                warnings.simplefilter("ignore", ThresholdWarning)  # the fit on all rows gives it
                if results:  # the first fold's notes stand for all
                    warnings.simplefilter("ignore", DataWarning)
                model = fit_clone(estimator, train)
                # Every fold has categories and ranges that the others lack.
                warnings.simplefilter("ignore", UserWarning)
                targets = predict(model, rows.data, fold.select_validation, training=train.data)
            results.append((fold, targets))
        except SeparationError:
            if len(failures) == len(folds) - 1:
                raise
            failures.append("a column separated the classes in the training rows")
    report_progress("Cross-validating", len(folds), len(folds))
    if not results:
        raise InputError(f"No rows can be held out: {failures[0]}. Add rows, or give test rows.")
    return results, failures


def _merge_folds(
    folds: list[Predictions], groups: Indices | None, time: Indices | None, table_rows: Indices
) -> Partitions[Predictions]:
    """Concatenate one target's folds, with group codes and row indices for the whole table."""
    merged = Predictions.concatenate(folds)
    rows = merged.row_indices
    if groups is not None:
        groups = encode_groups(groups[rows], len(rows))
    elif time is not None:
        groups = splits.assign_periods(time[rows])
    return InMemory(replace(merged, groups=groups, row_indices=table_rows[rows]))
