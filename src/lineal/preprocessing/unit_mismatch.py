"""The error for a column in other units than in training, and the switch that disables it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lineal.exceptions import InputError

scale_check_enabled: ContextVar[bool] = ContextVar("scale_check_enabled", default=True)


class ScaleError(InputError):
    """A column of a frame is clearly on another scale than in training.

    It is a ``ValueError``, and usually means a unit mismatch, such as grams for kilograms. The
    message names the column. `any_scale` disables the check.

    Examples
    --------
    >>> import lineal
    >>> import polars as pl
    >>> encoder = lineal.tables.Encoder.learn(pl.DataFrame({"mass": [3.1, 4.7, 3.9]}))
    >>> try:
    ...     encoder.check_scale(pl.DataFrame({"mass": [3500.0, 4200.0]}))
    ... except lineal.ScaleError:
    ...     print("other units")
    other units
    """


@contextmanager
def any_scale() -> Iterator[None]:
    """Return a context manager in which scoring does not raise `ScaleError`.

    It applies to the current thread, and is the equivalent of the command's ``--force``.

    Examples
    --------
    >>> import lineal
    >>> import polars as pl
    >>> X = pl.DataFrame({"mass": [3.1, 4.7, 3.9]})
    >>> model = lineal.LinearRegressor(alpha=0).fit(X, [1.0, 3.0, 2.5])
    >>> with lineal.any_scale():
    ...     model.predict(X * 1000).shape
    (3,)
    """
    token = scale_check_enabled.set(False)
    try:
        yield
    finally:
        scale_check_enabled.reset(token)
