"""The scikit-learn estimators, and the steps of a fit: validate, prepare, tune, solve, record."""

from lineal.estimators.classifier import LinearClassifier
from lineal.estimators.loading import load
from lineal.estimators.regressor import LinearRegressor
from lineal.estimators.regularization_path import Path, path
from lineal.estimators.separability import is_separable

__all__ = ["LinearClassifier", "LinearRegressor", "Path", "is_separable", "load", "path"]
