"""A model as one query, in the SQL that SQLite, DuckDB and PostgreSQL share."""

import re
from collections.abc import Sequence

from lineal._utils.types import Floats
from lineal.exceptions import InputError
from lineal.export import sql_cells
from lineal.export.expression import ExpressionBuilder, Function, Imputed, Operator, Summand
from lineal.export.links import build_inverse_link, build_probabilities
from lineal.export.sql_syntax import (
    as_double,
    join_operands,
    make_case,
    make_exp,
    make_if,
    quote_name,
    to_literal,
)
from lineal.export.terms import build_scores
from lineal.export.time_zones import build_utc_offset
from lineal.model import Model
from lineal.preprocessing.column_encoders import CategoryEncoder, DateEncoder, NumberEncoder

MAX_COLUMNS = 1_600  # PostgreSQL's limit
_MAX_LINEAR_SEARCH_BREAKS = 32
_NAME = re.compile(r"\bv\d+\b")


class QueryBuilder(ExpressionBuilder):
    """Builds a chain of CTEs. Each variable is computed one step after the last that it uses."""

    format_name = "SQL"

    def __init__(self, model: Model, table: str) -> None:
        super().__init__(model)
        self.table = ".".join(map(quote_name, table.split(".")))
        self.variables: dict[str, tuple[int, str]] = {}  # each name's step and SQL
        self._names: dict[str, str] = {}  # by SQL

    def build(self, keep: Sequence[str]) -> str:
        outputs = [(name, self._define(sql_cells.get_cell(name), step=0)) for name in keep]
        self._check_column_names()
        names = self.model.prediction_names + self.model.probability_names
        if conflicts := set(keep).intersection(names):
            raise InputError(f"Cannot keep {conflicts.pop()!r}: an output column has that name.")
        outputs += zip(names, self._build_outputs(build_scores(self)), strict=True)
        selected = [f"{value} AS {quote_name(name)}" for name, value in outputs]
        needed = {name for _, value in outputs for name in self._find_variables(value)}
        last = max(self.variables[name][0] for name in needed)
        query, steps = self._select(selected, f"lineal_{last}"), []
        for step in range(last, -1, -1):
            selected, inputs = [], set()
            for name in [name for name in self.variables if name in needed]:
                own_step, sql = self.variables[name]
                selected.append(f"{sql} AS {name}" if own_step == step else name)
                inputs.update(self._find_variables(sql) if own_step == step else [name])
            source = f"lineal_{step - 1}" if step else f"{self.table} AS t"
            # Left to inline the steps, PostgreSQL would compute a value again at each use.
            steps.append(f"lineal_{step} AS MATERIALIZED (\n{self._select(selected, source)}\n)")
            needed = inputs
        return "WITH " + ",\n".join(reversed(steps)) + "\n" + query

    def _check_column_names(self) -> None:
        names: dict[bytes, str] = {}
        for name in self.model.encoder.required_columns if self.model.encoder else ():
            if (other := names.setdefault(name.encode().lower(), name)) != name:
                raise InputError(
                    f"SQL cannot express the columns {other!r} and {name!r}: SQLite and DuckDB "
                    "ignore the case of a name. Rename one and refit."
                )

    @staticmethod
    def _select(columns: Sequence[str], source: str) -> str:
        if len(columns) > MAX_COLUMNS:
            raise InputError(
                f"SQL cannot express this model: it needs {len(columns):,} columns at once, and "
                f"the limit is {MAX_COLUMNS:,}. Use fewer features, or export to ONNX."
            )
        return "SELECT\n  " + ",\n  ".join(columns or ["1 AS one"]) + f"\nFROM {source}"

    def _find_variables(self, sql: str) -> list[str]:
        outside_quotes = re.sub("'[^']*'|\"[^\"]*\"", "", sql)
        return _NAME.findall(outside_quotes)

    def _define(self, sql: str, step: int | None = None) -> str:
        if sql in self._names:
            return self._names[sql]
        if step is None:
            input_steps = [self.variables[name][0] for name in self._find_variables(sql)]
            step = 1 + max(input_steps, default=0)
        name = self._names[sql] = f"v{len(self.variables)}"
        self.variables[name] = step, sql
        return name

    def _build_outputs(self, scores: list[str]) -> list[str]:
        """Return the predictions, then the probabilities. A NULL score makes them all NULL."""
        model = self.model
        if model.classes is None:
            return [build_inverse_link(self, score) for score in scores]
        labels = [to_literal(label) for label in model.classes.tolist()]
        probabilities = []
        if model.has_probabilities and len(scores) == 1:
            probabilities = build_probabilities(self, scores[0])
        if model.link_function.is_cumulative:
            scores = probabilities
        if len(scores) > 1:
            is_largest = [
                join_operands(
                    [f"{score} >= {other}" for other in scores[k + 1 :] or [score]], " AND "
                )
                for k, score in enumerate(scores)
            ]
            prediction = make_case("", zip(is_largest, labels, strict=True))
            if not model.link_function.is_multinomial:
                return [prediction, *probabilities]
            max_score = self._define(make_case("", zip(is_largest, scores, strict=True)))
            odds = [self._define(make_exp(f"{score} - {max_score}")) for score in scores]
            total = self._define(join_operands(odds, " + "))
            return [prediction, *(f"{each} / {total}" for each in odds)]
        score = scores[0]
        positive, test = 1, f"{score} > 0"
        if model.threshold is not None:
            positive = 0 if model.positive == 0 else 1
            test = f"{probabilities[positive]} >= {to_literal(float(model.threshold))}"
        cases = [(test, labels[positive]), (f"NOT {test}", labels[1 - positive])]
        return [make_case("", cases), *probabilities]

    def read_raw(self, name: str) -> str:
        return self._define(sql_cells.parse_raw(name), step=0)

    def read_number(self, column: NumberEncoder) -> Imputed:
        value, is_missing = sql_cells.parse_number(column, self.missing_tokens)
        return Imputed(self._define(value, step=0), self._define(is_missing, step=0))

    def read_category(self, column: CategoryEncoder) -> str:
        return sql_cells.parse_category(column, self.missing_tokens, self._define_parsed)

    def read_date(self, column: DateEncoder) -> Imputed:
        timestamp = sql_cells.parse_date(column, self.missing_tokens, self._define_parsed)
        seconds, is_missing = timestamp.local_seconds, timestamp.is_missing
        if (zone := column.time_zone) != "":  # a model of naive times reads the time as written
            default = build_utc_offset(self, seconds, zone, is_local=True) if zone else "0"
            seconds = f"{seconds} - COALESCE({timestamp.utc_offset}, {default})"
        imputed = make_if(f"{is_missing} = 1", to_literal(column.origin), seconds)
        return Imputed(self._define(imputed), is_missing)

    def _define_parsed(self, sql: str) -> str:
        return self._define(sql, step=None if self._find_variables(sql) else 0)

    def store(self, value: str) -> str:
        return value if value in self.variables else self._define(value)

    def apply(self, operator: Operator, left: str | float, right: str | float) -> str:
        if operator == "/" and isinstance(right, str):
            right = f"NULLIF({right}, 0)"
        left, right = (x if isinstance(x, str) else to_literal(float(x)) for x in (left, right))
        if operator in ("+", "-", "*", "/"):
            return f"({left} {operator} {right})"
        return as_double(f"CAST({left} {operator} {right} AS INTEGER)")

    def call(self, function: Function, value: str) -> str:
        if function in ("abs", "cos", "floor"):
            return f"{function}({value})"
        value = self.store(value)
        if function == "log":
            return make_if(f"{value} > 0", f"ln({value})")
        return make_exp(value) if function == "exp" else make_if(f"{value} >= 0", f"sqrt({value})")

    def clip(self, value: str, lower: float | None, upper: float | None) -> str:
        bounds = [
            (sign, to_literal(x)) for sign, x in (("<", lower), (">", upper)) if x is not None
        ]
        value = self.store(value) if bounds else value
        return make_case("", [(f"{value} {sign} {x}", x) for sign, x in bounds], value)

    def find_interval(self, value: str, breaks: Floats) -> str:
        value, literals = self.store(value), list(map(to_literal, breaks))

        def search(start: int, stop: int) -> str:
            if stop - start > _MAX_LINEAR_SEARCH_BREAKS:
                midpoint = (start + stop) // 2
                is_below = f"{value} < {literals[midpoint]}"
                return make_if(is_below, search(start, midpoint), search(midpoint + 1, stop))
            cases = [(f"{value} < {literals[code]}", code) for code in range(start, stop)]
            return make_case("", [*cases, (f"{value} IS NOT NULL", stop)])

        return self._define(search(0, len(breaks)))

    def lookup(self, code: str, table: Floats) -> str:
        return self._lookup([self.store(code)], table)

    @staticmethod
    def _lookup(codes: Sequence[str], table: Floats) -> str:
        """Nest one CASE for each code, so that a row scans one axis of `table` at a time."""

        def select(axis: int, entries: Floats) -> str:
            if axis == len(codes):
                return to_literal(float(entries))
            cases = [(i, select(axis + 1, entry)) for i, entry in enumerate(entries) if entry.any()]
            return make_case(codes[axis], cases, " * ".join(["0", *codes[axis:]]))  # 0, or NULL

        return as_double(select(0, table)) if codes else select(0, table)

    def add_summands(self, summands: Sequence[Summand], bias: Floats) -> list[str]:
        sums = [[as_double(to_literal(start))] for start in bias]
        for codes, factors, table in summands:
            if len(bias) > 1:
                factors = tuple(x if len(x) < 20 else self.store(x) for x in factors)
            for operands, entries in zip(sums, table, strict=True):
                coefficient = self._lookup(list(map(self.store, codes)), entries)
                operands.append(" * ".join([coefficient, *factors]))
        return [self._define(join_operands(operands, "\n    + ")) for operands in sums]
