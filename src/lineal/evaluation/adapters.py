"""One interface to the outputs and properties of fitted lineal and scikit-learn models."""

from collections.abc import Iterable
from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from lineal._utils.types import Array, ArrayLike, Floats, TableLike
from lineal._utils.validation import check_finite
from lineal.evaluation.baseline import PrimaryMetric
from lineal.evaluation.predictions import infer_positive_index
from lineal.formula import Formula, parse_formula
from lineal.losses import Loss
from lineal.metrics.labels import find_positive_index
from lineal.model import Model
from lineal.model.scoring import as_offset
from lineal.partitions import Dataset

if TYPE_CHECKING:
    import polars as pl

_SKLEARN_TWEEDIE_POWERS = {"poisson": 1.0, "gamma": 2.0}
_SKLEARN_ROBUST_LOSSES = ("huber", "absolute_error", "epsilon_insensitive")


class Predictor(Protocol):
    """A model with scikit-learn's interface. A fitted classifier also has `classes_`."""

    def predict(self, *args: Any, **kwargs: Any) -> ArrayLike: ...


class Outputs(NamedTuple):
    """A model's outputs, as the fields of `Predictions` with the same names."""

    y_pred: Array
    scores: Floats | None
    raw_scores: Floats | None
    columns: "pl.DataFrame | None"


def compute_outputs(model: Predictor, X: TableLike, offset: ArrayLike | None) -> Outputs:
    """Return the predictions, and any probabilities or scores (one column per class)."""
    scores: Floats | None
    raw_scores, columns, has_probabilities = None, None, hasattr(model, "predict_proba")
    if (record := get_record(model)) is not None:  # encode a frame only once
        X = record.check_input_scale(_apply_transformers(model, X))
        scores = record.scores(X, offset)
        raw_scores = scores[:, 0]
        if get_final_step(model) is model and (record.classes is None or len(record.classes) == 2):
            from lineal.evaluation.main_columns import take_main_columns  # imports Polars

            columns = take_main_columns(record, X)
        if (offset := record.add_formula_offset(X, offset)) is not None:
            raw_scores = raw_scores - as_offset(offset, scores.shape)[:, 0]
        y_pred = record.predictions(scores)
        scores = record.probabilities(scores) if has_probabilities else scores
    else:
        options = {} if offset is None else {"offset": offset}
        y_pred = np.asarray(model.predict(X, **options))
        method = getattr(model, "predict_proba" if has_probabilities else "decision_function", None)
        scores = None if method is None else np.asarray(method(X, **options), dtype=np.float64)
    n_classes = len(getattr(model, "classes_", []))
    # One-vs-one scores, which some SVMs give, rank no single class.
    is_pairwise = getattr(model, "decision_function_shape", None) == "ovo" and n_classes > 2
    if scores is None or not n_classes or (is_pairwise and not has_probabilities):
        return Outputs(y_pred, None, raw_scores, columns)
    check_finite(scores, "The model's output")
    if scores.size == len(scores) and n_classes == 2:
        scores = np.column_stack([-scores, scores])
    return Outputs(y_pred, np.asfortranarray(scores), raw_scores, columns)


def _apply_transformers(model: Any, X: TableLike) -> TableLike:
    """Return X as the last step of a pipeline gets it."""
    if not hasattr(model, "steps"):
        return X
    return _apply_transformers(model[-1], model[:-1].transform(X) if len(model) > 1 else X)


def get_final_step(model: object) -> Any:
    """Return the estimator that ends a pipeline, or else the model itself."""
    return get_final_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def get_record(model: object) -> Model | None:
    """Return the `Model` of a fitted lineal estimator, also at the end of a pipeline."""
    record = getattr(get_final_step(model), "model_", None)
    return record if isinstance(record, Model) else None


def list_target_formulas(models: Iterable[object]) -> list[Formula]:
    """Return the formulas that have a left side, of fitted or unfitted lineal estimators."""
    texts = (get_formula_text(get_final_step(model)) for model in models)
    return [formula for text in texts if text and (formula := parse_formula(text)).target]


def get_formula_text(model: object) -> str | None:
    return getattr(model, "formula", None) if hasattr(model, "_resolve_target") else None


