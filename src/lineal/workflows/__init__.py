"""Fit, score and evaluate on a file or a frame, as the `lineal` command does.

The functions print nothing. Names load on first use, so that scoring imports neither Numba nor
scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lineal.workflows.evaluate import (
        CompareResult,
        EvaluateResult,
        compare_table,
        evaluate_table,
    )
    from lineal.workflows.fit import FitResult, fit_table
    from lineal.workflows.predict import PredictResult, predict_table
    from lineal.workflows.source import connect_scheduler

__all__ = [
    "CompareResult",
    "EvaluateResult",
    "FitResult",
    "PredictResult",
    "compare_table",
    "connect_scheduler",
    "evaluate_table",
    "fit_table",
    "predict_table",
]

_LAZY_IMPORTS = {
    "evaluate": ("CompareResult", "EvaluateResult", "compare_table", "evaluate_table"),
    "fit": ("FitResult", "fit_table"),
    "predict": ("PredictResult", "predict_table"),
    "source": ("connect_scheduler",),
}


def __getattr__(name: str) -> object:
    for module, names in _LAZY_IMPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
