"""The regularization path: coefficients and validation loss as functions of alpha."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lineal._utils.parallel import count_threads, parallel_map
from lineal._utils.progress import report_progress
from lineal._utils.types import ArrayLike, Floats, TableLike
from lineal._utils.validation import check_number
from lineal.estimators.base import BaseLinearEstimator
from lineal.estimators.fit import fit_targets
from lineal.estimators.params import validate_params
from lineal.estimators.polynomial_units import UnitConversion
from lineal.estimators.prepare import FitInputs, prepare_fit
from lineal.estimators.record import compute_coefficients
from lineal.estimators.separability import check_separation
from lineal.estimators.target_fit import TargetFit, check_convergence
from lineal.exceptions import InputError, InputTypeError
from lineal.model_selection import Auto, alpha_grid
from lineal.model_selection.alpha_grid import Grid, search_grid
from lineal.model_selection.scorers import make_scorer
from lineal.model_selection.tuning import Hyperparameters, build_validation_curves
from lineal.partitions import Dataset
from lineal.preprocessing.basis import Additive
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.path_solver import PathSolver
from lineal.solvers.result import Status


@dataclass(frozen=True, eq=False)
class Path:
    """The result of `lineal.path`.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        In decreasing order.
    coef : ndarray of shape (n_alphas, n_features) or (n_alphas, n_outputs, n_features)
        In the units of X. It has three dimensions for a 2-D `y` or more than two classes.
    intercept : ndarray of shape (n_alphas,) or (n_alphas, n_outputs)
        The intercept at each `alpha`.
    held_out : ndarray of shape (n_alphas,)
        The cross-validated loss or metric. Lower is better, so a metric such as accuracy is
        negated. NaN with ``held_out=False``.
    std_err : ndarray of shape (n_alphas,)
        The standard error of `held_out`.
    alpha : float
        The value that the estimator's `Auto.rule` selects. NaN with ``held_out=False``.
    feature_names : list of str
        A name for each coefficient.
    metric : str
        The name of what `held_out` measures.
    deviations : ndarray of shape (n_features,)
        The weighted standard deviation of each feature.
    """

    alphas: Floats
    coef: Floats
    intercept: Floats
    held_out: Floats
    std_err: Floats
    alpha: float
    feature_names: list[str]
    metric: str
    deviations: Floats


def path(
    estimator: BaseLinearEstimator,
    X: TableLike,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    alphas: int | Sequence[float] | Floats = 100,
    held_out: bool = True,
    groups: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> Path:
    """Compute the regularization path: coefficients and validation loss along `alpha`.

    Each fit is warm-started from the previous one, and meets the estimator's `tol`.

    Parameters
    ----------
    estimator : LinearRegressor or LinearClassifier
        Supplies every parameter but a numeric `alpha`. It is not modified.
    X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
        The training data.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The target.
    sample_weight : array-like of shape (n_samples,), default=None
        Relative row weights.
    alphas : int or sequence of float, default=100
        The number of values, or the positive values themselves. With a number, the estimator's
        `Auto.values` are used if it has any. A lasso path starts where every coefficient is 0,
        and ends at 1e-4 of that, or 1e-2 with more columns than rows.
    held_out : bool, default=True
        Whether to estimate the validation loss by cross-validation.
    groups : array-like of shape (n_samples,), default=None
        Rows with the same label are in the same fold.
    offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Added to the linear predictor.

    Returns
    -------
    Path
        With `alphas`, `coef`, `intercept`, `held_out`, `std_err`, the selected `alpha`,
        `feature_names`, `metric` and `deviations`.

    Raises
    ------
    ValueError
        With ``firth=True``, or an L0 penalty whose `k` is "auto".

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> lasso = lineal.LinearRegressor(penalty="l1")
    >>> path = lineal.path(lasso, X, X @ [3.0, 1.0, 0.0], alphas=[10, 2, 0.1])
    >>> (path.coef != 0).sum(axis=1).tolist(), path.alpha
    ([0, 1, 2], 0.1)
    """
    if not isinstance(estimator, BaseLinearEstimator):
        message = f"path needs a LinearRegressor or a LinearClassifier, not {estimator!r}."
        raise InputTypeError(message)
    auto = estimator.alpha if isinstance(estimator.alpha, Auto) else Auto()
    params = validate_params(estimator.get_params(deep=False) | {"alpha": auto}, estimator._task)
    if params.firth or params.penalty.subset_size == "auto":
        raise InputError("A path varies only alpha: use firth=False, and give L0 a number for k.")
    if isinstance(params.expand, Additive):
        message = "expand='auto' has a penalty for each term, so it has no path along alpha."
        raise InputError(f"{message} Use expand='splines'.")
    data = Dataset(X, y, sample_weight, offset, groups)
    with estimator._limit_threads():
        inputs = prepare_fit(params, data)
        spec = inputs.spec
        if params.loss.needs_auxiliary_estimate:  # fix it at its value in the tuned fit
            loss, *others = (fit.problem.loss for fit in fit_targets(prepare_fit(params, data)))
            loss = loss if all(other == loss for other in others) else spec.problem.loss
            spec = replace(spec, problem=spec.problem.copy_with(loss=loss))
        values = _resolve_alphas(spec, alphas, auto)
        coef = _solve_path(inputs, spec, values)
        names, stds = inputs.model.feature_names, spec.problem.design.std
        if conversion := UnitConversion.find(inputs):
            coef, names = conversion.convert_coefficients(coef), conversion.encoder.feature_names
            stds = conversion.compute_feature_stds(spec.problem)
        estimates, selected = np.full((len(values), 2), np.nan), np.nan
        if held_out:
            scorer, grid = make_scorer(auto.metric, inputs.model), Grid(list(values))
            [curve] = build_validation_curves(spec, inputs.splitter, scorer, per_output=False)
            selected, by_alpha = search_grid(curve.estimate_loss, grid, auto.rule, exhaustive=True)
            estimates = np.array([by_alpha[alpha] for alpha in values])
    coef = coef[:, 0] if spec.problem.n_outputs == 1 and inputs.target.y_is_1d else coef
    metric = getattr(auto.metric, "__name__", auto.metric) or f"{spec.problem.loss.name} loss"
    return Path(
        alphas=values,
        coef=coef[..., 1:],
        intercept=coef[..., 0],
        held_out=estimates[:, 0],
        std_err=estimates[:, 1],
        alpha=float(selected),
        feature_names=names,
        metric=str(metric),
        deviations=stds,
    )


def _resolve_alphas(spec: FitSpec, alphas: int | Sequence[float] | Floats, auto: Auto) -> Floats:
    """Return the values of alpha in decreasing order."""
    auto = Auto(values=list(np.asarray(alphas, object))) if np.ndim(alphas) else auto
    if auto.values is not None:
        return np.sort(auto.values)[::-1]
    expected = "a count from 1, or a list"
    count = int(check_number("alphas", alphas, expected, lambda x: x >= 1, integer=True))
    grid, design = alpha_grid.build_alpha_grid(spec), spec.problem.design
    start = grid.values[grid.start]
    if not spec.problem.penalty.lasso.any():
        return start * np.geomspace(1e3, 1e-5, count)
    min_ratio = 1e-2 if design.n_columns > design.n_rows else 1e-4
    l2_dominance = alpha_grid.compute_l2_dominance(spec.problem, start)
    return np.geomspace(start, start / l2_dominance * min_ratio, count)


def _solve_path(inputs: FitInputs, spec: FitSpec, alphas: Floats) -> Floats:
    """Return the intercepts and coefficients, of shape (alphas, outputs, 1 + features)."""
    spec = replace(spec, stopping=replace(spec.stopping, to_machine_precision=False))
    outputs = list(range(spec.problem.n_outputs))
    coef = np.empty((len(alphas), len(outputs), spec.problem.design.n_columns))
    n_threads = min(count_threads(spec.serial_work), 2)  # each solves every other alpha

    def solve_from(start: int) -> None:
        solver = PathSolver(spec, many_alphas=True)
        for index in range(start, len(alphas), n_threads):
            if start == 0:
                report_progress("Fitting the path", index, len(alphas))
            result, values = solver.solve(alphas[index]), Hyperparameters(alphas[index])
            fit = TargetFit(outputs, values, spec, solver.solved_problem, result)
            if result.status is not Status.CONVERGED:
                check_separation(inputs, fit)
            check_convergence(inputs.params, result)
            coef[index] = compute_coefficients(inputs, fit)

    parallel_map(solve_from, range(n_threads), spec.serial_work)
    return coef
