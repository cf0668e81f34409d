"""Conversion between JSON and dataclasses whose fields are annotated with their keys."""

from dataclasses import fields, is_dataclass
from types import NoneType
from typing import Any, get_args, get_origin

import numpy as np

from lineal._utils.types import Floats, JsonValue
from lineal.exceptions import ReadError

_SCALAR_TYPES = {str: (str,), int: (int,), float: (float, int), bool: (bool, int)}


class ModelFormatError(ReadError):
    """A model document is invalid. The message is a clause, which the caller puts in context."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise ModelFormatError(reason)


def encode_record(value: object) -> Any:
    """Return a copy with records as dicts under their file keys, and arrays as lists."""
    if is_dataclass(value):
        return {
            get_args(field.type)[1]: encode_record(item)
            for field in fields(value)
            if (item := getattr(value, field.name)) is not None or field.default is not None
        }
    if isinstance(value, dict):
        return {key: encode_record(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encode_record(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def decode_record(hint: Any, value: Any, location: str) -> Any:
    """Convert parsed JSON to the type `hint`. Unknown keys, as of a later release, are ignored."""
    origin, arguments = get_origin(hint), get_args(hint)
    wrong_type = f"{location!r} has the wrong type"
    if hint in _SCALAR_TYPES:
        require(type(value) in _SCALAR_TYPES[hint], wrong_type)
        require(type(value) is not int or abs(value) < 1 << 63, f"{location!r} is too large")
        return value
    if hint == JsonValue:
        return value
    if hint == Floats:
        require(type(value) is list, wrong_type)
        try:
            return np.array(value, np.float64)
        except (ValueError, TypeError, OverflowError):
            raise ModelFormatError(wrong_type) from None
    if NoneType in arguments:
        return None if value is None else decode_record(arguments[0], value, location)
    require(type(value) is (origin or dict), wrong_type)
    if origin is list:
        return [decode_record(arguments[0], item, location) for item in value]
    if origin is dict:
        return {key: decode_record(arguments[1], item, location) for key, item in value.items()}
    members = {}
    for field in fields(hint):
        field_hint, key = get_args(field.type)
        require(key in value or field.default is None, f"'{location}.{key}' is missing")
        members[field.name] = decode_record(field_hint, value.get(key), f"{location}.{key}")
    return hint(**members)
