"""Linear regression and classification. Names load on first use, to keep start-up short."""

from importlib import import_module
from typing import TYPE_CHECKING

from lineal._utils.version import __version__ as __version__

if TYPE_CHECKING:
    from lineal import (
        effects,
        export,
        losses,
        metrics,
        penalties,
        plots,
        report,
        solvers,
        thresholds,
        workflows,
    )
    from lineal.estimators import LinearClassifier, LinearRegressor, is_separable, load, path
    from lineal.exceptions import (
        ConvergenceError,
        DataWarning,
        SeparationError,
        UndefinedMetricWarning,
    )
    from lineal.io.read import read_table
    from lineal.model import ScaleError, any_scale
    from lineal.model_selection import Auto
    from lineal.report import compare, evaluate

__all__ = [
    "Auto",
    "ConvergenceError",
    "DataWarning",
    "LinearClassifier",
    "LinearRegressor",
    "ScaleError",
    "SeparationError",
    "UndefinedMetricWarning",
    "any_scale",
    "compare",
    "effects",
    "evaluate",
    "export",
    "is_separable",
    "load",
    "losses",
    "metrics",
    "path",
    "penalties",
    "plots",
    "read_table",
    "report",
    "solvers",
    "thresholds",
    "workflows",
]

_LAZY_IMPORTS = {
    "exceptions": ("ConvergenceError", "DataWarning", "SeparationError", "UndefinedMetricWarning"),
    "estimators": ("LinearClassifier", "LinearRegressor", "is_separable", "load", "path"),
    "model": ("ScaleError", "any_scale"),
    "report": ("compare", "evaluate"),
    "io.read": ("read_table",),
    "model_selection": ("Auto",),
}


def __getattr__(name: str) -> object:
    if name not in (*__all__, "inference", "model", "tables"):
        raise AttributeError(f"module 'lineal' has no attribute {name!r}")
    for module, names in _LAZY_IMPORTS.items():
        if name in names:
            globals()[name] = getattr(import_module(f"lineal.{module}"), name)
            return globals()[name]
    return import_module(f"lineal.{name}")


def __dir__() -> list[str]:
    return __all__
