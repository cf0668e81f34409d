"""Per-row explanations: what each input column adds to the score, relative to the average row."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Floats, Indices, Matrix, SparseMatrix
from lineal._utils.validation import check_number
from lineal.model.model import Model
from lineal.preprocessing.blocks import BlockMatrix

_BLOCK_ENTRIES = 1 << 20  # contributions in memory at a time


class Contributions(NamedTuple):
    """The result of `largest_contributions`.

    Attributes
    ----------
    names : list of str
        The input columns, then the combinations of them that an expansion makes.
    which : ndarray of shape (n_rows, count)
        Indices into `names`, by decreasing magnitude of the contribution.
    amount : ndarray of shape (n_rows, count)
        The contributions, on the scale of the score.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 5]).model_
    >>> X = model.features([[3]])
    >>> names, which, amount = lineal.model.largest_contributions(model, X, model.scores(X))
    >>> names[which[0, 0]], amount.round(6).tolist()
    ('x0', [[4.0]])
    """

    names: list[str]
    which: Indices
    amount: Floats


def largest_contributions(
    model: Model,
    features: Matrix | BlockMatrix,
    scores: Floats,
    count: int = 3,
    target: int = 0,
    *,
    toward: int | None = None,
) -> Contributions:
    """Find the columns that contribute most to each row's score.

    A column's contribution is the sum, over its features, of ``coef * (x - training mean)``.
    For a classifier, a positive contribution favors the class predicted for that row.
    Polynomial features are first rewritten as products of centered columns.

    Parameters
    ----------
    model : Model
        The fitted model.
    features : ndarray or sparse matrix of shape (n_rows, n_features)
        The result of ``model.features(X)``.
    scores : ndarray of shape (n_rows, n_outputs)
        The result of ``model.scores(X)``.
    count : int, default=3
        The maximum number of columns for each row.
    target : int, default=0
        The index of the target to explain, for a regressor with several.
    toward : int, optional
        The index in ``model.classes`` of a class. Only contributions that favor it are listed,
        whichever class is predicted; where a row has fewer than `count`, `amount` is NaN.

    Returns
    -------
    Contributions
        The named tuple ``names, which, amount``.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> from lineal.model import largest_contributions
    >>> X = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    >>> model = lineal.LinearRegressor(alpha=0).fit(X, X @ [2, 10]).model_
    >>> names, which, amount = largest_contributions(model, model.features(X), model.scores(X))
    >>> names[which[0, 0]], amount[0].round(6).tolist()
    ('x1', [-5.0, -1.0])
    """
    n_rows, n_features = features.shape
    means, encoder = model.get_training_info().feature_means, model.encoder
    names = model.feature_names if encoder is None else encoder.source_names
    sources = np.arange(n_features) if encoder is None else encoder.source_indices
    if toward is not None:
        class_count = 0 if model.classes is None else len(model.classes)
        expected = "the index of one of a classifier's classes"
        check_number("toward", toward, expected, lambda k: 0 <= k < class_count, integer=True)
    if model.classes is None:
        coef, outputs = model.coef, np.full(n_rows, target)
    else:
        is_binary = len(model.coef) == 1
        coef = model.coef * [[-1], [1]] if is_binary else model.coef - model.coef.mean(axis=0)
        outputs = model.predict_class_index(scores) if toward is None else np.full(n_rows, toward)
        if model.class_ranks is not None:  # a low score favors the lower half of the classes
            outputs = (2 * model.class_ranks >= len(model.classes) - 1).astype(np.intp)[outputs]

    count = min(count, len(names))
    indices, amounts = np.empty((n_rows, count), np.intp), np.empty((n_rows, count))
    row_width = n_features
    if not isinstance(features, np.ndarray):
        row_width = len(names) + len(coef)
        features = features if isinstance(features, BlockMatrix) else features.tocsr()
    feature_map = None
    if maps := _find_centering(model):
        feature_map, coef_map = maps
        coef, means = (coef_map @ coef.T).T, means @ feature_map
    step = max(1, _BLOCK_ENTRIES // row_width)
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        X = features[rows]
        if feature_map is not None:
            X = (X.tocsr() if isinstance(X, BlockMatrix) else X) @ feature_map
        sums = _sum_by_column(X, coef, outputs[rows], means, sources, len(names))
        sizes = np.abs(sums) if toward is None else sums
        indices[rows] = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
        amounts[rows] = np.take_along_axis(sums, indices[rows], axis=1)
    if toward is not None:
        amounts[amounts <= 0] = np.nan
    return Contributions(names, indices, amounts)


def _find_centering(model: Model) -> tuple[SparseMatrix, SparseMatrix] | None:
    """Return the maps of features and of coefficients from raw powers to centered ones.

    The contributions of raw powers are large and cancel each other, so they explain nothing.
    """
    if model.encoder is None:
        return None
    from lineal.preprocessing.polynomial import center_raw_monomials, compute_basis_change

    raw = model.encoder
    if (centered := center_raw_monomials(raw, model.get_training_info().feature_means)) is None:
        return None
    try:
        feature_map = compute_basis_change(centered, raw)
    except KeyError:  # the terms lack a lower power, so they have no centered form
        return None
    return feature_map[1:, 1:], compute_basis_change(raw, centered)[1:, 1:]


def _sum_by_column(
    X: Matrix | BlockMatrix,
    coef: Floats,
    outputs: Indices,
    means: Floats,
    sources: Indices,
    n_columns: int,
) -> Floats:
    """Sum the features' contributions by source column. Row i uses `coef[outputs[i]]`."""
    if isinstance(X, BlockMatrix):
        by_column, rows = np.zeros((n_columns, len(outputs))), np.arange(len(outputs))
        for block, (start, stop) in zip(X.blocks, pairwise(X.starts), strict=True):
            weights = coef[:, start:stop].T
            centered = BlockMatrix([block]) @ weights - means[start:stop] @ weights
            by_column[sources[start]] += centered[rows, outputs]
        return by_column.T
    if isinstance(X, np.ndarray):
        cells = np.arange(len(X))[:, None] * n_columns + sources
        terms, average = (X - means) * coef[outputs], np.zeros((1, 1))
    else:
        entries = X.tocoo()
        cells = entries.row.astype(np.intp) * n_columns + sources[entries.col]
        terms = entries.data * coef[outputs[entries.row], entries.col]
        by_output = [np.bincount(sources, row * means, n_columns) for row in coef]
        average = np.array(by_output, np.float64)[outputs]
    sums = np.bincount(cells.ravel(), terms.ravel(), len(outputs) * n_columns)
    return sums.reshape(-1, n_columns) - average
