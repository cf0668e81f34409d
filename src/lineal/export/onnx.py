"""A model as an ONNX graph, in float64 throughout."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from lineal._utils.types import ArrayLike, Floats
from lineal._utils.version import __version__
from lineal.exceptions import InputError
from lineal.export.expression import ExpressionBuilder, Function, Imputed, Operator, Summand
from lineal.export.links import build_inverse_link, build_probabilities
from lineal.export.spellings import get_unseen_code, map_spellings
from lineal.export.terms import build_scores
from lineal.model import Model
from lineal.preprocessing.column_encoders import CategoryEncoder, DateEncoder, NumberEncoder
from lineal.schema.missing import parse_missing_numbers

_ARITHMETIC = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}
_COMPARISONS["="] = "Equal"
_OUTPUTS = ("prediction", "probabilities")


class GraphBuilder(ExpressionBuilder):
    format_name = "ONNX"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, ValueInfoProto] = {}
        self.column_indices: dict[str, int] = {}  # in X, for a model fitted on an array
        if model.encoder is None or model.encoder.by_position:
            names = model.encoder.input_names if model.encoder else model.feature_names
            self.column_indices = {name: j for j, name in enumerate(names)}
            self._add_input("X", TensorProto.DOUBLE, len(names))

    def build(self) -> ModelProto:
        model, scores = self.model, build_scores(self)
        probabilities = None
        if model.classes is None:
            prediction = build_inverse_link(self, scores[0] if model.flat else self._stack(scores))
            dtype, width = TensorProto.DOUBLE, None if model.flat else len(scores)
        else:
            class_index, probabilities = self._classify(scores)
            labels = np.array(model.classes.tolist())
            if labels.dtype == object:
                raise InputError("ONNX cannot express labels beyond 64 bits. Make them text.")
            labels = model.classes.astype(object) if labels.dtype.kind == "U" else labels
            prediction = self._add_node("Gather", labels, class_index)
            dtype, width = helper.np_dtype_to_tensor_dtype(labels.dtype), None
        outputs = [self._add_output("prediction", prediction, dtype, width)]
        if probabilities:
            dtype, width = TensorProto.DOUBLE, len(model.probability_names)
            outputs.append(self._add_output("probabilities", probabilities, dtype, width))
        inputs = list(self.inputs.values())
        return helper.make_model(
            helper.make_graph(self.nodes, "lineal", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)],
            ir_version=8,
            producer_name="lineal",
            producer_version=__version__,
        )

    def _classify(self, scores: list[str]) -> tuple[str, str | None]:
        """Return the index of the predicted class, and the probabilities."""
        model, node = self.model, self._add_node
        if len(scores) > 1:
            stacked = self._stack(scores)
            probabilities = node("Softmax", stacked, axis=1) if model.has_probabilities else None
            return node("ArgMax", stacked, axis=1, keepdims=0), probabilities
        score, probabilities = scores[0], None
        is_second = node("Greater", score, 0.0)
        if model.has_probabilities:
            by_class = build_probabilities(self, score)
            probabilities = self._stack(by_class)
            if model.link_function.is_cumulative:
                return node("ArgMax", probabilities, axis=1, keepdims=0), probabilities
            if model.threshold is not None:
                positive, operator = (0, "Less") if model.positive == 0 else (1, "GreaterOrEqual")
                is_second = node(operator, by_class[positive], float(model.threshold))
        return node("Cast", is_second, to=TensorProto.INT64), probabilities

    def _make_name(self) -> str:
        return f"lineal:{len(self.nodes) + len(self.constants)}"

    def _add_node(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add a node. An input that is not the name of a tensor becomes a constant."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), self._make_name()))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        name = self._make_name()
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _add_input(self, name: str, dtype: int, *width: int) -> str:
        if not name or name in _OUTPUTS or name in self.inputs or name.startswith("lineal:"):
            raise InputError(f"ONNX cannot take an input named {name!r} here. Rename that column.")
        self.inputs[name] = helper.make_tensor_value_info(name, dtype, ["rows", *width])
        return name

    def _add_output(self, name: str, value: str, dtype: int, width: int | None) -> ValueInfoProto:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(name, dtype, ["rows", width] if width else ["rows"])

    def _stack(self, values: Sequence[str]) -> str:
        columns = [self._add_node("Unsqueeze", value, [1]) for value in values]
        return self._add_node("Concat", *columns, axis=1)

    def _impute(self, name: str, fill_value: float, codes: Sequence[float] = ()) -> Imputed:
        value = self.read_raw(name)
        is_missing = self._add_node("IsNaN", value)
        for code in codes:
            is_missing = self._add_node("Or", is_missing, self._add_node("Equal", value, code))
        value = self._add_node("Where", is_missing, float(fill_value), value)
        return Imputed(value, self._as_double(is_missing))

    def _as_double(self, value: str) -> str:
        return self._add_node("Cast", value, to=TensorProto.DOUBLE)

    def _keep_nan(self, result: str, *operands: str | float) -> str:
        """Return `result`, or NaN where an operand is NaN."""
        for operand in operands:
            if isinstance(operand, str):
                result = self._add_node("Where", self._add_node("IsNaN", operand), operand, result)
        return result

    def read_raw(self, name: str) -> str:
        if name in self.column_indices:
            return self._add_node("Gather", "X", self.column_indices[name], axis=1)
        return self._add_input(name, TensorProto.DOUBLE)

    def read_number(self, column: NumberEncoder) -> Imputed:
        codes = parse_missing_numbers(self.missing_tokens)
        return self._impute(column.name, column.fill_value, codes)

    def read_category(self, column: CategoryEncoder) -> str:
        # ONNX cannot fold case without a locale, so the usual variants are listed.
        spellings = map_spellings(column, self.missing_tokens)
        codes = self._add_node(
            "LabelEncoder",
            self._add_input(column.name, TensorProto.STRING),
            domain="ai.onnx.ml",
            keys_strings=list(spellings),
            values_int64s=list(spellings.values()),
            default_int64=get_unseen_code(column),
        )
        return self._as_double(codes)

    def read_date(self, column: DateEncoder) -> Imputed:
        return self._impute(column.name, column.origin)

    def apply(self, operator: Operator, left: str | float, right: str | float) -> str:
        left, right = (x if isinstance(x, str) else float(x) for x in (left, right))
        if operator in _ARITHMETIC:
            return self._add_node(_ARITHMETIC[operator], left, right)
        is_true = self._add_node(_COMPARISONS[operator], left, right)
        return self._keep_nan(self._as_double(is_true), left, right)

    def call(self, function: Function, value: str) -> str:
        if function == "cos":  # older runtimes have a float64 sine but no cosine
            return self._add_node("Sin", self.apply("+", value, math.pi / 2))
        if function == "log":
            value = self._add_node("Where", self._add_node("Equal", value, 0.0), math.nan, value)
        return self._add_node(function.title(), value)

    def clip(self, value: str, lower: float | None, upper: float | None) -> str:
        for comparison, bound in (("Less", lower), ("Greater", upper)):
            if bound is not None:
                is_outside = self._add_node(comparison, value, float(bound))
                value = self._add_node("Where", is_outside, float(bound), value)
        return value

    def find_interval(self, value: str, breaks: Floats) -> str:
        # Binary search: comparing each row with every break would take rows × breaks of memory.
        step_count = max(1, len(breaks).bit_length())
        padded = np.r_[np.nan, breaks, np.full(2**step_count - len(breaks) - 1, np.nan)]
        count: ArrayLike = 0
        for exponent in reversed(range(step_count)):
            candidate = self._add_node("Add", count, 2**exponent)
            next_break = self._add_node("Gather", padded, candidate)
            is_past = self._add_node("GreaterOrEqual", value, next_break)
            count = self._add_node("Where", is_past, candidate, count)
        return self._keep_nan(self._as_double(str(count)), value)

    def lookup(self, code: str, table: Floats) -> str:
        """Gather rows of `table`, with a row of NaN for a code that is NaN."""
        index = self._add_node("Where", self._add_node("IsNaN", code), float(len(table)), code)
        padded = np.concatenate([table, np.full((1, *table.shape[1:]), np.nan)])
        return self._add_node("Gather", padded, self._add_node("Cast", index, to=TensorProto.INT64))

    def add_summands(self, summands: Sequence[Summand], bias: Floats) -> list[str]:
        values, weights, products = [], [], []
        for codes, factors, table in summands:
            factor = reduce(partial(self.apply, "*"), factors) if factors else None
            if factor and not codes:
                values.append(factor)
                weights.append(table)
                continue
            index = codes[0]
            for code, size in zip(codes[1:], table.shape[2:], strict=True):
                index = self.apply("+", self.apply("*", index, size), code)
            rows = self.lookup(index, table.reshape(len(bias), -1).T)
            products.append(self.apply("*", rows, self._stack([factor])) if factor else rows)
        if values:
            products.append(self._add_node("MatMul", self._stack(values), np.array(weights)))
        sums = self._add_node("Add", reduce(partial(self.apply, "+"), products), bias)
        return [self._add_node("Gather", sums, k, axis=1) for k in range(len(bias))]
