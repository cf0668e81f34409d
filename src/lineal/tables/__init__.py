"""Read files into tables, and encode their columns as features.

Names load on first use, so that fitting on an array never imports Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lineal.evaluation.leakage import leaks, repeated_rows
    from lineal.io.read import read
    from lineal.preprocessing.basis import RBF, Additive, Polynomial, Splines
    from lineal.preprocessing.encoder import Encoder
    from lineal.schema.options import ReadOptions

__all__ = [
    "RBF",
    "Additive",
    "Encoder",
    "Polynomial",
    "ReadOptions",
    "Splines",
    "leaks",
    "read",
    "repeated_rows",
]

_LAZY_IMPORTS = {
    "evaluation.leakage": ("leaks", "repeated_rows"),
    "io.read": ("read",),
    "preprocessing.basis": ("RBF", "Additive", "Polynomial", "Splines"),
    "preprocessing.encoder": ("Encoder",),
    "schema.options": ("ReadOptions",),
}


def __getattr__(name: str) -> object:
    for module, names in _LAZY_IMPORTS.items():
        if name in names:
            return getattr(import_module(f"lineal.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
