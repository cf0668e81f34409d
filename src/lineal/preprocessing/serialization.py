"""Convert the encoder's dataclasses to JSON records and back, checking every type on load.

A class declares the record's "kind" as `KIND`, and each field declares its key, as in
`Annotated[float, "fill"]`. Renaming a class or a field therefore leaves the file format unchanged.
A field whose default is None may be absent from the record.
"""

import math
from collections.abc import Collection
from dataclasses import MISSING, Field, fields
from functools import cache
from types import NoneType, UnionType
from typing import (
    Any,
    ClassVar,
    NamedTuple,
    Protocol,
    TypeAlias,
    get_args,
    get_origin,
    get_type_hints,
)

from lineal._utils.types import JsonValue
from lineal.exceptions import InputError

_TypeHint: TypeAlias = Any  # and a value of the type that it denotes; `typing` cannot express these
# Marks a field that refers to a record defined earlier in the document, and is saved as its name.
BY_NAME = "by name"


class Record(Protocol):
    KIND: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


class InvalidRecordError(InputError):
    """A saved encoder is invalid. `reason` is a clause: "encoder.columns is not a list"."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"The saved model is damaged: {self.reason}. Fit and save it again."


def check_record(condition: object, path: str, problem: str) -> None:
    if not condition:
        raise InvalidRecordError(f"{path} {problem}")


def is_distinct(items: Collection[object]) -> bool:
    return len(set(items)) == len(items)


class _Member(NamedTuple):
    name: str
    hint: _TypeHint
    key: str
    is_reference: bool
    default: object


@cache
def _get_members(record_type: type[Record]) -> list[_Member]:
    hints, members = get_type_hints(record_type, include_extras=True), []
    for field in fields(record_type):
        hint, key, *markers = get_args(hints[field.name])
        default = field.default if field.default_factory is MISSING else field.default_factory()
        members.append(_Member(field.name, hint, key, BY_NAME in markers, default))
    return members


@cache
def get_kinds(hint: _TypeHint) -> dict[str, type[Record]]:
    """Return the record classes that a union or a base class stands for, by their kind."""
    options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    kinds = {}
    for option in options:
        if hasattr(option, "KIND"):
            kinds[option.KIND] = option
        elif hasattr(option, "is_valid"):
            for subclass in option.__subclasses__():
                kinds |= get_kinds(subclass)
    return kinds


def dump_record(record: Record) -> dict[str, JsonValue]:
    items: dict[str, JsonValue] = {"kind": record.KIND}
    for member in _get_members(type(record)):
        value = getattr(record, member.name)
        items[member.key] = value.name if member.is_reference else dump_value(value)
    return items


def dump_defaults(record_type: type[Record]) -> dict[str, JsonValue]:
    """Return the keys of the fields that have a default, with that default."""
    members = _get_members(record_type)
    return {x.key: dump_value(x.default) for x in members if x.default is not MISSING}


def dump_value(value: _TypeHint) -> JsonValue:
    if isinstance(value, tuple | list):
        return [dump_value(item) for item in value]
    return value if isinstance(value, str | float | int | None) else dump_record(value)


class RecordLoader:
    """Converts parsed JSON to typed values. `path` locates a value in an error."""

    def __init__(self) -> None:
        self._by_name: dict[str, object] = {}
        self._referrers: dict[object, object] = {}  # equal ones share their cached properties

    def load_value(self, hint: _TypeHint, value: Any, path: str) -> _TypeHint:
        if hint is float:
            is_number = type(value) is float or (type(value) is int and abs(value) < 2**1023)
            check_record(is_number and math.isfinite(value), path, "is not a finite number")
            return float(value)
        if hint in (str, int, bool):
            check_record(type(value) is hint, path, f"is not of type {hint.__name__}")
            if hint is str:
                check_record(value == value.encode(errors="replace").decode(), path, "is not text")
            return value
        origin: _TypeHint = get_origin(hint)
        arguments = get_args(hint)
        if origin in (tuple, list):
            check_record(isinstance(value, list), path, "is not a list")
            is_uniform = origin is list or arguments[-1] is ...
            hints = arguments[:1] * len(value) if is_uniform else arguments
            check_record(len(hints) == len(value), path, "has the wrong length")
            return origin(self.load_value(h, x, path) for h, x in zip(hints, value, strict=True))
        if value is None and NoneType in arguments:
            return None
        if not get_kinds(hint):
            return self.load_value(arguments[0], value, path)
        record = self.load_record(hint, value, path)
        is_named = "name" in value
        subject = f"column {record.name!r}" if is_named else f"{path} ({record.KIND})"
        check_record(record.is_valid(), subject, "is inconsistent")
        if is_named:
            self._by_name[record.name] = record
        return self._referrers.setdefault(record, record) if "column" in value else record

    def load_record(self, hint: _TypeHint, value: Any, path: str) -> _TypeHint:
        """Load a record without checking its own consistency."""
        check_record(isinstance(value, dict), path, "is not an object")
        kind, kinds = value.get("kind"), get_kinds(hint)
        check_record(isinstance(kind, str) and kind in kinds, path, "is of an unknown kind")
        members = _get_members(kinds[kind])
        keys = [x.key for x in members if x.key in value or x.default is not None]
        check_record(set(value) == {"kind", *keys}, path, f"must have the fields {', '.join(keys)}")
        arguments = {}
        for member in members:
            load = self._resolve_reference if member.is_reference else self.load_value
            location = f"{path}.{member.key}"
            arguments[member.name] = load(member.hint, value.get(member.key), location)
        return kinds[kind](**arguments)

    def _resolve_reference(self, hint: _TypeHint, name: Any, path: str) -> _TypeHint:
        record = self._by_name.get(self.load_value(str, name, path))
        check_record(isinstance(record, hint), path, "does not name a column of the right kind")
        return record
