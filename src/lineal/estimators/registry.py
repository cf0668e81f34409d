"""Parameter objects, such as `Huber(delta=2)`: their names, string form and JSON form."""

import ast
from collections.abc import Mapping
from inspect import signature
from typing import Any, TypeVar

import numpy as np

from lineal import thresholds
from lineal._utils.types import JsonValue
from lineal.exceptions import (
    InputTypeError,
    LinealError,
    ParameterError,
    format_parameter,
    make_unknown_option_error,
)
from lineal.losses import Loss
from lineal.losses.registry import LOSSES
from lineal.model_selection import Auto
from lineal.penalties import PENALTIES, Penalty
from lineal.preprocessing.basis import RBF, Additive, ExpansionParams, Polynomial, Splines
from lineal.solvers import GD, SGD

ObjectT = TypeVar("ObjectT")

CUSTOM = "custom"  # stored in place of a user's own loss or penalty
GRADIENT_SOLVERS: dict[str, type[GD]] = {"gd": GD, "sgd": SGD}
EXPANSIONS: dict[str, type[ExpansionParams]] = {
    "auto": Additive,
    "polynomial": Polynomial,
    "splines": Splines,
    "rbf": RBF,
}
THRESHOLD_RULES: dict[str, type[thresholds.Rule]] = {
    "min_recall": thresholds.MinRecall,
    "min_precision": thresholds.MinPrecision,
    "best_f1": thresholds.BestF1,
    "min_cost": thresholds.MinCost,
}
CLASSES: dict[str, type] = {**LOSSES, **PENALTIES}
CLASSES |= {**GRADIENT_SOLVERS, **EXPANSIONS, **THRESHOLD_RULES}
CLASSES |= {"auto": Auto, "additive": Additive}  # `alpha` and `expand` both have an "auto"
_NAMES = {object_class: name for name, object_class in CLASSES.items()}

# The keys of each object in a model file, in order. Each is also a keyword of its constructor.
# An object that is not listed, such as a newly registered loss, stores all of its keywords.
_PENALTY_KEYS = ("weights", "lower", "upper")
_GD_KEYS = ("step", "momentum", "schedule", "early_stopping", "validation", "patience")
_NOISE_KEYS = ("update_dropout", "input_dropout", "input_noise")
FILE_KEYS: dict[str, tuple[str, ...]] = {
    "auto": ("rule", "metric", "values"),
    "huber": ("delta",),
    "quantile": ("quantile",),
    "tweedie": ("power",),
    "l2": _PENALTY_KEYS,
    "l1": _PENALTY_KEYS,
    "elastic_net": (*_PENALTY_KEYS, "l1_ratio"),
    "group_lasso": (*_PENALTY_KEYS, "groups"),
    "mcp": (*_PENALTY_KEYS, "gamma"),
    "l0": (*_PENALTY_KEYS, "k"),
    "gd": (*_GD_KEYS, *_NOISE_KEYS),
    "sgd": (*_GD_KEYS, *_NOISE_KEYS, "batch_size"),
    "polynomial": ("degree",),
    "splines": ("knots",),
    "rbf": ("components", "gamma"),
    "min_recall": ("recall", "confidence"),
    "min_precision": ("precision", "confidence"),
    "min_cost": ("fp", "fn"),
}
FILE_KEYS |= {
    name: tuple(signature(CLASSES[name]).parameters) for name in CLASSES.keys() - FILE_KEYS
}


def parse_name(text: str) -> str:
    """Return the registered name in a string such as "Elastic-Net(0.3)"."""
    return text.partition("(")[0].strip().lower().replace("-", "_")


def parse_object(parameter: str, text: object, classes: Mapping[str, type[ObjectT]]) -> ObjectT:
    """Return the object that a string such as "huber(delta=2)" describes. Nothing is evaluated."""
    if not isinstance(text, str):
        message = f"{format_parameter(parameter)} must be a name or an object, but is {text!r}."
        raise InputTypeError(message)
    name, (head, bracket, arguments) = parse_name(text), text.partition("(")
    if name not in classes:
        raise make_unknown_option_error(parameter, head, classes)
    try:
        args, kwargs = _parse_arguments(arguments) if bracket else ([], {})
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        message = f"Cannot parse {format_parameter(parameter, text)}. Write name(parameter=value)."
        raise ParameterError(message, parameter, text) from None
    for key in kwargs.keys() - (keys := FILE_KEYS[_NAMES[classes[name]]]):
        raise make_unknown_option_error(f"parameter of {name}", key, keys)
    try:
        return classes[name](*args, **kwargs)
    except LinealError:
        raise
    except TypeError as error:  # an argument is missing, repeated or extra
        raise InputTypeError(f"{format_parameter(parameter, text)} is invalid: {error}.") from None


def _parse_arguments(text: str) -> tuple[list[object], dict[str, object]]:
    call = ast.parse(f"f({text}", mode="eval").body
    if not isinstance(call, ast.Call):
        raise SyntaxError(text)
    args = [_parse_literal(node) for node in call.args]
    return args, {str(keyword.arg): _parse_literal(keyword.value) for keyword in call.keywords}


def _parse_literal(node: ast.expr) -> object:
    if isinstance(node, ast.Name):
        return {"true": True, "false": False, "inf": np.inf}.get(node.id, node.id)
    return ast.literal_eval(node)


def to_json(value: object) -> JsonValue:
    """Serialize a parameter. Code is never stored: a function or a splitter becomes None."""
    if value is None or (
        isinstance(value, str | int | float) and not isinstance(value, np.generic)
    ):
        return value
    if (name := _NAMES.get(type(value))) is not None:
        settings = {key: to_json(getattr(value, key)) for key in FILE_KEYS[name]}
        return {"name": name, "settings": settings}
    if isinstance(value, Loss | Penalty):
        return CUSTOM
    if isinstance(value, Mapping):
        return {"pairs": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray | np.generic):
        items: JsonValue = value.tolist()
        return items
    return [to_json(item) for item in value] if isinstance(value, list | tuple | range) else None


def from_json(value: Any) -> Any:
    """Invert `to_json`. A damaged value raises LookupError, TypeError or ValueError."""
    if not isinstance(value, dict):
        return value
    if "pairs" in value:
        return dict(value["pairs"])
    settings = {key: from_json(item) for key, item in value["settings"].items()}
    return CLASSES[value["name"]](**settings)
