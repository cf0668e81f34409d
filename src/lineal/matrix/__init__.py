"""The only code that knows how X is stored."""

from lineal.matrix.design import Design

__all__ = ["Design"]
