"""Exception and warning types, and the spelling of a parameter in a message."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches


class LinealError(Exception):
    """Base class of every error that lineal raises on purpose. Any other exception is a bug."""


class InputError(LinealError, ValueError):
    """The data, a file or a combination of parameters is invalid."""


class InputTypeError(LinealError, TypeError):
    """An argument has the wrong type."""


class MissingDependencyError(LinealError, ModuleNotFoundError):
    """An optional dependency is not installed."""


class ReadError(InputError):
    """A file cannot be parsed."""


class ParameterError(InputError):
    """The parameter `name` has the invalid `value`."""

    def __init__(self, message: str, name: str = "", value: object = None) -> None:
        super().__init__(message)
        self.name, self.value = name, value


class RowError(InputError):
    """The row with index `row` is invalid. With a `partition`, it counts from that one's start."""

    def __init__(self, message: str, row: int = 0, partition: int | None = None) -> None:
        super().__init__(message)
        self.row, self.partition = int(row), partition

    def __str__(self) -> str:
        prefix = "" if self.partition is None else f"In partition {self.partition}: "
        return prefix + super().__str__()


class InMemoryRequiredError(InputError):
    """The operation needs all rows at once, but they are streamed or on a cluster."""


class SeparationError(InputError):
    """The unpenalized likelihood has no maximum: some coefficients grow without bound.

    It is a ``ValueError``. The message names the separating columns.

    Examples
    --------
    >>> import lineal
    >>> try:
    ...     lineal.LinearClassifier(alpha=0).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    ... except lineal.SeparationError:
    ...     print("separated")
    separated
    """


class ConvergenceError(LinealError, RuntimeError):
    """A fit did not come within `tol` of its optimum.

    It is a ``RuntimeError``. A fit that `max_iter` limits gives a warning instead.

    Examples
    --------
    >>> import lineal
    >>> issubclass(lineal.ConvergenceError, RuntimeError)
    True
    """


class UndefinedMetricWarning(UserWarning):
    """A metric is 0/0 on these rows, and is reported as NaN.

    Examples
    --------
    >>> import warnings
    >>> import lineal
    >>> with warnings.catch_warnings(action="ignore", category=lineal.UndefinedMetricWarning):
    ...     print(lineal.metrics.precision([0, 1], [0, 0]))
    nan
    """


class DataWarning(UserWarning):
    """Some of the data was left out or reinterpreted, such as a skipped sheet or a dropped column.

    Examples
    --------
    >>> import warnings
    >>> import lineal
    >>> with warnings.catch_warnings(action="ignore", category=lineal.DataWarning):
    ...     table = lineal.read_table("example:penguins")
    """


_emitted_messages: ContextVar[set[str] | None] = ContextVar("emitted_messages", default=None)


@contextmanager
def deduplicate_data_warnings() -> Iterator[None]:
    """Make `warn_data` emit each message only once inside the block."""
    token = _emitted_messages.set(set())
    try:
        yield
    finally:
        _emitted_messages.reset(token)


def warn_data(message: str) -> None:
    """Emit a DataWarning, attributed to the first caller outside lineal."""
    if (emitted := _emitted_messages.get()) is not None:
        if message in emitted:
            return
        emitted.add(message)
    frame, stacklevel = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "lineal":
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, DataWarning, stacklevel=stacklevel)


NO_VALUE = ...  # pickles as itself, unlike a plain sentinel object
ParameterFormatter = Callable[[str, object], str]


def format_python_parameter(name: str, value: object) -> str:
    return name if value is NO_VALUE else f"{name}={value!r}"


# Keyed by a token for each open block, since blocks in different threads end in any order.
_formatters: dict[object, ParameterFormatter] = {None: format_python_parameter}


def format_parameter(name: str, value: object = NO_VALUE) -> str:
    """Spell a parameter as the user would pass it: `alpha=0` in Python, `--alpha 0` in a shell."""
    return get_parameter_formatter()(name, value)


def get_parameter_formatter() -> ParameterFormatter:
    return list(_formatters.values())[-1]


@contextmanager
def use_parameter_formatter(formatter: ParameterFormatter) -> Iterator[None]:
    """Make `format_parameter` call `formatter` inside the block, in every thread."""
    _formatters[token := object()] = formatter
    try:
        yield
    finally:
        del _formatters[token]


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Quote the first `max_count` names, and count the rest."""
    quoted = [repr(name.item() if hasattr(name, "item") else name) for name in names]
    suffix = f" and {len(quoted) - max_count} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def make_unknown_option_error(
    name: str, value: object, options: Iterable[object]
) -> ParameterError:
    """Return the error for a `value` that is not one of `options`, with the nearest that is."""
    options = list(options)
    by_folded = {str(option).casefold(): option for option in options}
    matches = get_close_matches(str(value).casefold(), by_folded, n=1)
    hint = f" Did you mean {format_names([by_folded[matches[0]]])}?" if matches else ""
    subject = format_parameter(name) if name.isidentifier() else name
    message = f"Unknown {subject} {value!r}.{hint} Choose from {format_names(options, 16)}."
    return ParameterError(message, name, value)
