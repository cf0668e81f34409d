"""The fitted model, and how it scores new rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from lineal._utils.types import (
    Array,
    ArrayLike,
    FilePath,
    Floats,
    Indices,
    JsonValue,
    Matrix,
    TableLike,
)
from lineal._utils.validation import as_matrix, check_finite
from lineal.exceptions import InputError, format_parameter, warn_data
from lineal.links import CumulativeLogit, Link, LinkName, get_link
from lineal.model import scoring
from lineal.model.fit_info import FitStatistics, NoStatistics, TrainingInfo
from lineal.model.records import encode_record
from lineal.model.serialization import read_model_file, write_model_file
from lineal.model.validation import KEY_TYPES, OPTIONAL_KEYS, Document
from lineal.preprocessing.blocks import BlockMatrix
from lineal.preprocessing.unit_mismatch import ScaleError, scale_check_enabled
from lineal.schema.frames import is_frame, to_polars

if TYPE_CHECKING:
    from lineal.preprocessing.encoder import Encoder
    from lineal.preprocessing.formula_record import FormulaRecord


class Roles(TypedDict, total=False):
    """The names of the columns that were not, or not only, features."""

    target: list[str]
    weight: str | None
    offset: str | None
    exposure: str | None
    group: str | None
    second_group: str | None
    time: str | None


@dataclass
class Model:
    """The saved record of a fit, which scores rows without Numba or scikit-learn.

    Get one from `Model.load`, or as a fitted estimator's ``model_``. It has the fields of the
    model file as attributes, from `coef` on.

    Attributes
    ----------
    coef : ndarray of shape (n_outputs, n_features)
        In the original units. A binary classifier has one output, for ``classes[1]``.
    intercept : ndarray of shape (n_outputs,)
        The intercept of each output.
    link : str
        "identity", "log", "logit", "softmax", "probit", "proportion_logit" or "cumulative_logit".
        A classifier with the identity link has no probabilities.
    max_score : float or None
        The score, before the offset is added, is capped at this value.
    encoder : lineal.tables.Encoder or None
        How columns become features; None for a model fitted on an array.
    classes : ndarray or None
        The sorted labels; None for a regressor.
    class_ranks, cut_points : ndarray or None
        For "cumulative_logit": the rank of each of `classes`, from 0, and the increasing c in
        P(rank ≤ k) = σ(c[k] - score).
    positive : int or None
        The index in `classes` of the positive class, if there is one.
    threshold : float or None
        The probability from which the positive class is predicted.
    flat : bool
        Whether a regressor's target was one-dimensional.
    needs_offset : bool
        Whether scoring needs an offset.
    roles : dict
        The names of the "target" columns, and of any "weight", "offset", "exposure", "group" and
        "time" column.
    read_options : dict
        The options that the command read the training table with, and reuses in scoring.
    settings : dict
        The estimator's parameters, as JSON.
    training : dict
        A copy of the resolved hyperparameters, baseline and convergence record, as in the file.
    statistics : dict
        A copy of the statistics that the summary is built from, as in the file.
    training_info, inference_info : object
        Private: the typed records that `training` and `statistics` are made from.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 5]).model_
    >>> model.predictions(model.scores([[3], [4]])).round(6)
    array([7., 9.])
    >>> model.training["alpha"]
    [0.0]
    """

    coef: Floats
    intercept: Floats
    link: LinkName
    encoder: Encoder | None = None
    classes: Array | None = None
    positive: int | None = None
    threshold: float | None = None
    flat: bool = True
    needs_offset: bool = False
    roles: Roles = field(default_factory=Roles)
    settings: dict[str, JsonValue] = field(default_factory=dict)
    training_info: TrainingInfo | None = None  # None for a model that no fit made
    inference_info: FitStatistics | NoStatistics | None = None  # None also after partial_fit
    max_score: float | None = None
    read_options: dict[str, JsonValue] = field(default_factory=dict)
    class_ranks: Indices | None = None
    cut_points: Floats | None = None

    def __post_init__(self) -> None:
        # BLAS sums in an order that follows the layout, and a loaded model must score identically.
        self.coef = np.ascontiguousarray(self.coef, dtype=np.float64)
        self.intercept = np.ascontiguousarray(self.intercept, dtype=np.float64)

    @property
    def training(self) -> dict[str, JsonValue]:
        return encode_record(self.training_info) or {}

    @property
    def statistics(self) -> dict[str, JsonValue]:
        return encode_record(self.inference_info) or {}

    def get_training_info(self) -> TrainingInfo:
        if self.training_info is None:
            raise InputError("This model has no record of its training. Fit it again.")
        return self.training_info

    @property
    def link_function(self) -> Link:
        if self.cut_points is not None:
            return CumulativeLogit(self.cut_points, self.class_ranks)
        return get_link(self.link)

    @property
    def feature_names(self) -> list[str]:
        if self.encoder is None:
            return [f"x{index}" for index in range(self.coef.shape[1])]
        return list(self.encoder.feature_names)

    @property
    def has_probabilities(self) -> bool:
        return self.link_function.gives_probabilities

    @property
    def prediction_names(self) -> list[str]:
        """The names that the command and the exports give the columns of `predictions`."""
        if self.classes is not None or len(self.coef) == 1:
            return ["prediction"]
        return [f"prediction_{name}" for name in self.roles.get("target") or range(len(self.coef))]

    @property
    def probability_names(self) -> list[str]:
        if self.classes is None or not self.has_probabilities:
            return []
        labels = self.classes.tolist()
        return [f"probability_{str(x).lower() if isinstance(x, bool) else x}" for x in labels]

    def check_input_scale(self, X: TableLike) -> TableLike:
        """Return X, ready to score. Outside `any_scale`, a unit mismatch raises ScaleError."""
        if self.encoder is None or not scale_check_enabled.get() or not is_frame(X):
            return X
        frame = to_polars(X)
        try:
            if frame.height > 1:
                self.encoder.check_scale(frame)
        except ScaleError as error:
            raise ScaleError(f"{error} Or continue inside `with lineal.any_scale():`.") from None
        return frame

    def features(self, X: TableLike) -> Matrix:
        """Encode columns as the feature matrix that `coef` multiplies.

        Parameters
        ----------
        X : frame, array-like or sparse matrix
            The same columns as in training. An array is not scanned for NaN or infinity.

        Returns
        -------
        ndarray or sparse matrix of shape (n_rows, n_features)
        """
        self._warn_if_names_ignored(X)
        if self.encoder is not None:
            return self.encoder.transform(X)
        is_table = not isinstance(X, np.ndarray) and is_frame(X)
        matrix = as_matrix(_convert_frame(X) if is_table else X)
        if matrix.shape[1] != self.coef.shape[1]:
            raise InputError(
                f"X has {matrix.shape[1]} features, but lineal is expecting {self.coef.shape[1]} "
                "features as input."
            )
        return matrix

    def encode(self, X: TableLike) -> Matrix | BlockMatrix:
        """Return `features` in the form that is cheapest to score and to explain."""
        if self.encoder is None:
            return self.features(X)
        self._warn_if_names_ignored(X)
        features = self.encoder.encode(X)
        if absorbed := self.encoder.absorbed_terms:
            scoring.warn_of_unseen_levels(features, [term.name for term in absorbed])
        return features

    def _warn_if_names_ignored(self, X: Any) -> None:
        if isinstance(X, np.ndarray) or (self.encoder and not self.encoder.by_position):
            return
        if is_frame(X) and not _has_positional_names(X):
            warn_data(
                "The model was fitted on an array, so the columns of X are matched by position "
                "and their names are ignored. Keep the order of training, or fit on the frame."
            )

    def scores(self, X: TableLike, offset: ArrayLike | None = None) -> Floats:
        """Compute the linear predictor, ``features @ coef.T + intercept + offset``.

        If there is a `max_score`, it caps the sum before the offset is added.

        Parameters
        ----------
        X : frame, array-like or sparse matrix
            The same columns as in training.
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Required if the model was fitted with an offset.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            In float64, whatever the type of `X`.
        """
        return self.compute_scores(self.encode(X), self.add_formula_offset(X, offset))

    @property
    def formula(self) -> FormulaRecord | None:
        return None if self.encoder is None else self.encoder.formula

    def add_formula_offset(self, X: TableLike, offset: ArrayLike | None) -> ArrayLike | None:
        """Return `offset` plus the formula's ``offset()`` terms, for `compute_scores`."""
        encoder, formula = self.encoder, self.formula
        if encoder is None or formula is None or formula.offset is None:
            return offset
        values = formula.compute_offset(encoder.parse(X))[:, None]
        if offset is None and self.needs_offset:
            return None
        shape = len(values), len(self.coef)
        total = values if offset is None else values + scoring.as_offset(offset, shape)
        return np.broadcast_to(total, shape)

    def compute_scores(
        self, features: Matrix | BlockMatrix, offset: ArrayLike | None = None
    ) -> Floats:
        """Compute `scores` for rows that are already encoded, after `add_formula_offset`."""
        if offset is None and (self.needs_offset or (self.formula and self.formula.offset)):
            raise InputError(
                "This model was fitted with an offset, so it needs one to score. Pass "
                f"{format_parameter('offset')}, with zeros if you mean none."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            scores = scoring.multiply_by_coef(features, self.coef)
            scores += self.intercept
            if self.max_score is not None:
                np.minimum(scores, self.max_score, out=scores)
            if offset is not None:
                scores += scoring.as_offset(offset, scores.shape)
            is_finite = math.isfinite(scores.sum())
        if not is_finite:  # NaN or infinity in X reaches the score even through a zero coefficient
            if not isinstance(features, BlockMatrix):
                check_finite(features, "X")
            scoring.check_overflow(scores, "score")
        return scores

    def compute_column_importances(self) -> Floats:
        """Return how much the score varies with each input column, as a standard deviation.

        A column that the model does not use has 0. Variances add over several outputs.
        """
        info, coef = self.get_training_info(), self.coef
        if self.classes is not None and len(coef) > 1:
            coef = coef - coef.mean(axis=0)
        if self.encoder is None:
            return np.asarray(np.linalg.norm(coef * info.feature_stds, axis=0))
        from lineal.model.importances import compute_column_variances

        return np.sqrt(compute_column_variances(self.encoder, coef, info))

    def probabilities(self, scores: Floats) -> Floats:
        """Convert scores to class probabilities.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_outputs)
            The result of `scores`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes`.

        Raises
        ------
        ValueError
            If the model is a regressor, or has the identity link.
        """
        if not self.has_probabilities:
            raise InputError(
                "This model has no probabilities. Fit a classifier with "
                f"{format_parameter('loss', 'logistic')} for them."
            )
        return self.link_function.compute_probabilities(scores)

    def predict_class_index(self, scores: Floats) -> Indices:
        """Return each row's predicted class as an index into `classes`. A tie goes to the first."""
        if scores.shape[1] > 1:
            return np.asarray(scores.argmax(axis=1))
        if self.cut_points is not None:
            return np.asarray(self.probabilities(scores).argmax(axis=1))
        if self.threshold is None:
            return (scores[:, 0] > 0).astype(np.intp)
        positive = 1 if self.positive is None else self.positive
        is_positive = self.probabilities(scores)[:, positive] >= self.threshold
        return np.where(is_positive, positive, 1 - positive)

    def predictions(self, scores: Floats) -> Array:
        """Convert scores to predictions.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_outputs)
            The result of `scores`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            A classifier's labels, or a regressor's values on the scale of the target.
        """
        if self.classes is not None:
            return self.classes[self.predict_class_index(scores)]
        if not self.link_function.is_identity:
            with np.errstate(over="ignore"):
                scores = self.link_function.inverse(scores)
            scoring.check_overflow(scores, "prediction")
        return scores[:, 0] if self.flat else scores

    def save(self, path: FilePath) -> None:
        """Write the model file.

        Parameters
        ----------
        path : str or path-like
            The JSON file to write. An existing file stays intact until the new one is complete.
        """
        write_model_file(self.to_fields(), path)

    def to_fields(self) -> Document:
        """Return the value of each key of the model file."""
        fields = {key: getattr(self, "flat" if key == "y_is_1d" else key) for key in KEY_TYPES}
        fields["encoder"] = None if self.encoder is None else self.encoder.to_dict()
        return {k: v for k, v in fields.items() if v is not None or k not in OPTIONAL_KEYS}

    @classmethod
    def load(cls, path: FilePath) -> Model:
        """Read a model file. It is validated as data, and nothing in it is executed.

        Parameters
        ----------
        path : str or path-like
            A file written by `save` or by ``lineal fit --out``.

        Returns
        -------
        Model

        Raises
        ------
        ValueError
            If the file is not a valid model, or has a newer format than this release reads.
        """
        return cls(**read_model_file(path))


def _has_positional_names(frame: Any) -> bool:
    """Return True if the columns are numbered in order, as when a frame wraps an array."""
    if hasattr(frame, "iloc"):
        names = frame.columns
    else:
        names = frame.collect_schema() if hasattr(frame, "collect_schema") else frame.column_names
    numbers = [str(name).removeprefix("column_").removeprefix("x") for name in names]
    return any(numbers == list(map(str, range(first, first + len(numbers)))) for first in (0, 1))


def _convert_frame(X: TableLike) -> Floats:
    import polars as pl

    frame = to_polars(X)
    for name, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype == pl.Boolean):
            raise InputError(
                f"Column {name!r} holds {dtype}, but the model was fitted on an array of numbers. "
                "Pass the same columns as in training, or fit on the frame."
            )
    return frame.cast(pl.Float64).to_numpy()
