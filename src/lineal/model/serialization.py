"""Reading and writing the model file: strict, versioned JSON, as `schema.json` describes."""

import json
import math
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from lineal._utils.atomic_write import write_atomically
from lineal._utils.types import FilePath
from lineal._utils.version import __version__
from lineal.exceptions import InputError, InputTypeError, ReadError
from lineal.model.migration import migrate_format_1
from lineal.model.records import ModelFormatError, require
from lineal.model.validation import Document, parse_document
from lineal.preprocessing.serialization import InvalidRecordError

FORMAT_VERSION = 2
MAX_BYTES = 1 << 29
MAX_DEPTH = 32
_NONFINITE_KEY = "$float"  # JSON has no NaN or infinity, and a statistic may be either
_LABELS_KEY = "label_models"
_TOO_DEEP = f"it is nested over {MAX_DEPTH} deep"


def write_model_file(fields: Document, path: FilePath) -> None:
    """Write the values of the file's keys, unless the file could not be loaded again."""
    _write_document(_encode_model(fields), path)


def write_multilabel_file(models: list[Document], path: FilePath) -> None:
    """Write the binary model of each label, as `write_model_file` takes them, to one file."""
    _write_document({_LABELS_KEY: [_encode_model(fields) for fields in models]}, path)


def _encode_model(fields: Document) -> Document:
    document: Document = _to_json(fields)
    try:
        # The records are validated as the loader sees them, with NaN and infinity as floats.
        parse_document(document | {key: fields[key] for key in ("training", "statistics")})
    except (ModelFormatError, InvalidRecordError) as error:
        raise InputError(f"Cannot save this model: {error.args[0]}.") from None
    return document


def _write_document(content: Document, path: FilePath) -> None:
    document = {"format": FORMAT_VERSION, "lineal": __version__} | content
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in document.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > MAX_BYTES:
        raise InputError(
            f"Cannot save this model: it takes over {MAX_BYTES >> 20} MB. Use fewer features."
        )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="ascii")


def read_model_file(path: FilePath) -> Document:
    """Return the arguments of `Model`, from a file that is not trusted."""
    fields, *others = read_models(path)
    if others:
        raise ReadError(
            f"The model {path} is a multilabel classifier, which only lineal.load reads. Save one "
            "label's model with lineal.load(path).estimators_[j].save(...), and use that file."
        )
    return fields


def _parse_labels(documents: Any) -> list[Document]:
    reason = f"{_LABELS_KEY!r} must list two or more models with the classes 0 and 1"
    require(type(documents) is list and len(documents) > 1, reason)
    require(all(type(item) is dict and item.get("classes") == [0, 1] for item in documents), reason)
    return [parse_document(document) for document in documents]


def read_models(path: FilePath) -> list[Document]:
    """Return the arguments of the file's `Model`, or of each label's if it is multilabel."""
    try:
        document = _read_json(path)
        version = document.get("format") if isinstance(document, dict) else None
        if type(version) is not int or version < 1 or type(document.get("lineal")) is not str:
            raise ModelFormatError("it is JSON, but not a lineal model")
        if version <= FORMAT_VERSION:
            if _LABELS_KEY in document:
                return _parse_labels(document[_LABELS_KEY])
            return [parse_document(migrate_format_1(document) if version == 1 else document)]
    except (ModelFormatError, InvalidRecordError) as error:
        raise ReadError(
            f"Cannot load the model {path}: {error.args[0]}. Give a file written by "
            "`lineal fit --out` or by save()."
        ) from None
    raise ReadError(
        f"Cannot load the model {path}: it has format {version}, which is newer than the format "
        f"{FORMAT_VERSION} that lineal {__version__} reads. Upgrade lineal."
    )


def _read_json(path: FilePath) -> Any:
    with open(os.fspath(path), "rb") as stream:
        size = os.fstat(stream.fileno()).st_size  # 0 for a pipe
        data = b"" if size > MAX_BYTES else stream.read((size or MAX_BYTES) + 1)
    require(max(size, len(data)) <= MAX_BYTES, f"it is over the limit of {MAX_BYTES >> 20} MB")
    require(data, "it is empty")
    try:
        document = json.loads(data, object_hook=_decode_nonfinite, parse_constant=_reject_constant)
    except RecursionError:
        raise ModelFormatError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        require(error.pos > 0, "it is not JSON")
        raise ModelFormatError(
            f"it is truncated or damaged at line {error.lineno}, column {error.colno}"
        ) from None
    except ModelFormatError:
        raise
    except ValueError:  # invalid UTF-8, or an integer with thousands of digits
        raise ModelFormatError("it is not JSON") from None
    _check_depth([document], MAX_DEPTH)
    return document


def _check_depth(items: Collection[object], max_depth: int) -> None:
    if {list, dict}.isdisjoint(map(type, items)):
        return
    require(max_depth > 0, _TOO_DEEP)
    for item in items:
        if isinstance(item, list | dict):
            _check_depth(item.values() if isinstance(item, dict) else item, max_depth - 1)


def _reject_constant(token: str) -> None:
    raise ModelFormatError(f"it holds {token}, which JSON does not allow")


def _decode_nonfinite(entry: Document) -> Document | float:
    text = entry.get(_NONFINITE_KEY)
    return float(text) if len(entry) == 1 and text in ("nan", "inf", "-inf") else entry


def _to_json(value: object) -> Any:
    """Convert to JSON's own types, without loss."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "mM":
            raise InputTypeError("A model file cannot hold dates as labels. Convert them to text.")
        is_finite = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if is_finite else _to_json(value.tolist())
    if isinstance(value, Mapping):
        return {_to_json(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {_NONFINITE_KEY: str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputTypeError(
        f"A model file cannot hold the {type(value).__name__} {value!r}. Use text or a number."
    )
