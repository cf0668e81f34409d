"""Model formulas: parsing, and conversion to a list of terms. Nothing is evaluated as Python.

Importing this package imports neither Polars nor formulaic.
"""

from lineal.formula.parser import Formula, parse_formula

__all__ = ["Formula", "parse_formula"]
