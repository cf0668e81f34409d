"""Linear regression."""

from __future__ import annotations

from typing import Literal, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lineal import metrics
from lineal._utils.types import ArrayLike, Floats, TableLike
from lineal._utils.validation import check_row_order
from lineal.estimators.base import BaseLinearEstimator, supports_partial_fit
from lineal.estimators.params import ExpansionName, PenaltyName, RandomState, find_loss
from lineal.estimators.targets import validate_target
from lineal.losses import Loss
from lineal.model_selection import Auto
from lineal.model_selection.splitters import CVParameter
from lineal.partitions import Dataset, is_dask
from lineal.penalties import Penalty
from lineal.preprocessing.basis import ExpansionParams
from lineal.solvers import GD
from lineal.solvers.selection import SolverName

LossName = Literal[
    "squared",
    "huber",
    "absolute",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "negative_binomial",
    "binomial",
]


class LinearRegressor(RegressorMixin, BaseLinearEstimator):  # type: ignore[misc]
    """Linear regression with a choice of loss and penalty. By default, ridge with a tuned `alpha`.

    It minimizes::

        weighted mean of loss(y, X @ coef + intercept + offset)  +  alpha * penalty(coef)

    X may be an array, a sparse matrix, or a frame with categories, dates, text and missing values.
    The estimator works in scikit-learn's `Pipeline` and `GridSearchCV`, and has its `get_params`,
    `set_params` and metadata routing. Each parameter that takes a name also takes an object, or a
    name with arguments: ``"huber(delta=2)"`` is ``lineal.losses.Huber(delta=2)``.

    Parameters
    ----------
    loss : str or Loss, default="squared"
        The loss of each row: one of these names, or an object from `lineal.losses`, which may be
        your own subclass of `Loss`.

        - "squared": least squares, (y - prediction)² / 2.
        - "huber": robust regression. Its `delta` is estimated from the residuals unless given.
        - "absolute": median regression.
        - "quantile": quantile regression, as in ``"quantile(0.9)"``.
        - "poisson", "gamma", "tweedie": generalized linear models with a log link, for counts,
          positive values, and non-negative values with exact zeros.
        - "negative_binomial": overdispersed counts. ``loss_.theta`` is estimated unless given.
        - "binomial": proportions, with the number of trials as `sample_weight`.
    penalty : {"l2", "l1", "elastic_net", "group_lasso", "mcp", "l0"} or Penalty, default="l2"
        The regularization term. Objects from `lineal.penalties` also take a weight and bounds
        for each feature. For no penalty, use ``alpha=0``.

        - "l2": ridge.
        - "l1": the lasso, which sets some coefficients to 0.
        - "elastic_net": a mix of the two, as in ``"elastic_net(l1_ratio=0.3)"``.
        - "group_lasso": selects groups of features, by default those of one column.
        - "mcp": selects features, and shrinks large coefficients less than the lasso.
        - "l0": best-subset selection of at most `k` features, with a ridge term.
    alpha : float, "auto" or Auto, default="auto"
        The regularization strength, 0 or more. The loss is a mean, so `alpha` does not depend on
        the number of rows. "auto" tunes it by cross-validation, and `lineal.Auto` sets the
        metric, rule and candidates. 0 is the unpenalized fit, for which `summary` gives standard
        errors and tests.
    solver : str, GD or SGD, default="auto"
        "auto" selects by the loss, the penalty and the shape, density and conditioning of X.

        - Squared loss with L2: "cholesky", "qr", "svd", "cg" or "lsmr".
        - A smooth loss with L2: "newton", "lbfgs" or "newton_cg".
        - A smooth loss with any penalty: "prox_newton".
        - A nonsmooth loss: "interior_point", "dual_descent" or "multipliers".
        - Any convex fit: "gd" or "sgd", whose parameters are in `lineal.solvers`. `partial_fit`
          requires "sgd".
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is never penalized.
    standardize : bool or "auto", default="auto"
        Whether to penalize each coefficient times its column's weighted standard deviation, so
        that units do not matter. `coef_` is in the original units either way. "auto" is True,
        except that with ``alpha="auto"`` on a matrix that is mostly zeros, tuning selects True
        or False. One-hot and text features from a frame are never standardized.
    expand : {"auto", "polynomial", "splines", "rbf"} or object, default=None
        A basis expansion of the features, to fit nonlinear effects. "auto" learns a curve for each
        column that needs one, and a few interactions. The objects, such as `Additive`, are in
        `lineal.tables`.
    formula : str, default=None
        The model's terms in R's notation, such as ``"log(price) ~ area + age * zone"``; see
        docs/formulas.md. X must be a frame. With a left side, omit `y`: predictions and scores
        are on the scale of the left side.
    cv : int, cross-validation splitter or iterable of splits, default=None
        The folds for tuning: anything that scikit-learn's `check_cv` takes. An integer gives
        unshuffled folds, or `GroupKFold` if `fit` has `groups`. None uses leave-one-out where it
        is cheap, and otherwise up to five stratified folds.
    tol : float, default=1e-6
        The bound on (F - F*) / F, the relative distance from the optimal objective, from 0 to
        below 1. Small problems and ``alpha=0`` are solved to machine precision.
    max_iter : int, default=None
        The maximum number of iterations, or of epochs for "gd" and "sgd". If it is set, a fit
        that does not reach `tol` warns instead of raising `lineal.ConvergenceError`.
    n_jobs : int, default=None
        The number of threads. None or -1 is every core, and -2 all but one.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the folds, the batches of SGD and random features. None draws a new seed.
    verbose : bool, default=False
        Whether to print progress to standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, in the units of X and y. It is 2-D if y was.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept; 0 with ``fit_intercept=False``.
    alpha_ : float or ndarray of shape (n_targets,)
        The regularization strength that was used. Each target is tuned separately, except under
        the group lasso and L0, which select features for all targets together.
    standardize_ : bool or ndarray of shape (n_targets,)
        Whether the penalty was standardized.
    loss_ : Loss or list of Loss
        The loss with its estimated parameters, such as Huber's `delta`. A list if targets differ.
    convergence_ : Convergence
        The `solver` that was used, its `status`, the relative duality `gap`, the `passes` over
        X, the objective's `history` and, with early stopping, the `validation` loss.
    n_iter_ : int
        The number of iterations of the final fit.
    feature_importances_ : ndarray of shape (n_features_in_,)
        For each input column, the standard deviation of its contribution to the score.
    feature_names_ : list of str
        A name for each coefficient. One column of a frame may give several features.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns of X. Defined only if X was a frame.
    model_ : lineal.model.Model
        The record that `save` writes. The other attributes are read-only views of it.

    See Also
    --------
    LinearClassifier : The same for class labels.
    lineal.path : Coefficients and validation loss along `alpha`.
    lineal.evaluate : A report on test rows.
    lineal.load : Read a model that `save` wrote.

    Examples
    --------
    Ridge regression, tuned by leave-one-out cross-validation:

    >>> import numpy as np
    >>> from lineal import LinearRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 3))
    >>> y = 2 * X[:, 0] - X[:, 1] + 5 + 0.1 * rng.normal(size=500)
    >>> model = LinearRegressor().fit(X, y)
    >>> model.predict([[1, 1, 1]]).round(1)
    array([6.])
    >>> round(model.score(X, y), 2)
    1.0

    The lasso sets the coefficient of the unused feature to 0:

    >>> LinearRegressor(penalty="l1", alpha=0.1).fit(X, y).coef_.round(1)
    array([ 1.9, -0.9,  0. ])

    Ordinary least squares, with p-values for the intercept and each coefficient:

    >>> (LinearRegressor(alpha=0).fit(X, y).summary().p_value < 0.001).tolist()
    [True, True, True, False]
    """

    _task = "regression"

    def __init__(
        self,
        loss: LossName | str | Loss = "squared",
        penalty: PenaltyName | str | Penalty = "l2",
        alpha: float | Literal["auto"] | Auto = "auto",
        *,
        solver: SolverName | str | GD = "auto",
        fit_intercept: bool = True,
        standardize: bool | Literal["auto"] = "auto",
        expand: ExpansionName | str | ExpansionParams | None = None,
        formula: str | None = None,
        cv: CVParameter = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.expand = expand
        self.formula = formula
        self.cv = cv
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @available_if(supports_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Update the model with one epoch of stochastic gradient descent on a batch.

        It is available only with ``solver="sgd"`` and a number for `alpha`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The batch. The first one determines how a frame's columns are encoded.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative row weights.
        offset : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Added to the linear predictor.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> import numpy as np
        >>> import lineal
        >>> model = lineal.LinearRegressor(alpha=0, solver="sgd")
        >>> for X in np.random.default_rng(0).normal(size=(20, 200, 1)):
        ...     model = model.partial_fit(X, 3 * X[:, 0])
        >>> model.coef_.round(1)
        array([3.])
        """
        return self._fit_batch(Dataset(X, y, sample_weight, offset))

    def score(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the coefficient of determination, R².

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The rows, as `predict` takes them.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true values.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative row weights.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Required if the model was fitted with one.

        Returns
        -------
        float
            R², averaged over the targets.
        """
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        y, y_pred = self._resolve_target(X, y), self.predict(X, offset=offset)
        if not is_dask(y_pred):
            y = np.reshape(validate_target(y, len(y_pred), is_classifier=False), (len(y_pred), -1))
            y_pred = y_pred.reshape(len(y_pred), -1)
        return float(np.mean(metrics.r2(y, y_pred, sample_weight=sample_weight)))

    @property
    def coef_(self) -> Floats:
        """The coefficients, of shape (n_features,), or (n_targets, n_features) if y was 2-D."""
        coef = self._get_coefficients()
        return coef[0] if self._get_model().flat else coef

    @property
    def intercept_(self) -> float | Floats:
        """The intercept; one for each target if y was 2-D."""
        model = self._get_model()
        return model.intercept[0] if model.flat else model.intercept

    def __sklearn_tags__(self) -> Tags:
        tags, loss = super().__sklearn_tags__(), find_loss(self.loss)
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = loss is not None and loss.target_domain != "real"
        return tags
