"""The tokens of a formula, and errors that point at one."""

import re
from typing import NamedTuple

from lineal.exceptions import ParameterError, format_parameter

MAX_LENGTH, MAX_NESTING = 10_000, 20
_EXCERPT_RADIUS = 40  # characters on each side of an error
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    |(?P<name>\.*[^\W\d][\w.]*|`[^`]+`)
    |(?P<string>"[^"]*"|'[^']*')
    |(?P<symbol>\*\*|[<>=!]=|[-+*/:^~|()\[\],=<>.])
    |(?P<invalid>\S)""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]"}


class Token(NamedTuple):
    kind: str  # the name of a group of _TOKEN
    text: str
    formula: str
    start: int
    depth: int  # the number of brackets around it

    @property
    def value(self) -> str:
        """The text without its quotes."""
        return self.text[1:-1] if self.text[:1] in ("`", '"', "'") else self.text

    def make_error(self, problem: str) -> ParameterError:
        """Return an error that quotes the formula, with a caret under this token."""
        first = max(0, self.start - _EXCERPT_RADIUS)
        excerpt = re.sub(r"\s", " ", self.formula[first : self.start + _EXCERPT_RADIUS])
        caret = "^".rjust(self.start - first + 1)
        subject = f"Invalid {format_parameter('formula')} at character {self.start + 1}"
        message = f"{subject}: {problem}\n    {excerpt}\n    {caret}"
        return ParameterError(message, "formula", self.formula)


def tokenize(formula: str) -> list[Token]:
    """Return the tokens, whose brackets are balanced."""
    if len(formula) > MAX_LENGTH:
        message = f"has {len(formula):,} characters, and the limit is {MAX_LENGTH:,}"
        raise ParameterError(f"{format_parameter('formula')} {message}. Use '.'.", "formula")
    tokens: list[Token] = []
    openers: list[Token] = []
    for match in _TOKEN.finditer(formula):
        token = Token(match.lastgroup or "", match[0], formula, match.start(), len(openers))
        if token.kind == "invalid":
            if token.text in "`\"'":
                raise token.make_error("this quote is not closed.")
            hint = "Write a column name that has such characters between backticks."
            raise token.make_error(f"unexpected {token.text!r}. {hint}")
        if token.text in _CLOSERS:
            openers.append(token)
            if len(openers) > MAX_NESTING:
                raise token.make_error(f"brackets are nested more than {MAX_NESTING} deep.")
        elif token.text in _CLOSERS.values():
            if not openers or _CLOSERS[openers.pop().text] != token.text:
                raise token.make_error(f"this {token.text!r} has no opening bracket.")
            token = token._replace(depth=len(openers))
        tokens.append(token)
    if openers:
        raise openers[-1].make_error(f"this {openers[-1].text!r} is not closed.")
    return tokens


def get_source(tokens: list[Token]) -> str:
    """Return the part of the formula from the first token to the last."""
    return tokens[0].formula[tokens[0].start : tokens[-1].start + len(tokens[-1].text)]
