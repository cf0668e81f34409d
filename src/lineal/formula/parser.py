"""The structure of a formula: its sides, and the expansion of its operators into products."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from lineal.exceptions import ParameterError, format_names, format_parameter
from lineal.formula.factors import MAX_DEGREE, Expression, Factor, format_suggestion, parse_factor
from lineal.formula.tokens import Token, tokenize

MAX_TERMS = 10_000
_BINARY_OPERATORS = "+", "-", "*", ":", "/", "^", "**"
_STANDALONE_FUNCTIONS = "s", "te", "offset"
Product = tuple[Factor, ...]
_Step = Factor | Token  # in postfix order; a token is ".", a number or a binary operator


class _Sum(NamedTuple):
    products: dict[frozenset[int], None]  # an ordered set, of sets of factor indices
    intercept: bool | None = None  # None if the sum has neither 0 nor 1
    number: Token | None = None  # if it is only a number


@dataclass(frozen=True)
class Formula:
    text: str
    target: Expression | None
    steps: tuple[_Step, ...]  # of the right side, up to "|"
    absorbed: tuple[Factor, ...]
    has_intercept: bool

    @property
    def factors(self) -> list[Factor]:
        """The factors that the right side names, including those that it removes."""
        return [*(step for step in self.steps if isinstance(step, Factor)), *self.absorbed]

    @property
    def has_smooths(self) -> bool:
        return any(factor.function in ("s", "te") for factor in self.factors)

    @property
    def target_columns(self) -> list[str]:
        references = self.target.references if self.target else []
        return list(dict.fromkeys(reference.name for reference in references))

    @property
    def named_columns(self) -> list[str]:
        """The columns that the right side names. A "." adds others."""
        arguments = (x for factor in self.factors for x in factor.arguments)
        return list(dict.fromkeys(y.name for x in arguments for y in x.references))

    @property
    def has_dot(self) -> bool:
        return any(isinstance(step, Token) and step.text == "." for step in self.steps)

    def expand_products(self, columns: Sequence[str]) -> list[Product]:
        """Return the terms in R's order: by degree, and then by first appearance.

        "." is each of `columns` that is not on the left side, absorbed, or in an offset.
        """
        check_columns(columns, (x for factor in self.factors for x in factor.arguments))
        offsets = [factor for factor in self.factors if factor.function == "offset"]
        reserved = [x for factor in (*offsets, *self.absorbed) for x in factor.arguments]
        excluded = {*self.target_columns, *(y.name for x in reserved for y in x.references)}
        total, factors = _evaluate_steps(self.steps, [x for x in columns if x not in excluded])
        products = [
            tuple(factors[index] for index in sorted(indices))
            for indices in sorted(total.products, key=len)
        ]
        for members in products:
            if self.target and any(x.arguments[0].steps == self.target.steps for x in members):
                raise members[0].token.make_error(f"{self.target.text} is on both sides.")
            if len(members) > MAX_DEGREE:
                raise members[-1].token.make_error(f"a term has more than {MAX_DEGREE} factors.")
            for factor in members if len(members) > 1 else ():
                if factor.function in _STANDALONE_FUNCTIONS:
                    raise factor.token.make_error(f"{factor.text} cannot be in an interaction.")
        return products


def check_columns(columns: Sequence[str], expressions: Iterable[Expression]) -> None:
    """Raise an error that points at the first name that is not one of `columns`."""
    present = set(columns)
    for expression in expressions:
        for reference in expression.references:
            if (name := reference.name) not in present:
                hint = format_suggestion(name, columns) or f" It has {format_names(columns)}."
                raise reference.token.make_error(f"the table has no column {name!r}.{hint}")


def parse_formula(text: object) -> Formula:
    if not isinstance(text, str):
        message = f"must be a string such as 'y ~ a + b', but is {text!r:.60}"
        raise ParameterError(f"{format_parameter('formula')} {message}.", "formula", text)
    return _parse_text(text)


@lru_cache(maxsize=256)
def _parse_text(text: str) -> Formula:
    tokens, end = tokenize(text), Token("end", "", text, len(text.rstrip()), 0)
    left, tilde, right = _partition_tokens(tokens, "~")
    if tilde is None:
        left, right = [], left
    target = parse_factor(left) if left else None
    if target and target.function:
        raise target.token.make_error(f"{target.function}() cannot be on the left side.")
    right, bar, after_bar = _partition_tokens(right, "|")
    steps = _parse_operators(right, bar or end)
    absorbed = _parse_absorbed(after_bar, end) if bar else ()
    has_intercept = _evaluate_steps(steps, [])[0].intercept is not False
    return Formula(text, target.arguments[0] if target else None, steps, absorbed, has_intercept)


def _partition_tokens(
    tokens: list[Token], symbol: str
) -> tuple[list[Token], Token | None, list[Token]]:
    for index, token in enumerate(tokens):
        if token.text == symbol and not token.depth:
            return tokens[:index], token, tokens[index + 1 :]
    return tokens, None, []


def _parse_absorbed(tokens: list[Token], end: Token) -> tuple[Factor, ...]:
    steps = _parse_operators(tokens, end)
    for step in steps:
        if isinstance(step, Token) and step.text != "+":
            hint = "To absorb a combination of columns, add it to the table as one column."
            raise step.make_error(f"after '|', join the columns with '+'. {hint}")
        if isinstance(step, Factor) and step.function not in ("", "C"):
            raise step.token.make_error(f"{step.text} cannot be absorbed. Name a column.")
    factors = (step for step in steps if isinstance(step, Factor))
    return tuple(dict.fromkeys(Factor("C", x.arguments, None, x.text, x.token) for x in factors))


def _group_operands(tokens: list[Token], end: Token) -> list[_Step]:
    """Replace each name or call by its factor, and check that operands and operators alternate."""
    items: list[_Step] = []
    tokens, index, expects_operand = [*tokens, end], 0, True
    while index < len(tokens):
        token, stop = tokens[index], index + 1
        if not expects_operand:
            if token is not end and token.text not in (*_BINARY_OPERATORS, ")"):
                hint = "Put comparisons inside I(), and a name with spaces between backticks."
                if token.text == "|":
                    hint = (
                        "One '|' precedes absorbed effects; random effects and IV are not fitted."
                    )
                raise token.make_error(f"expected an operator, but found {token.text!r}. {hint}")
            items.append(token)
            expects_operand = token.text != ")"
        elif token.kind == "name":
            if tokens[stop].text == "(":
                stop = 1 + next(
                    i for i in range(stop + 1, len(tokens)) if tokens[i].depth == token.depth
                )
            items.append(parse_factor(tokens[index:stop]))
            expects_operand = False
        elif token.kind == "number" or token.text in (".", "("):
            items.append(token)
            expects_operand = token.text == "("
        elif token.text in ("+", "-") and (not index or tokens[index - 1].text in ("(", "+")):
            items += [token._replace(kind="empty", text=""), token]  # a unary operator
            if index and tokens[index - 1].text == "+":
                del items[-3:-1]
        else:
            found = "" if token is end else f", but found {token.text!r}"
            raise token.make_error(f"expected a column or a function{found}.")
        index = stop
    return items[:-1]


def _parse_operators(tokens: list[Token], end: Token) -> tuple[_Step, ...]:
    """Return operands and operators in postfix order, by formulaic's precedence rules."""
    from formulaic.parser import DefaultOperatorResolver, types
    from formulaic.parser.algos import tokens_to_ast

    items, converted = _group_operands(tokens, end), []
    for index, item in enumerate(items):
        if isinstance(item, Token) and item.text in (*_BINARY_OPERATORS, "(", ")"):
            kind = "operator" if item.text in _BINARY_OPERATORS else "context"
            converted.append(types.Token(item.text, kind=kind))
        else:
            converted.append(types.Token(str(index), kind="name"))
    # In-order traversal visits the operators in the order in which they are written.
    operators = (x for x in items if isinstance(x, Token) and x.text in _BINARY_OPERATORS)
    steps: list[_Step] = []
    pending: list[object] = [tokens_to_ast(converted, DefaultOperatorResolver())]
    while pending:
        node = pending.pop()
        if isinstance(node, types.ASTNode):
            left, right = node.args
            pending += [(right,), left]
        elif isinstance(node, types.Token):
            steps.append(items[int(node.token)])
        elif isinstance(node, Token):
            steps.append(node)
        elif isinstance(node, tuple):  # the right operand, once the left one is listed
            pending += [next(operators), node[0]]
    return tuple(steps)


