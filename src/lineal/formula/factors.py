"""Factors: the operands of a formula's operators, such as `x`, `log(x)` and `C(zone)`.

Python's grammar gives the structure of a call. It sees a placeholder for each name, number and
string, and its tree is never compiled.
"""

import ast
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import pairwise

from lineal.exceptions import ParameterError
from lineal.formula.tokens import Token, get_source

MAX_DEGREE, MAX_BASIS_SIZE = 10, 100
_MAX_TOKENS = 300  # of one factor, which bounds the depth of its tree
_TOKEN_WIDTH = 8  # in the source that Python parses, so that an offset identifies a token
_FUNCTIONS = "log", "log1p", "exp", "sqrt", "abs"
# The parameters of each function that makes a term. "x" and "z" are expressions.
_SIGNATURES = {
    "C": ("x", "reference"),
    "poly": ("x", "degree"),
    "bs": ("x", "df"),
    "cut": ("x", "breaks"),
    "s": ("x", "monotone"),
    "te": ("x", "z"),
    "offset": ("x",),
}
_OPTIONAL = "reference", "monotone"
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "^",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


@dataclass(frozen=True)
class ColumnReference:
    """A column's number or, with a `level`, 1 where the column has that label and otherwise 0."""

    name: str
    token: Token = field(compare=False)
    level: str | None = None


Step = ColumnReference | float | str  # a string is an operator or a function
Option = int | str | tuple[float, ...] | None


@dataclass(frozen=True)
class Expression:
    steps: tuple[Step, ...]  # in postfix order
    text: str = field(compare=False)
    token: Token = field(compare=False)
    is_column: bool  # False for I(x), which is a number whatever the type of x

    @property
    def references(self) -> list[ColumnReference]:
        return [step for step in self.steps if isinstance(step, ColumnReference)]

    @property
    def column(self) -> str | None:
        """The name of the column, if the expression is nothing else."""
        return self.references[0].name if self.is_column else None


@dataclass(frozen=True)
class Factor:
    function: str  # a key of _SIGNATURES, or "" for a plain expression
    arguments: tuple[Expression, ...]
    option: Option
    text: str = field(compare=False)
    token: Token = field(compare=False)

    @classmethod
    def from_column(cls, name: str, token: Token) -> "Factor":
        expression = Expression((ColumnReference(name, token),), name, token, is_column=True)
        return cls("", (expression,), None, name, token)


def format_suggestion(name: str, options: Iterable[str]) -> str:
    """Return a sentence that names the nearest option, or "" if none is near."""
    by_folded = {option.casefold(): option for option in options}
    matches = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[matches[0]]!r}?" if matches else ""


def parse_factor(tokens: list[Token]) -> Factor:
    if len(tokens) == 1 and tokens[0].kind == "name":
        return Factor.from_column(tokens[0].value, tokens[0])
    return _FactorParser(tokens).parse()


