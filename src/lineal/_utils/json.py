"""Results as strict JSON."""

import math

from lineal._utils.types import JsonValue


def to_strict_json(value: object) -> JsonValue:
    """Convert to JSON's own types, with None for NaN and infinity. The conversion is lossy."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_strict_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
