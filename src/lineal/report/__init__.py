"""Reports that evaluate models: metrics with confidence intervals, a baseline and diagnostics."""

from collections.abc import Iterable, Mapping
from functools import partial

from lineal._utils.formatting import quote_label
from lineal._utils.types import ArrayLike, TableLike
from lineal.evaluation.adapters import Predictor, get_record, list_target_formulas
from lineal.evaluation.assessment import Assessment
from lineal.evaluation.comparison import compare_models
from lineal.evaluation.intervals import EvaluationSet
from lineal.evaluation.predict import predict_targets
from lineal.evaluation.subsample import as_labeled_data
from lineal.evaluation.training_rows import detect_training_rows
from lineal.exceptions import InputError, InputTypeError
from lineal.partitions import Dataset, Partitions
from lineal.report.comparison import Comparison
from lineal.report.single import Report
from lineal.schema.frames import is_frame

__all__ = ["Comparison", "Report", "compare", "evaluate", "held_out"]


def evaluate(
    model: Predictor,
    X: TableLike,
    y: TableLike = None,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    pos_label: object = None,
) -> Report:
    """Evaluate a fitted model on a test set, against a baseline and with confidence intervals.

    Parameters
    ----------
    model : estimator
        A fitted lineal or scikit-learn model, or a pipeline that ends in one.
    X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
        Rows that the model was not fitted on. It may be a Dask array or frame.
    y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        The true values. By default, the left side of the model's `formula`.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. Rows of weight 0 are excluded.
    offset : array-like, optional
        Passed to a model that was fitted with an offset. The baseline uses it too.
    groups : array-like of shape (n_rows,), optional
        Rows of one group are not treated as independent, which widens the intervals.
    pos_label : label, optional
        The positive class of a binary classifier. By default the model's; else yes, true or 1;
        else the minority class.

    Returns
    -------
    Report
        The metrics, the verdict and the diagnostics.

    See Also
    --------
    lineal.report.held_out : Cross-validate an unfitted estimator.
    lineal.compare : Evaluate several models against each other.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = X @ [2, 1, 0.5]
    >>> model = lineal.LinearRegressor(alpha=0).fit(X[:100, :2], y[:100])
    >>> report = lineal.evaluate(model, X[100:, :2], y[100:])
    >>> report.figures["rmse"].standing
    'better'
    """
    data = as_labeled_data(X, y, sample_weight, offset, groups, list_target_formulas([model]))
    targets = predict_targets(model, data, pos_label=pos_label)
    assessments = [Assessment.from_rows(EvaluationSet(target)) for target in targets]
    alarms = detect_training_rows(assessments[0].rows, get_record(model))
    return Report(assessments, model, alarms=alarms)


