"""Linear classification."""

from __future__ import annotations

from collections.abc import Hashable
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lineal import metrics
from lineal._utils.types import Array, ArrayLike, Floats, TableLike
from lineal._utils.validation import check_row_order
from lineal.estimators.base import BaseLinearEstimator, supports_partial_fit
from lineal.estimators.multilabel import MultilabelError, as_indicator_matrix
from lineal.estimators.params import ClassWeight, ExpansionName, PenaltyName, RandomState, find_loss
from lineal.exceptions import InputError
from lineal.losses import Loss
from lineal.model import Model
from lineal.model_selection import Auto
from lineal.model_selection.splitters import CVParameter
from lineal.partitions import Dataset
from lineal.penalties import Penalty
from lineal.preprocessing.basis import ExpansionParams
from lineal.solvers import GD
from lineal.solvers.selection import SolverName
from lineal.thresholds import Rule

LossName = Literal[
    "logistic", "probit", "ordinal", "hinge", "squared_hinge", "squared", "absolute", "huber"
]
RuleName = Literal["best_f1", "min_recall", "min_precision", "min_cost"]


def _has_probabilities(estimator: LinearClassifier) -> bool:
    """Return True, or raise the AttributeError with which `available_if` hides the method."""
    if hasattr(estimator, "model_") or estimator._is_multilabel:
        has_probabilities = estimator._get_first_model().has_probabilities
    else:
        loss = find_loss(estimator.loss)
        has_probabilities = loss is not None and loss.link_function.gives_probabilities
    if not has_probabilities:
        raise AttributeError("This loss gives no probabilities. Use loss='logistic'.")
    return True


