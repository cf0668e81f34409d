"""Options that override what is detected from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from lineal.exceptions import ParameterError, format_parameter, make_unknown_option_error

ColumnKind = Literal["number", "category", "date", "text", "ignore"]
COLUMN_KINDS = get_args(ColumnKind)
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True)
class ReadOptions:
    """Options of `lineal.tables.read`, which are also the keywords of `lineal.read_table`.

    An option that is left at its default is detected from the file.

    Parameters
    ----------
    separator : str, optional
        The delimiter: one character, "tab", or "space" for aligned columns.
    decimal : {".", ","}, optional
        The decimal separator of ambiguous numbers, such as 1.234.
    encoding : str, optional
        The text encoding, such as "utf-8", "utf-16" or "cp1252".
    header : bool, optional
        Whether the first row of the table holds the column names.
    skip_rows : int, optional
        The number of lines above the table.
    skip_footer : int, default=0
        The number of rows below the table.
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 1.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in ambiguous dates, such as 01/02/2024.
    kinds : mapping of str to {"number", "category", "date", "text", "ignore"}, optional
        Column types, by column name.
    missing : sequence of str, optional
        Additional tokens that denote a missing value.

    Raises
    ------
    ValueError
        If an option has an invalid value.

    Examples
    --------
    >>> from lineal.tables import ReadOptions, read
    >>> table = read("example:penguins", ReadOptions(kinds={"year": "category"}))
    >>> table.columns[-1].kind
    'category'
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int = 0
    sheet: str | int | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    kinds: Mapping[str, ColumnKind | str] = field(default_factory=dict)
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATORS.get(self.separator.lower(), self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                examples = [",", ";", "|", "tab", "space"]
                raise make_unknown_option_error("separator", self.separator, examples)
            object.__setattr__(self, "separator", separator)
        tokens = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(str(token).strip() for token in tokens))
        if self.decimal not in (None, ".", ","):
            raise make_unknown_option_error("decimal", self.decimal, ".,")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise make_unknown_option_error("date_order", self.date_order, ["dmy", "mdy", "ymd"])
        for kind in self.kinds.values():
            if kind not in COLUMN_KINDS:
                raise make_unknown_option_error("column type", kind, COLUMN_KINDS)
        for name, count in (("skip_rows", self.skip_rows or 0), ("skip_footer", self.skip_footer)):
            if count < 0:
                message = f"{format_parameter(name, count)} is a row count, and cannot be negative."
                raise ParameterError(message, name, count)
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            examples = ["utf-8", "utf-16", "cp1252"]
            raise make_unknown_option_error("encoding", self.encoding, examples) from None
