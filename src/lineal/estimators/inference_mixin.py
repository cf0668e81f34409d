"""The estimators' methods for classical inference."""

from typing import TYPE_CHECKING

from lineal import inference
from lineal._utils.types import ArrayLike, Floats, TableLike
from lineal.exceptions import InMemoryRequiredError, InputError
from lineal.inference.diagnostics import ScoredRows, score_training_rows
from lineal.inference.newey_west import add_newey_west_meat
from lineal.losses import Loss
from lineal.model import Model
from lineal.partitions import Dataset, is_dask

if TYPE_CHECKING:
    import polars as pl


class InferenceMixin:
    """Methods that read the statistics that an unpenalized fit stores in its model."""

    def _get_model(self) -> Model:
        raise NotImplementedError

    def _resolve_target(self, X: TableLike, y: ArrayLike | None) -> ArrayLike:
        raise NotImplementedError

    @property
    def loss_(self) -> Loss | list[Loss]:
        raise NotImplementedError

    def summary(
        self,
        cov: inference.CovType | None = None,
        weights: inference.WeightType | None = None,
        level: float = 0.95,
        *,
        lags: int | None = None,
        data: TableLike | None = None,
    ) -> inference.Summary:
        """Return the table of coefficients; with ``alpha=0``, also standard errors and tests.

        Parameters
        ----------
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "kernel"}, default=None
            The covariance type. None is "cluster" for a fit with `groups`; "kernel" for quantile
            regression; "HC1" for class weights, and for logistic or Poisson fits with unequal
            relative weights; and otherwise "classical". "HAC" is Newey-West, and needs `data`.
        weights : {"counts"}, default=None
            "counts" treats `sample_weight` as frequency weights. None treats it as relative.
        level : float, default=0.95
            The confidence level of the intervals.
        lags : int, default=None
            For "HAC", the largest lag with a weight. None is 4 (n_samples / 100)^(2/9), rounded
            down.
        data : frame or tuple, default=None
            For "HAC", the training rows in time order: a frame that holds the formula's columns,
            or ``(X, y)``, or ``(X, y, sample_weight, offset)``.

        Returns
        -------
        lineal.inference.Summary
            It prints as a table. Its `notes` say why any statistic is missing.

        Examples
        --------
        >>> import lineal
        >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> model.summary().std_err.round(2)
        array([0.79, 0.42])
        """
        model = self._get_model()
        if cov != "HAC" and not (lags is None and data is None):
            raise InputError("lags and data apply only to cov='HAC'. Pass that, or omit them.")
        if cov == "HAC" and data is not None:
            if isinstance(data, tuple) and not 1 <= len(data) <= 4:
                raise InputError("data must be a frame, (X, y) or (X, y, sample_weight, offset).")
            dataset = Dataset(*data) if isinstance(data, tuple) else Dataset(data)
            rows = self._score_training_rows(dataset, "summary", "HAC covariance")
            model = add_newey_west_meat(model, rows, lags)
        return inference.summarize(model, cov, weights, level)

    def compute_term_effects(self, level: float = 0.95) -> "pl.DataFrame":
        """Compute what each term adds to the score, in its columns' own units.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the bands, which need ``alpha=0`` or ``expand="auto"``.

        Returns
        -------
        polars.DataFrame
            A row for each value or level of each term, the most important term first.
            `lineal.effects.compute_term_effects` describes the columns.

        Examples
        --------
        >>> import lineal
        >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [0], [1]], [10, 15, 12, 17])
        >>> model.compute_term_effects()["effect"].round(6).to_list()
        [0.0, 5.0]
        """
        from lineal.effects import compute_term_effects  # imports Polars

        return compute_term_effects(self._get_model(), level)

    def compute_marginal_effects(
        self,
        X: TableLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        cov: inference.CovType | None = None,
        weights: inference.WeightType | None = None,
        level: float = 0.95,
    ) -> "pl.DataFrame":
        """Compute each input column's average effect on the prediction, through all its terms.

        A number's effect is the mean slope of the predicted mean or probability. A level's is the
        mean difference from the reference level, with all rows set to each in turn.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The rows to average over, in memory: usually the training rows.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the average.
        offset : array-like of shape (n_samples,), default=None
            Required if the model was fitted with one.
        cov : str, default=None
            As in `summary`, but not "HAC".
        weights : {"counts"}, default=None
            As in `summary`.
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        polars.DataFrame
            `term`, `estimate`, and by the delta method `std_err`, `p_value`, `lower` and `upper`,
            which need ``alpha=0``. With several targets or classes, `output` names each.

        Examples
        --------
        >>> import lineal
        >>> X, y = [[0], [1], [2], [3], [4]], [0, 1, 0, 1, 1]
        >>> model = lineal.LinearClassifier(alpha=0).fit(X, y)
        >>> model.compute_marginal_effects(X)["estimate"].round(2).to_list()
        [0.17]
        """
        from lineal.inference.marginal_effects import compute_marginal_effects  # imports Polars

        _check_in_memory(X, "compute_marginal_effects")
        model = self._get_model()
        return compute_marginal_effects(model, X, sample_weight, offset, cov, weights, level)

    def predict_interval(
        self,
        X: TableLike,
        kind: inference.IntervalKind = "prediction",
        level: float = 0.95,
        *,
        offset: ArrayLike | None = None,
        cov: inference.CovType | None = None,
        weights: inference.WeightType | None = None,
    ) -> tuple[Floats, Floats]:
        """Return an interval for each row. It requires ``alpha=0``, and at most two classes.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            The rows, in memory.
        kind : {"prediction", "confidence"}, default="prediction"
            "prediction" covers a new y, and is for least squares only. "confidence" covers the
            mean of y, or the probability of ``classes_[1]``.
        level : float, default=0.95
            The coverage of each interval.
        offset : array-like of shape (n_samples,), default=None
            Required if the model was fitted with one.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster"}, default=None
            As in `summary`.
        weights : {"counts"}, default=None
            As in `summary`.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The endpoints.

        Examples
        --------
        >>> import lineal
        >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> lower, upper = model.predict_interval([[1.5]], kind="confidence")
        >>> lower.round(1), upper.round(1)
        (array([2.]), array([6.]))
        """
        _check_in_memory(X, "predict_interval")
        model = self._get_model()
        return inference.compute_intervals(model, X, kind, level, offset, cov=cov, weights=weights)

    def influence(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> inference.Influence:
        """Return each training row's leverage and Cook's distance.

        It requires ``alpha=0``, and at most two classes.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            Training rows, in memory.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Their targets. None takes them from X, for a model with a formula.
        sample_weight : array-like of shape (n_samples,), default=None
            As it was passed to `fit`.
        offset : array-like of shape (n_samples,), default=None
            As it was passed to `fit`.

        Returns
        -------
        leverage, cooks_distance : ndarray of shape (n_samples,) or (n_samples, n_targets)
            As a named tuple.

        Examples
        --------
        >>> import lineal
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> lineal.LinearRegressor(alpha=0).fit(X, y).influence(X, y).leverage.round(1)
        array([0.7, 0.3, 0.3, 0.7])
        """
        data = Dataset(X, y, sample_weight, offset)
        rows = self._score_training_rows(data, "influence", "influence measures")
        return inference.compute_influence(self._get_model(), rows)

    def _score_training_rows(self, data: Dataset, method: str, result_name: str) -> ScoredRows:
        _check_in_memory(data.X, method)
        data = data._replace(y=self._resolve_target(data.X, data.y))
        loss = self.loss_ if isinstance(self.loss_, Loss) else None  # a custom one is not saved
        return score_training_rows(self._get_model(), loss, data, result_name)


def _check_in_memory(X: TableLike, method: str) -> None:
    if is_dask(X):
        raise InMemoryRequiredError(
            f"{method} needs its rows in memory, but X is a Dask collection. "
            "Pass X.compute(), or one partition at a time."
        )
