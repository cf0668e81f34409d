"""Standard errors, tests and intervals. The names imported here need only a saved model."""

from lineal.inference.covariance import CovType as CovType
from lineal.inference.covariance import WeightType as WeightType
from lineal.inference.diagnostics import Influence as Influence
from lineal.inference.diagnostics import IntervalKind as IntervalKind
from lineal.inference.diagnostics import compute_influence as compute_influence
from lineal.inference.diagnostics import compute_intervals as compute_intervals
from lineal.inference.hypothesis import HypothesisTest
from lineal.inference.nested import compare_nested_models
from lineal.inference.regression_table import format_regression_table
from lineal.inference.render import Summary
from lineal.inference.summary import summarize

__all__ = [
    "HypothesisTest",
    "Summary",
    "compare_nested_models",
    "format_regression_table",
    "summarize",
]