def add_formula_offset(model: object, dataset: Dataset) -> Dataset:
    """Return the rows with their whole offset, which the baseline shares with the model."""
    if (record := get_record(model)) is None or not (record.formula and record.formula.offset):
        return dataset
    X = _apply_transformers(model, dataset.X)
    offset = record.add_formula_offset(X, dataset.offset)
    if isinstance(offset, np.ndarray) and offset.shape[1:] == (1,):
        offset = offset.ravel()
    return dataset._replace(offset=offset)


def uses_offset(model: object) -> bool:
    """Return True if the model was fitted with an offset or, if it is not lineal's, takes one."""
    if (record := get_record(model)) is not None:
        return record.needs_offset
    predict = getattr(get_final_step(model), "predict", None)
    return predict is not None and "offset" in signature(predict).parameters


def get_primary_metric(model: object) -> PrimaryMetric:
    """Return the default metric that a regressor's loss declares."""
    model = get_final_step(model)
    loss = getattr(model, "loss_", None)
    loss = loss[0] if isinstance(loss, list) else loss  # one per target, all of one class
    if not isinstance(loss, Loss):
        return _infer_sklearn_metric(model)
    # expand="auto" may fit the squared loss with a log link, which `loss_` gives as Poisson's.
    if getattr(model.loss, "name", model.loss) == "squared":
        return PrimaryMetric("rmse")
    if loss.default_metric == "pinball":
        return PrimaryMetric("pinball", quantile=float(loss.baseline_quantile or 0.5))
    if loss.default_metric != "deviance":
        return PrimaryMetric(loss.default_metric)
    if loss.variance_power and loss.link_function.is_multiplicative:
        return PrimaryMetric("deviance", power=float(loss.variance_power))
    return PrimaryMetric("deviance", likelihood=loss, likelihood_key=(type(loss), repr(vars(loss))))


def _infer_sklearn_metric(model: Any) -> PrimaryMetric:
    """Recognize scikit-learn's regressors by their `loss` parameter, or else by their class."""
    name = getattr(model, "loss", None) or type(model).__name__.removesuffix("Regressor").lower()
    if name == "quantile":
        quantile = model.quantile if hasattr(model, "quantile") else model.alpha
        return PrimaryMetric("pinball", quantile=float(quantile))
    power = model.power if name == "tweedie" else _SKLEARN_TWEEDIE_POWERS.get(str(name), 0)
    if power >= 1:
        return PrimaryMetric("deviance", power=float(power))
    return PrimaryMetric("mae" if name in _SKLEARN_ROBUST_LOSSES else "rmse")


def get_target_names(model: object, y: object, n_targets: int) -> list[str | None]:
    """Return the column names of `y`, or else those that the model was fitted on."""
    roles = getattr(getattr(model, "model_", None), "roles", {})
    columns = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    for names in (list(columns), roles.get("target") or []):
        if len(names) == n_targets and all(name not in (None, "") for name in names):
            return [str(name) for name in names]
    return [None] if n_targets == 1 else [f"y{index}" for index in range(n_targets)]


def resolve_positive_class(
    model: object, classes: Array, pos_label: object, proportions: Floats
) -> tuple[int, float]:
    """Return the index of the positive class, and the score from which the model predicts it."""
    model = get_final_step(model)
    record, default = get_record(model), 0.5 if hasattr(model, "predict_proba") else 0.0
    model_index = getattr(record, "positive", None)
    if model_index is None and getattr(model, "pos_label", None) is not None:
        model_index = find_positive_index(classes, model.pos_label)
    if pos_label is not None:
        index = find_positive_index(classes, pos_label)
    else:
        index = infer_positive_index(classes, proportions) if model_index is None else model_index
    # scikit-learn's threshold classifiers store theirs under the last two names.
    for owner, name in [(record, "threshold"), (model, "best_threshold_"), (model, "threshold")]:
        if isinstance(threshold := getattr(owner, name, None), float):
            is_same_class = index == (1 if model_index is None else model_index)
            return index, threshold if is_same_class else 2 * default - threshold
    return index, default