def compare(
    models: Mapping[str, Predictor] | Iterable[Predictor],
    X: TableLike,
    y: TableLike = None,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    pos_label: object = None,
) -> Comparison:
    """Evaluate fitted models against each other, with differences paired on the same rows.

    Models are ranked by AUC for two classes, by accuracy for more, and for regression by the
    metric of their loss if they share one, or else by RMSE.

    Parameters
    ----------
    models : list or dict of estimators
        At least two fitted lineal or scikit-learn models, all classifiers or all regressors. A
        dict's keys name them; in a list, their classes do.
    X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
        Rows that no model was fitted on. It may be a Dask array or frame.
    y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        The true values. By default, the left side of the model's `formula`.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. Rows of weight 0 are excluded.
    offset : array-like, optional
        Passed to those models that were fitted with an offset.
    groups : array-like of shape (n_rows,), optional
        Rows of one group are not treated as independent, which widens the intervals.
    pos_label : label, optional
        The positive class of binary classifiers. By default the first model's.

    Returns
    -------
    Comparison
        Each model's metrics, and the differences for each pair of models.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> X, y = X[:, :2], X @ [2, 1, 0.5]
    >>> models = {
    ...     "ols": lineal.LinearRegressor(alpha=0).fit(X[:100], y[:100]),
    ...     "ridge": lineal.LinearRegressor(alpha=5).fit(X[:100], y[:100]),
    ... }
    >>> lineal.compare(models, X[100:], y[100:]).verdict.split(".")[0]
    "'ols' is better than 'ridge' on RMSE"
    """
    if hasattr(models, "predict"):
        raise InputTypeError("compare takes a list or dict of models. For one model, use evaluate.")
    if isinstance(models, Mapping):
        names, fitted = [str(name) for name in models], list(models.values())
    else:
        fitted = list(models)
        names = [type(model).__name__ for model in fitted]
    if len(fitted) < 2:
        raise InputError("compare needs at least two models. For one model, use evaluate.")
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names, 1)]
    data = as_labeled_data(X, y, sample_weight, offset, groups, list_target_formulas(fitted))
    by_name = dict(zip(names, fitted, strict=True))
    comparisons = compare_models(by_name, data, pos_label)
    alarms = [
        f"{quote_label(name)}: {message}"
        for name, assessment in comparisons[0].models.items()
        for message in detect_training_rows(assessment.rows, get_record(by_name[name]))
    ]
    return Comparison(comparisons, alarms)


def held_out(
    estimator: Predictor,
    X: TableLike,
    y: TableLike = None,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    test: tuple[TableLike, TableLike] | Mapping[str, TableLike] | Partitions[Dataset] | None = None,
) -> Report:
    """Cross-validate an unfitted estimator, and report as `evaluate` does.

    Clones of the estimator predict rows that played no part in their encoding, tuning or choice of
    threshold. A small table gets 5-fold cross-validation. From about 20,000 rows, and for
    partitioned data, 20% of the rows are held out once.

    Parameters
    ----------
    estimator : estimator
        A lineal or scikit-learn estimator. It is cloned, and is not modified.
    X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
        The features. For a lineal estimator it may be a Dask array or frame.
    y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        The target. By default, the left side of the estimator's `formula`.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights, for the fits and the metrics. Rows of weight 0 are excluded.
    offset : array-like, optional
        Added to the linear predictor, in the model and in the baseline.
    groups : array-like of shape (n_rows,), optional
        Rows of one group are held out together.
    time : array-like of shape (n_rows,), optional
        Numbers or dates. Later rows are then predicted from earlier ones.
    test : tuple or dict, optional
        A test set to use in place of folds: ``(X, y)``, or a dict of ``X``, ``y`` and any of
        ``sample_weight``, ``offset`` and ``groups``.

    Returns
    -------
    Report
        With `test`, its `model` is the clone that was fitted on all of `X`. Otherwise that is
        None, and `Report.with_model` adds one.

    Raises
    ------
    ValueError
        If no rows can be held out; or if the data is partitioned, and there is a `time` or the
        estimator is not lineal's.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> report = lineal.report.held_out(lineal.LinearRegressor(alpha=0), X[:, :2], X @ [2, 1, 0.5])
    >>> report.how
    'The predictions come from 5-fold cross-validation.'
    """
    from lineal.evaluation.cross_validate import TrainingRows, cross_validate  # loads scikit-learn

    formulas = list_target_formulas([estimator])
    if not (test is None or isinstance(test, Partitions)):
        label = partial(as_labeled_data, formulas=formulas)
        if formulas and is_frame(test):
            test = label(test)
        else:
            test = label(**test) if isinstance(test, Mapping) else label(*test)
    rows = TrainingRows.from_inputs(X, y, sample_weight, offset, groups, time, formulas)
    with rows.locate_undefined_values(estimator):
        result = cross_validate(estimator, rows, test)
    assessments = [Assessment.from_rows(EvaluationSet(target)) for target in result.predictions]
    alarms = result.data_warnings or detect_training_rows(
        assessments[0].rows, get_record(result.model)
    )
    return Report(assessments, result.model, result.scheme, alarms)
