"""The parser of linear restrictions on named terms. Nothing in them is evaluated as Python."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Floats
from lineal.exceptions import InputError, make_unknown_option_error

MAX_HYPOTHESIS_LENGTH = 10_000
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.])")
_QUOTED_NAME = re.compile(r"`((?:[^`]|``)*+)`")
_END_OF_OPERAND = re.compile(r"\s*(?:[-+*/=,]|\Z)")
_OPERATOR = re.compile(r"==|[-+*/=,]")
_UNKNOWN_NAME = re.compile(r"[^-+*/=,]+")


class _Token(NamedTuple):
    kind: str  # "term", "number", "end", or the operator
    value: float  # the number, or the index of the term
    position: int


def parse_restrictions(text: str, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Return R and r of the restrictions R @ coefficients = r, with a column of R for each name."""
    if len(text) > MAX_HYPOTHESIS_LENGTH:
        raise InputError(
            f"The hypothesis has {len(text):,} characters, and the limit is "
            f"{MAX_HYPOTHESIS_LENGTH:,}. Shorten it, or compute the test from Summary.covariance."
        )
    parser = _Parser(text, list(_tokenize(text, names)), len(names))
    with np.errstate(all="ignore"):
        rows = np.array(parser.parse_restrictions())
    if not np.isfinite(rows).all():
        raise InputError("The hypothesis divides by 0, or has a number too large for a float.")
    if not rows[:, :-1].any(axis=1).all():
        raise InputError(
            "A restriction of the hypothesis involves no term. Name one, in backticks if its name "
            "is a number."
        )
    return rows[:, :-1], -rows[:, -1]


def _tokenize(text: str, names: Sequence[str]) -> Iterator[_Token]:
    position = 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        number = _NUMBER.match(text, position)
        if quoted := _QUOTED_NAME.match(text, position):
            yield _Token("term", _find_term(quoted[1].replace("``", "`"), names), position)
            position = quoted.end()
        elif (name := _match_name(text, position, names)) and not (number and number[0] == name):
            yield _Token("term", _find_term(name, names), position)
            position += len(name)
        elif number:
            yield _Token("number", float(number[0]), position)
            position = number.end()
        elif operator := _OPERATOR.match(text, position):
            yield _Token(operator[0][0], 0, position)
            position = operator.end()
        else:
            unknown = _UNKNOWN_NAME.findall(text, position)[0].strip()
            raise make_unknown_option_error("term", unknown, names)
    yield _Token("end", 0, position)


def _match_name(text: str, position: int, names: Sequence[str]) -> str | None:
    """Return the name that starts at `position` and is followed by an operator or the end."""
    candidates = {name for name in names if name and text.startswith(name, position)}
    matches = sorted(x for x in candidates if _END_OF_OPERAND.match(text, position + len(x)))
    if len(matches) > 1:
        raise InputError(
            f"The hypothesis is ambiguous at character {position + 1}: the term may be "
            f"{matches[0]!r} or {matches[-1]!r}. Put its name in backticks."
        )
    return matches[0] if matches else None


def _find_term(name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise make_unknown_option_error("term", name, names)
    if names.count(name) > 1:
        raise InputError(f"Several terms are named {name!r}. Rename a column, and fit again.")
    return names.index(name)


class _Parser:
    """A linear expression is a vector: the multiplier of each term, and then the constant."""

    def __init__(self, text: str, tokens: list[_Token], term_count: int) -> None:
        self.text, self.tokens, self.term_count = text, tokens[::-1], term_count

    def parse_restrictions(self) -> list[Floats]:
        rows: list[Floats] = []
        while not rows or self._accept(","):
            sides = [self._parse_sum()]
            while self._accept("="):
                sides.append(self._parse_sum())
            rows += sides if len(sides) == 1 else [side - sides[-1] for side in sides[:-1]]
        if not self._accept("end"):
            raise self._make_syntax_error("an operator")
        return rows

    def _parse_sum(self) -> Floats:
        total, sign = np.zeros(self.term_count + 1), self._accept("+", "-")
        while True:
            index, multiplier = self._parse_product()
            total[index] += -multiplier if sign and sign.kind == "-" else multiplier
            if not (sign := self._accept("+", "-")):
                return total

    def _parse_product(self) -> tuple[int, np.float64]:
        """Return the index of the product's one term, or -1 for none, and its multiplier."""
        index, multiplier, is_divisor = -1, np.float64(1), False
        while True:
            if number := self._accept("number"):
                multiplier = multiplier / number.value if is_divisor else multiplier * number.value
            elif index >= 0 or is_divisor:
                raise self._make_syntax_error("a number, since a restriction must be linear")
            elif term := self._accept("term"):
                index = int(term.value)
            else:
                raise self._make_syntax_error("a term or a number")
            if not (operator := self._accept("*", "/")):
                return index, multiplier
            is_divisor = operator.kind == "/"

    def _accept(self, *kinds: str) -> _Token | None:
        return self.tokens.pop() if self.tokens[-1].kind in kinds else None

    def _make_syntax_error(self, expected: str) -> InputError:
        position = self.tokens[-1].position
        found = repr(self.text[position : position + 30]) if self.text[position:] else "its end"
        return InputError(
            f"At character {position + 1} of the hypothesis ({found}), expected {expected}. "
            "Write restrictions such as 'a = 2 * b, c = 0'."
        )