class _FactorParser:
    def __init__(self, tokens: list[Token]) -> None:
        if len(tokens) > _MAX_TOKENS:
            raise tokens[0].make_error(f"this expression has more than {_MAX_TOKENS} tokens.")
        self._tokens = tokens

    def parse(self) -> Factor:
        tokens, root = self._tokens, self._build_tree()
        function = self._get_token(root).text if isinstance(root, ast.Call) else ""
        if not (isinstance(root, ast.Call) and function in _SIGNATURES):
            expression = self._parse_expression(root)
            return Factor("", (expression,), None, expression.text, tokens[0])
        nodes = self._bind_arguments(root, _SIGNATURES[function])
        arguments = tuple(self._parse_expression(nodes.pop(x)) for x in "xz" if x in nodes)
        option = self._parse_option(*nodes.popitem()) if nodes else None
        return Factor(function, arguments, option, get_source(tokens), tokens[0])

    def _build_tree(self) -> ast.expr:
        words = [
            token.text.replace("^", "**") if token.kind == "symbol" else f"_{index}"
            for index, token in enumerate(self._tokens)
        ]
        try:
            return ast.parse("".join(x.ljust(_TOKEN_WIDTH) for x in words), mode="eval").body
        except SyntaxError as error:
            token = self._tokens[
                min(max((error.offset or 0) - 1, 0) // _TOKEN_WIDTH, len(words) - 1)
            ]
            raise token.make_error("an operator, an operand or a comma is missing here.") from None

    def _get_token(self, node: ast.expr | ast.keyword) -> Token:
        return self._tokens[node.col_offset // _TOKEN_WIDTH]

    def _make_error(self, node: ast.expr | ast.keyword, problem: str) -> ParameterError:
        return self._get_token(node).make_error(problem)

    def _bind_arguments(self, call: ast.Call, parameters: tuple[str, ...]) -> dict[str, ast.expr]:
        signature = f"{self._get_token(call).text}({', '.join(parameters)})"
        if len(call.args) > len(parameters) or not isinstance(call.func, ast.Name):
            raise self._make_error(call, f"too many arguments for {signature}.")
        nodes = dict(zip(parameters, call.args, strict=False))
        for keyword in call.keywords:
            if (name := self._get_token(keyword).text) not in parameters or name in nodes:
                raise self._make_error(keyword, f"unexpected argument {name!r} for {signature}.")
            nodes[name] = keyword.value
        for name in parameters:
            if name not in nodes and name not in _OPTIONAL:
                raise self._make_error(call, f"the argument {name} of {signature} is missing.")
        return nodes

    def _parse_option(self, name: str, node: ast.expr) -> Option:
        label = self._get_literal(node, "string")
        if name == "monotone":
            if label not in ("increasing", "decreasing"):
                raise self._make_error(node, "monotone must be 'increasing' or 'decreasing'.")
            return label
        if name == "reference":
            return repr(self._parse_number(node)).removesuffix(".0") if label is None else label
        if name == "breaks" and isinstance(node, ast.List | ast.Tuple | ast.Call):
            return self._parse_edges(node)
        low = {"degree": 1, "df": 3, "breaks": 2}[name]
        high = MAX_DEGREE if name == "degree" else MAX_BASIS_SIZE
        if (value := self._parse_number(node)) not in range(low, high + 1):
            raise self._make_error(node, f"{name} must be an integer from {low} to {high}.")
        return int(value)

    def _parse_edges(self, node: ast.List | ast.Tuple | ast.Call) -> tuple[float, ...]:
        if isinstance(node, ast.Call):
            items = node.args if self._get_token(node).text == "c" and not node.keywords else []
        else:
            items = node.elts
        edges = tuple(map(self._parse_number, items))
        if len(edges) < 3 or any(low >= high for low, high in pairwise(edges)):
            example = "such as [0, 18, 65, inf]"
            raise self._make_error(node, f"breaks must be 3 or more increasing numbers, {example}.")
        return edges

    def _get_literal(self, node: ast.expr, kind: str) -> str | None:
        token = self._get_token(node)
        return token.value if isinstance(node, ast.Name) and token.kind == kind else None

    def _parse_number(self, node: ast.expr) -> float:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -self._parse_number(node.operand)
        if self._get_literal(node, "name") in ("inf", "Inf"):
            return math.inf
        if (text := self._get_literal(node, "number")) is None:
            raise self._make_error(node, "expected a number. A label needs quotes.")
        return float(text)

    def _parse_expression(self, node: ast.expr) -> Expression:
        last = ((node.end_col_offset or 1) - 1) // _TOKEN_WIDTH
        tokens = self._tokens[node.col_offset // _TOKEN_WIDTH : last + 1]
        text = tokens[0].value if len(tokens) == 1 else get_source(tokens)
        expression = Expression(tuple(self._list_steps(node)), text, tokens[0], len(tokens) == 1)
        if not expression.references:
            raise self._make_error(node, f"{text} uses no column.")
        return expression

    def _list_steps(self, node: ast.expr) -> list[Step]:
        token = self._get_token(node)
        match node:
            case ast.Name() if token.kind == "name":
                return [ColumnReference(token.value, token)]
            case ast.Name() if token.kind == "number" and math.isfinite(float(token.text)):
                return [float(token.text)]
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._list_steps(operand)
            case ast.UnaryOp(ast.USub(), operand):
                steps = self._list_steps(operand)
                is_constant = len(steps) == 1 and isinstance(steps[0], float)
                return [self._parse_number(node)] if is_constant else [*steps, -1.0, "*"]
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
                type(operator) in _OPERATORS
            ):
                return self._list_binary_steps(left, _OPERATORS[type(operator)], right)
            case ast.Call(ast.Name()):
                return self._list_call_steps(node)
        allowed = "columns, finite numbers, + - * / ^, one comparison, and column == 'label'"
        raise token.make_error(f"this is not supported. An expression may have {allowed}.")

    def _list_binary_steps(self, left: ast.expr, operator: str, right: ast.expr) -> list[Step]:
        for column, label in (left, right), (right, left):
            name, level = self._get_literal(column, "name"), self._get_literal(label, "string")
            if operator in ("==", "!=") and name is not None and level is not None:
                reference = ColumnReference(name, self._get_token(column), level)
                return [reference] if operator == "==" else [reference, 0.0, "=="]
        return [*self._list_steps(left), *self._list_steps(right), operator]

    def _list_call_steps(self, call: ast.Call) -> list[Step]:
        name, known = self._get_token(call).text, ["I", *_FUNCTIONS, *_SIGNATURES]
        if name in _SIGNATURES:
            raise self._make_error(call, f"{name}() cannot be inside another expression.")
        if name not in known:
            hint = format_suggestion(name.rpartition(".")[2].replace("factor", "C"), known)
            problem = f"unknown function {name!r}.{hint} The functions are {', '.join(known)}."
            raise self._make_error(call, problem)
        steps = self._list_steps(self._bind_arguments(call, ("x",))["x"])
        return steps if name == "I" else [*steps, name]
