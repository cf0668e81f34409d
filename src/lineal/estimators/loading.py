"""Restoring a fitted estimator from a model file."""

from lineal._utils.types import FilePath
from lineal.estimators.classifier import LinearClassifier
from lineal.estimators.registry import from_json
from lineal.estimators.regressor import LinearRegressor
from lineal.exceptions import ReadError
from lineal.model import Model
from lineal.model.serialization import read_models


def load(path: FilePath) -> LinearRegressor | LinearClassifier:
    """Return the fitted estimator in a model file. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        A file that `save` or ``lineal fit --out`` wrote.

    Returns
    -------
    LinearRegressor or LinearClassifier
        It predicts exactly as the saved one did. Code is not saved, so a splitter in `cv` and a
        metric function are None, and a loss or penalty of your own is the string "custom".

    Raises
    ------
    ValueError
        If the file is not a model, or is damaged.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     model.save(pathlib.Path(directory, "model.json"))
    ...     loaded = lineal.load(pathlib.Path(directory, "model.json"))
    >>> loaded.predict([[3]]).round(6)
    array([7.])
    """
    estimators = [_restore_estimator(Model(**fields), path) for fields in read_models(path)]
    if len(estimators) == 1:
        return estimators[0]
    multilabel = LinearClassifier().set_params(**estimators[0].get_params(deep=False))
    multilabel.estimators_ = estimators
    return multilabel


def _restore_estimator(model: Model, path: FilePath) -> LinearRegressor | LinearClassifier:
    estimator_class = LinearRegressor if model.classes is None else LinearClassifier
    try:
        params = {name: from_json(value) for name, value in model.settings.items()}
        estimator = estimator_class(**params)
        estimator.model_ = model
        _ = estimator.alpha_, estimator.standardize_, estimator.loss_, estimator.convergence_
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ReadError(
            f"Cannot load the model {path}: its record of the fit is damaged ({error!r:.100}). "
            "Fit and save it again."
        ) from None
    return estimator