class LinearClassifier(ClassifierMixin, BaseLinearEstimator):  # type: ignore[misc]
    """Linear classification. By default, L2-penalized logistic regression with a tuned `alpha`.

    It minimizes::

        weighted mean of loss(y, X @ coef + intercept + offset)  +  alpha * penalty(coef)

    X may be an array, a sparse matrix, or a frame with categories, dates, text and missing values.
    The estimator works in scikit-learn's `Pipeline` and `GridSearchCV`, and has its `get_params`,
    `set_params` and metadata routing. Each parameter that takes a name also takes an object, or a
    name with arguments: ``"huber(delta=2)"`` is ``lineal.losses.Huber(delta=2)``.

    Parameters
    ----------
    loss : str or Loss, default="logistic"
        The loss of each row: one of these names, or an object from `lineal.losses`, which may be
        your own subclass of `Loss`. With more than two classes, a loss that gives no probabilities
        fits each class against the rest.

        - "logistic": logistic regression, and multinomial (softmax) regression for more than two
          classes.
        - "probit": probit regression, for two classes.
        - "ordinal": the proportional odds model, for ordered classes.
        - "hinge", "squared_hinge": a linear support vector machine (SVM).
        - "squared", "absolute", "huber": regression on labels of -1 and +1.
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
    class_weight : "balanced" or dict, default=None
        A positive weight for each label, which multiplies `sample_weight`. A label that the dict
        omits has weight 1. "balanced" gives every class the same total weight.
    pos_label : label, default=None
        The positive one of two classes, for `threshold`, tuning metrics and reports. A
        `threshold` requires it unless the labels are 0 and 1, or -1 and 1.
    threshold : float, str or Rule, default=None
        For two classes: predict `pos_label` when its probability is at least this. A rule from
        `lineal.thresholds`, such as ``"best_f1"`` or ``"min_recall(0.9)"``, selects it from
        cross-validated probabilities. None predicts the most probable class.
    firth : bool, default=False
        Whether to use Firth's bias-reduced logistic regression, whose estimates are finite even
        if the two classes are separated. `loss`, `penalty`, `alpha` and `solver` must then keep
        their defaults.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. For a multilabel target, a row of 0 and 1 for each label.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients, in the units of X. For two classes, the one row is for ``classes_[1]``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts; 0 with ``fit_intercept=False``.
    cut_points_ : ndarray of shape (n_classes - 1,) or None
        For the ordinal loss, which has one row of `coef_` and an intercept of 0: the scores at
        which P(y ≤ k) is 1/2, from the lowest class up.
    threshold_ : float or None
        The probability threshold that `predict` applies.
    alpha_ : float
        The regularization strength that was used.
    standardize_ : bool
        Whether the penalty was standardized.
    loss_ : Loss
        The loss, with its parameters resolved.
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
    estimators_ : list of LinearClassifier
        For a multilabel target only, in place of `model_`: the binary classifier of each column
        of y. `coef_`, `intercept_` and `alpha_` then have a row for each.

    See Also
    --------
    LinearRegressor : The same for continuous targets and counts.
    lineal.is_separable : Whether an unpenalized logistic fit has no finite solution.
    lineal.path : Coefficients and validation loss along `alpha`.
    lineal.evaluate : A report on test rows.
    lineal.load : Read a model that `save` wrote.

    Examples
    --------
    Logistic regression, tuned by approximate leave-one-out cross-validation:

    >>> import numpy as np
    >>> from lineal import LinearClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = np.where(3 * X[:, 0] + rng.logistic(size=500) > 0, "spam", "ham")
    >>> model = LinearClassifier().fit(X, y)
    >>> model.classes_.tolist()
    ['ham', 'spam']
    >>> model.predict([[2, 0], [-2, 0]]).tolist()
    ['spam', 'ham']
    >>> model.predict_proba([[2, 0]]).round(1)
    array([[0., 1.]])

    A threshold that finds at least 95% of the positive class in new rows:

    >>> model = LinearClassifier(pos_label="spam", threshold="min_recall(0.95)").fit(X, y)
    >>> bool(model.threshold_ < 0.5)
    True
    """

    _task = "classification"
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}

    def __init__(
        self,
        loss: LossName | str | Loss = "logistic",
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
        class_weight: ClassWeight = None,
        pos_label: Hashable = None,
        threshold: float | RuleName | str | Rule | None = None,
        firth: bool = False,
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
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.threshold = threshold
        self.firth = firth

    @available_if(supports_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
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
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like of shape (n_classes,), default=None
            Every label of every batch. Required in the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative row weights.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Added to the linear predictor.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> import numpy as np
        >>> import lineal
        >>> model = lineal.LinearClassifier(alpha=0.01, solver="sgd")
        >>> for X in np.random.default_rng(0).normal(size=(5, 200, 1)):
        ...     model = model.partial_fit(X, X[:, 0] > 0, classes=[False, True])
        >>> model.predict([[-1], [1]])
        array([False,  True])
        """
        if self._is_multilabel:
            raise MultilabelError.for_operation("partial_fit")
        all_classes = self.classes_ if hasattr(self, "model_") else classes
        if all_classes is None:
            raise InputError("The first call to partial_fit must list every label in classes=.")
        if classes is not None and not np.array_equal(np.unique(classes), np.unique(all_classes)):
            raise InputError(f"classes={classes!r} is not the same as on the first call.")
        if self.class_weight == "balanced":
            raise InputError("partial_fit cannot balance the classes. Give class_weight as a dict.")
        return self._fit_batch(Dataset(X, y, sample_weight, offset), all_classes)

    def decision_function(self, X: TableLike, *, offset: ArrayLike | None = None) -> Floats:
        """Return the linear predictor, ``X @ coef_.T + intercept_ + offset``.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The rows, as `predict` takes them.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Required if the model was fitted with one.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            A score for each class; for two classes, that of ``classes_[1]``. The ordinal loss
            has one score, which is larger for higher classes.
        """
        scores = self._apply_to_scores(lambda _, scores: scores, X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike, *, offset: ArrayLike | None = None) -> Floats:
        """Return the probability of each class.

        It is available only with the logistic, probit and ordinal losses, or your own likelihood.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The rows, as `predict` takes them.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Required if the model was fitted with one.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`. For a multilabel target, they hold the
            probability of each label.
        """
        return self._apply_to_scores(Model.probabilities, X, offset)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: TableLike, *, offset: ArrayLike | None = None) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The rows, as `predict` takes them.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Required if the model was fitted with one.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(self.predict_proba(X, offset=offset))
        return logs

    def score(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The rows, as `predict` takes them.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative row weights.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Required if the model was fitted with one.

        Returns
        -------
        float
            The weighted fraction of rows for which `predict` is correct, in every label.
        """
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        y, y_pred = self._resolve_target(X, y), self.predict(X, offset=offset)
        if self._is_multilabel:
            if (y := as_indicator_matrix(y)).shape != y_pred.shape:
                raise InputError(f"y has shape {y.shape}, but must have shape {y_pred.shape}.")
            y, y_pred = np.ones(len(y), bool), (y == y_pred).all(axis=1)
        return float(metrics.accuracy(y, y_pred, sample_weight=sample_weight))

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        if self._is_multilabel:  # with [0, 1], scikit-learn would take two labels for two classes
            return np.array([binary.classes_ for binary in self.estimators_])
        classes = self._get_model().classes
        assert classes is not None
        return classes

    @property
    def coef_(self) -> Floats:
        """The coefficients, of shape (1, n_features) or, for over two classes, a row for each."""
        return self._get_coefficients()

    @property
    def intercept_(self) -> Floats:
        """The intercept for each row of `coef_`."""
        if self._is_multilabel:
            return np.concatenate([binary.intercept_ for binary in self.estimators_])
        return self._get_model().intercept

    @property
    def cut_points_(self) -> Floats | None:
        """The cut points of the ordinal loss, in increasing order, or None."""
        return self._get_model().cut_points

    @property
    def threshold_(self) -> float | None:
        """The threshold on the probability of the positive class, or None."""
        return self._get_model().threshold

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self.firth and self.threshold is None
        tags.classifier_tags.multi_label = True
        return tags
