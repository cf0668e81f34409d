"""Fragments of the SQL that SQLite, DuckDB and PostgreSQL share."""

from collections.abc import Iterable, Sequence

from lineal.exceptions import InputError

_MAX_JOINED_OPERANDS = 50


def _quote(text: str, delimiter: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot express the NUL character in {text!r}. Remove it and refit.")
    return delimiter + text.replace(delimiter, delimiter * 2) + delimiter


def quote_name(name: str) -> str:
    return _quote(name, '"')


def to_literal(value: str | float) -> str:
    if isinstance(value, str):
        return _quote(value, "'")
    if isinstance(value, int):
        return str(value).upper()
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"  # without an exponent it is a decimal


def as_double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def make_case(
    subject: str, pairs: Iterable[tuple[object, object]], otherwise: object = None
) -> str:
    whens = "".join(f" WHEN {when} THEN {then}" for when, then in pairs)
    else_clause = "" if otherwise is None else f" ELSE {otherwise}"
    return f"CASE {subject}".rstrip() + f"{whens}{else_clause} END" if whens else str(otherwise)


def make_if(condition: str, then: object, otherwise: object = None) -> str:
    return make_case("", [(condition, then)], otherwise)


def make_in(value: str, options: Iterable[str | float]) -> str:
    return f"{value} IN ({', '.join(map(to_literal, options))})"


def make_exp(value: str) -> str:
    """PostgreSQL raises an error where exp underflows."""
    return f"CASE WHEN {value} < -700 THEN 0 ELSE exp({value}) END"


def join_operands(operands: Sequence[str], operator: str) -> str:
    """Join in parenthesized groups, since SQLite limits the depth of an expression."""
    size = _MAX_JOINED_OPERANDS
    if len(operands) <= size:
        return operator.join(operands)
    groups = [f"({operator.join(operands[i : i + size])})" for i in range(0, len(operands), size)]
    return join_operands(groups, operator)