def _evaluate_steps(steps: Sequence[_Step], columns: list[str]) -> tuple[_Sum, list[Factor]]:
    indices: dict[Factor, int] = {}
    stack: list[_Sum] = []

    def make_sum(factors: Iterable[Factor]) -> _Sum:
        return _Sum({frozenset([indices.setdefault(x, len(indices))]): None for x in factors})

    for step in steps:
        if isinstance(step, Factor):
            stack.append(make_sum([step]))
            continue
        if step.kind == "number":
            stack.append(_Sum({}, float(step.text) != 0, step))
        elif step.text in _BINARY_OPERATORS:
            right, left = stack.pop(), stack.pop()
            stack.append(_apply_operator(step, left, right))
        else:
            names = columns if step.text == "." else []
            stack.append(make_sum(Factor.from_column(name, step) for name in names))
        _check_term_count(step, len(stack[-1].products))
    _check_not_number(stack[0])
    return stack[0], list(indices)


def _check_term_count(token: Token, count: int) -> None:
    if count > MAX_TERMS:
        raise token.make_error(f"this makes more than {MAX_TERMS:,} terms.")


def _check_not_number(operand: _Sum) -> None:
    if (token := operand.number) and float(token.text) not in (0, 1):
        raise token.make_error(
            "the only numbers that are terms are 0 and 1. Put arithmetic in I()."
        )


