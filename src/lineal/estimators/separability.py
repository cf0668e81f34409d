"""Separation: data on which an unpenalized likelihood has no maximum."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lineal._utils.parallel import limit_threads
from lineal._utils.types import ArrayLike, Indices, TableLike
from lineal.estimators.params import ValidatedParams, check_flag
from lineal.estimators.prepare import FitInputs, prepare_fit
from lineal.estimators.target_fit import TargetFit
from lineal.exceptions import ConvergenceError, SeparationError, format_names, format_parameter
from lineal.inference.recession_cone import SeparationCheckInconclusive
from lineal.inference.separation import find_separating_features, find_unconstrained_coefficients
from lineal.losses import Logistic
from lineal.model import Model
from lineal.partitions import Dataset
from lineal.preprocessing.basis import Additive
from lineal.solvers.path_solver import PathSolver

_INCONCLUSIVE = "There are too many unpenalized features to decide whether they separate the rows."


def is_separable(X: TableLike, y: ArrayLike, *, fit_intercept: bool = True) -> bool:
    """Return whether the classes are completely or quasi-completely separated.

    If they are, logistic regression with ``alpha=0`` has no finite solution, and raises
    `SeparationError`. Quasi-complete separation allows rows on the boundary.

    Parameters
    ----------
    X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
        The features, as `LinearClassifier.fit` takes them.
    y : array-like of shape (n_samples,)
        The labels, of two or more classes.
    fit_intercept : bool, default=True
        If False, the boundary must pass through the origin.

    Returns
    -------
    bool
        True if some direction classifies some rows without error, and none wrongly.

    Raises
    ------
    ConvergenceError
        If the linear program that decides it takes over 30 seconds.

    Examples
    --------
    >>> import lineal
    >>> lineal.is_separable([[0], [1], [2], [3]], [0, 0, 1, 1])
    True
    >>> lineal.is_separable([[0], [1], [2], [3]], [0, 1, 0, 1])
    False
    """
    fit_intercept = check_flag("fit_intercept", fit_intercept)
    params = ValidatedParams("classification", Logistic(), alpha=0.0, fit_intercept=fit_intercept)
    with limit_threads():
        solver = PathSolver(prepare_fit(params, Dataset(X, y)).spec, is_penalized=False)
        result = solver.solve(0.0)
        iterate = result.iterate or solver.solved_problem.evaluate(result.theta)
        try:
            features = find_separating_features(solver.solved_problem, iterate, minimal=False)
        except SeparationCheckInconclusive:
            raise ConvergenceError(f"{_INCONCLUSIVE} Use fewer columns.") from None
    return features is not None


def check_separation(inputs: FitInputs, fit: TargetFit) -> None:
    """Raise SeparationError if the objective has no minimizer."""
    is_exempt = inputs.params.firth or fit.spec.validation_mask is not None  # both stay finite
    if is_exempt or find_unconstrained_coefficients(fit.problem) is None:
        return
    for problem, result in fit.split_outputs():
        iterate = result.iterate or problem.evaluate(result.theta)
        try:
            features = find_separating_features(problem, iterate)
        except SeparationCheckInconclusive:
            message = f"{_INCONCLUSIVE} Use {format_parameter('alpha', 'auto')}."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
            continue
        if features is not None:
            names = _get_display_names(inputs.model, features)
            raise SeparationError(_format_message(inputs.params, fit, names))


def _get_display_names(model: Model, features: Indices) -> list[str]:
    """Return each feature's name, but the column's name for several features of one column."""
    names, features, encoder = model.feature_names, np.sort(features), model.encoder
    if encoder is None:
        return [names[j] for j in features]
    columns, first, counts = np.unique(
        encoder.source_indices[features], return_index=True, return_counts=True
    )
    return [
        names[feature] if count == 1 else encoder.source_names[column]
        for column, feature, count in zip(columns, features[first], counts, strict=True)
    ]


def _format_message(params: ValidatedParams, fit: TargetFit, names: list[str]) -> str:
    loss, is_single = fit.problem.loss, len(names) == 1
    features = format_names(names) + ("" if is_single else " together")
    cause = f"The classes are separated by {features}: some rows can be predicted without error"
    if not loss.link_function.gives_probabilities:
        cause = f"Rows where y is always 0 are separated from the rest by {features}"
    if loss.target_domain == "proportion":
        cause = f"Rows where y is always 0 or always 1 are separated from the rest by {features}"
    hints = [f"Drop {'that column' if is_single else 'one of those columns'} or merge rare levels"]
    if fit.hyperparameters.alpha > 0:
        hints.append(f"penalize every coefficient, as {format_parameter('penalty', 'l2')} does")
    else:
        hints.append(f"use a penalty ({format_parameter('alpha', 'auto')})")
        has_smooths = params.formula is not None and params.formula.has_smooths
        if loss.supports_firth and not (has_smooths or isinstance(params.expand, Additive)):
            hints.append(f"use {format_parameter('firth', True)}")
    return (
        f"{cause}, so the likelihood has no maximum and coefficients grow without bound. "
        f"{', or '.join(hints)}."
    )
