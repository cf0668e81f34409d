"""The base class of the regressor and the classifier."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from lineal._utils.parallel import limit_threads
from lineal._utils.progress import use_progress_callback
from lineal._utils.types import Array, ArrayLike, FilePath, Floats, Mask, TableLike
from lineal._utils.validation import check_row_order
from lineal.estimators import registry
from lineal.estimators.fit import finalize_model, fit_targets
from lineal.estimators.inference_mixin import InferenceMixin
from lineal.estimators.multilabel import MultilabelError, fit_labels, is_multilabel, score_labels
from lineal.estimators.nested_params import get_nested_params, merge_nested_params
from lineal.estimators.params import validate_params
from lineal.estimators.partial_fit import fit_batch
from lineal.estimators.prepare import prepare_fit
from lineal.exceptions import format_names, warn_data
from lineal.formula import parse_formula
from lineal.losses.base import Loss, Task
from lineal.model.model import Model, Roles
from lineal.model.scoring import convert_records
from lineal.model.serialization import write_multilabel_file
from lineal.partitions import Dataset, is_dask, map_row_blocks
from lineal.preprocessing.basis import Additive
from lineal.preprocessing.unit_mismatch import scale_check_enabled
from lineal.schema.frames import collect_if_lazy, is_frame
from lineal.solvers import SGD


@dataclass(frozen=True, eq=False)
class Convergence:
    """What the solver did: an estimator's `convergence_`.

    Attributes
    ----------
    solver : str
        The solver that finished the fit.
    status : {"converged", "max_iter", "stalled", "diverged", "early_stopped"}
        Why it stopped.
    gap : float
        An upper bound on (F - F*) / F, the relative distance from the optimal objective.
    passes : float
        The number of passes over X, including tuning.
    history : ndarray
        The objective at the start and after each iteration.
    validation : ndarray or None
        With early stopping, the loss on the validation rows.
    """

    solver: str
    status: str
    gap: float
    passes: float
    history: Floats
    validation: Floats | None


def supports_partial_fit(estimator: BaseLinearEstimator) -> bool:
    """Return True, or raise the AttributeError with which `available_if` hides the method."""
    solver = estimator.solver
    uses_sgd = isinstance(solver, SGD) or (isinstance(solver, str) and solver.startswith("sgd"))
    if not (uses_sgd and np.isreal(estimator.alpha) and np.isscalar(estimator.alpha)):
        raise AttributeError("partial_fit needs solver='sgd' and a number for alpha.")
    return True


class BaseLinearEstimator(InferenceMixin, BaseEstimator):  # type: ignore[misc]
    """Holds the parameters and, once fitted, a `Model`, from which every attribute is read."""

    _task: ClassVar[Task]
    model_: Model
    estimators_: list[Self]  # replaces model_ for a multilabel target
    # With scikit-learn's metadata routing enabled, these reach the estimator without a request.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True, "offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, and tune `alpha` unless it is a number.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            An array or a SciPy sparse matrix must hold finite numbers. A pandas, Polars or Arrow
            frame may also hold categories, dates, text and missing values. A Dask array or frame
            is fitted one partition at a time. X is never modified.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The labels or target values. For a classifier, several columns are a multilabel target
            of 0 and 1. Omit it if `formula` has a left side.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative row weights. A weight of 0 drops the row.
        groups : array-like of shape (n_samples,) or (n_samples, 2), default=None
            Rows with the same label are in the same fold of cross-validation, and in the same
            cluster for standard errors. Two columns give two-way clusters; folds use the first.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Added to the linear predictor. The model then requires an offset to predict.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        lineal.SeparationError
            If the data are separated, so that the objective has no minimum.
        lineal.ConvergenceError
            If the fit does not reach `tol`. With `max_iter` or gradient descent, it only warns.
        ValueError
            If a parameter or the data is invalid.

        Examples
        --------
        >>> import lineal
        >>> model = lineal.LinearRegressor(alpha=0)
        >>> model.fit([[0], [1], [2]], [1, 3, 99], sample_weight=[1, 1, 0]).coef_.round(6)
        array([2.])
        """
        params = validate_params(self._get_param_values(), self._task)
        progress = use_progress_callback(_print_progress) if self.verbose else nullcontext()
        with self._limit_threads(), progress:
            data = Dataset(collect_if_lazy(X), y, sample_weight, offset, groups)
            if params.is_classifier and is_multilabel(y):
                self.estimators_ = fit_labels(self, data)
                self.__dict__.pop("model_", None)
                return self
            if isinstance(params.expand, Additive):
                from lineal.estimators.additive import fit_additive  # it imports Polars

                self._store_model(fit_additive(params, data))
                return self._warn_of_encoding()
            if params.formula is not None and params.formula.has_smooths:
                from lineal.estimators.smooths import fit_smooths

                self._store_model(fit_smooths(params, data))
                return self._warn_of_encoding()
            if params.formula is not None and params.formula.absorbed:
                from lineal.estimators.fixed_effects import fit_absorbed

                model, loss = fit_absorbed(params, data)
                self._store_model(model)
                if params.loss.needs_auxiliary_estimate:
                    self._estimated_losses = [loss]
                return self._warn_of_encoding()
            inputs = prepare_fit(params, data)
            fits = fit_targets(inputs)
            self._store_model(finalize_model(inputs, fits))
        if params.loss.needs_auxiliary_estimate:  # the model cannot hold a user's own loss
            self._estimated_losses = [fit.problem.loss for fit in fits]
        return self._warn_of_encoding()

    def _fit_batch(self, batch: Dataset, classes: ArrayLike | None = None) -> Self:
        params = validate_params(self._get_param_values(), self._task)
        previous: Model | None = getattr(self, "model_", None)
        encoder = None if previous is None else previous.encoder
        if previous is not None and encoder is None and is_frame(batch.X):
            batch = batch._replace(X=previous.features(batch.X))
        with self._limit_threads():
            self._store_model(fit_batch(prepare_fit(params, batch, classes, encoder), previous))
        if encoder is None:
            return self._warn_of_encoding()
        if names := encoder.find_columns_with_unseen_levels(batch.X):
            warn_data(
                f"This batch has categories of {format_names(names)} that the first batch did not "
                "have, so they get no coefficient. Start with a batch that has every category."
            )
        return self

    def _warn_of_encoding(self) -> Self:
        encoder = self._get_model().encoder
        for note in () if encoder is None else encoder.notes:
            warn_data(note)
        return self

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters; if `deep`, also their fields, such as ``penalty__l1_ratio``."""
        params = self._get_param_values()
        return params | get_nested_params(params) if deep else params

    def set_params(self, **params: object) -> Self:
        """Set parameters, or their fields, such as ``penalty__l1_ratio``."""
        super().set_params(**merge_nested_params(self._get_param_values(), params))
        return self

    def _get_coefficients(self) -> Floats:
        """Return `model_.coef`, but not to a selector that would match it with the wrong columns.

        SelectFromModel and RFE prefer `coef_`, and use `feature_importances_` if it is absent.
        """
        model, caller = self._get_first_model(), str(sys._getframe(2).f_globals.get("__name__"))
        if (
            caller.startswith("sklearn.feature_selection")
            and model.encoder is not None
            and model.feature_names != model.encoder.input_names
        ):
            raise AttributeError("coef_ is by feature. Use feature_importances_, by column.")
        if self._is_multilabel:
            shape = len(self.estimators_), len(self.feature_names_)
            return np.reshape([binary.model_.coef for binary in self.estimators_], shape)
        return model.coef

    def _resolve_target(self, X: TableLike, y: ArrayLike | None) -> ArrayLike:
        """Return the values of the formula's left side, or else `y`."""
        if self.formula is None:
            return cast(ArrayLike, y)
        from lineal.formula.target import resolve_target

        if is_dask(X) and parse_formula(self.formula).target:
            formula, classes = self.formula, self._get_model().classes
            template = np.zeros(1) if classes is None else classes
            y = map_row_blocks(
                lambda x, given: np.asarray(resolve_target(formula, x, given)), template, X, y
            )
            return cast(ArrayLike, y)
        return cast(ArrayLike, resolve_target(self.formula, X, y))

    def _get_param_values(self) -> dict[str, object]:
        estimator_class: type = type(self)
        return {name: getattr(self, name) for name in _get_param_names(estimator_class)}

    def _limit_threads(self) -> AbstractContextManager[None]:
        return limit_threads(None if self.n_jobs is None else int(self.n_jobs))

    def _store_model(self, model: Model) -> None:
        values = self._get_param_values()
        values["cv"] = self.cv if isinstance(self.cv, int) else None
        model.settings = {name: registry.to_json(value) for name, value in values.items()}
        self.model_, self._estimated_losses = model, []
        self.__dict__.pop("estimators_", None)

    @property
    def _is_multilabel(self) -> bool:
        return "estimators_" in vars(self)

    def _get_first_model(self) -> Model:
        """Return the model, or that of the first label, for what all labels have in common."""
        return (self.estimators_[0] if self._is_multilabel else self)._get_model()

    def _get_model(self) -> Model:
        if self._is_multilabel:
            raise MultilabelError.for_operation("This method or attribute")
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit.") from None

    def _record_table(self, roles: Roles, missing_values: Sequence[str] = ()) -> Self:
        """Store the training table's column roles and missing-value strings in the model."""
        model = self._get_model()
        model.roles = roles
        if model.encoder is not None:
            model.encoder = replace(model.encoder, missing_tokens=tuple(missing_values))
        return self

    def predict(self, X: TableLike, *, offset: ArrayLike | None = None) -> Array:
        """Return the predicted value or class of each row.

        A log-link regressor predicts the mean, not its logarithm. A classifier predicts the class
        with the largest score, or applies `threshold_` if it has one.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_columns)
            A frame's columns are matched by name. A Dask collection gives a lazy Dask array.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Required if the model was fitted with one.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.

        Raises
        ------
        lineal.ScaleError
            If a frame's column is on another scale than in training; see `lineal.any_scale`.

        Examples
        --------
        >>> import lineal
        >>> model = lineal.LinearClassifier(alpha=0.1).fit([[0], [1]], ["no", "yes"])
        >>> model.predict([[2]]).tolist()
        ['yes']
        """
        return self._apply_to_scores(Model.predictions, X, offset)

    def _apply_to_scores(
        self, method: Callable[[Model, Floats], Array], X: TableLike, offset: ArrayLike | None
    ) -> Array:
        """Return `method` of the linear predictor; for a Dask collection, as a lazy array."""
        if self._is_multilabel:
            rows = collect_if_lazy(convert_records(X))
            scorers = [partial(binary._apply_to_scores, method) for binary in self.estimators_]
            return score_labels(scorers, rows, offset)
        model = self._get_model()
        function = partial(method, model)
        if not is_dask(X):
            check_row_order(X=X, offset=offset)
            return function(model.scores(model.check_input_scale(convert_records(X)), offset))
        checks_scale = scale_check_enabled.get()  # a worker has its own context

        def score_partition(rows: TableLike, row_offset: ArrayLike | None) -> Array:
            rows = model.check_input_scale(rows) if checks_scale else rows
            return function(model.scores(rows, row_offset))

        example = function(np.zeros((1, len(model.coef))))
        result: Array = map_row_blocks(score_partition, example, X, offset)
        return result

    def save(self, path: FilePath) -> None:
        """Write the model as JSON, for `lineal.load` and the ``lineal`` command.

        Parameters
        ----------
        path : str or path-like
            The file to write. `lineal.load` has an example.
        """
        if self._is_multilabel:
            write_multilabel_file([binary.model_.to_fields() for binary in self.estimators_], path)
        else:
            self._get_model().save(path)

    @property
    def _has_one_target(self) -> bool:
        return self._task == "classification" or self._get_model().flat

    @property
    def alpha_(self) -> float | Floats:
        """The regularization strength that was used; one for each target if y was 2-D."""
        if self._is_multilabel:
            return np.array([binary.alpha_ for binary in self.estimators_])
        alphas = self._get_model().get_training_info().alphas
        return alphas[0] if self._has_one_target else np.array(alphas)

    @property
    def standardize_(self) -> bool | Mask:
        """Whether the penalty was standardized; one for each target if y was 2-D."""
        standardized = self._get_model().get_training_info().standardized
        return standardized[0] if self._has_one_target else np.array(standardized)

    @property
    def loss_(self) -> Loss | list[Loss]:
        """The loss with its estimated parameters, such as `delta`; a list if targets differ."""
        stored = self._get_model().get_training_info().losses
        if stored[0] == registry.CUSTOM:
            losses = getattr(self, "_estimated_losses", None) or [self.loss]
        else:
            losses = [registry.from_json(loss) for loss in stored]
        return losses[0] if all(loss == losses[0] for loss in losses) else losses

    @property
    def convergence_(self) -> Convergence:
        """The solver, its status, the duality gap, the passes over X and the objective history."""
        info = self._get_model().get_training_info().convergence
        history = np.array(info.objective_history)
        validation = np.array(info.validation_history) if info.validation_history else None
        return Convergence(
            info.solver, info.status, info.relative_gap, info.n_passes, history, validation
        )

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the final fit, at least 1."""
        return max(1, len(self.convergence_.history) - 1)

    @property
    def feature_names_(self) -> list[str]:
        """A name for each coefficient."""
        if self._is_multilabel:
            names, *others = (binary.feature_names_ for binary in self.estimators_)
            if any(other != names for other in others):
                raise MultilabelError.for_operation("With features that differ by label, coef_")
            return names
        return self._get_model().feature_names

    @property
    def feature_importances_(self) -> Floats:
        """For each input column, the standard deviation of its contribution to the score."""
        if self._is_multilabel:
            importances = [binary.feature_importances_ for binary in self.estimators_]
            return np.asarray(np.linalg.norm(importances, axis=0))
        return self._get_model().compute_column_importances()

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, before any encoding."""
        model = self._get_first_model()
        return model.coef.shape[1] if model.encoder is None else len(model.encoder.input_names)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns of X. Only a model fitted on a frame has them."""
        encoder = self._get_first_model().encoder
        if encoder is None or encoder.by_position:
            raise AttributeError("Only a model fitted on a frame has feature_names_in_.")
        return np.array(encoder.input_names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _print_progress(task: str, done: int, total: int | None) -> None:
    print(f"lineal: {task}" + (f", step {done + 1}" if done else ""), file=sys.stderr)


@cache
def _get_param_names(estimator_class: type[BaseEstimator]) -> list[str]:
    """Cached, because inspecting the signature is slow next to a 300-row fit."""
    return list(estimator_class._get_param_names())