def _apply_operator(operator: Token, left: _Sum, right: _Sum) -> _Sum:
    def multiply(first: Iterable[frozenset[int]]) -> dict[frozenset[int], None]:
        first = list(first)
        _check_term_count(operator, len(first) * len(right.products) // 2)
        return {a | b: None for a, b in product(first, right.products)}

    symbol = operator.text
    _check_not_number(left)
    if symbol in ("^", "**"):
        degree = float(right.number.text) if right.number else 0
        if degree not in range(1, MAX_DEGREE + 1):
            raise operator.make_error(f"the power must be an integer from 1 to {MAX_DEGREE}.")
        if len(left.products) == 1 and degree > 1:
            hint = "For the power of a number, write I(x^2) or poly(x, 2)."
            raise operator.make_error(f"outside I(), {symbol} crosses the terms of a sum. {hint}")
        right, products = left, left.products
        for _ in range(int(degree) - 1):
            products = multiply(products)
        return _Sum(products, left.intercept)
    _check_not_number(right)
    if symbol == "+":
        intercept = left.intercept if right.intercept is None else right.intercept
        return _Sum(left.products | right.products, intercept)
    if symbol == "-":
        intercept = left.intercept if right.intercept is None else not right.intercept
        return _Sum({x: None for x in left.products if x not in right.products}, intercept)
    if left.intercept is not None or right.intercept is not None:
        raise operator.make_error("0 and 1 can only be added or removed. Put arithmetic in I().")
    if symbol == "/":
        parent = [frozenset[int]().union(*left.products)] if left.products else []
        return _Sum(left.products | multiply(parent))
    products = multiply(left.products)
    return _Sum(products if symbol == ":" else left.products | right.products | products)
