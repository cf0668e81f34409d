"""scikit-learn's `parameter__field` names, for parameters that are frozen dataclasses."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace

from lineal.estimators import registry
from lineal.exceptions import ParameterError, make_unknown_option_error
from lineal.losses.registry import LOSSES
from lineal.model_selection import Auto
from lineal.penalties import PENALTIES

_CLASSES_BY_PARAMETER: dict[str, Mapping[str, type[object]]] = {
    "loss": LOSSES,
    "penalty": PENALTIES,
    "alpha": {"auto": Auto},
    "solver": registry.GRADIENT_SOLVERS,
    "expand": registry.EXPANSIONS,
    "threshold": registry.THRESHOLD_RULES,
}


def get_nested_params(params: Mapping[str, object]) -> dict[str, object]:
    """Return the fields of each parameter that was given as an object."""
    return {
        f"{name}__{field.name}": getattr(value, field.name)
        for name, value in params.items()
        if is_dataclass(value) and name in _CLASSES_BY_PARAMETER
        for field in fields(value)
    }


def merge_nested_params(
    current: Mapping[str, object], updates: Mapping[str, object]
) -> dict[str, object]:
    """Return `updates` with a new object in place of its fields. No object is modified."""
    merged, changes = {}, dict[str, dict[str, object]]()
    for key, value in updates.items():
        name, _, field = key.partition("__")
        if field and name in _CLASSES_BY_PARAMETER and name in current:
            changes.setdefault(name, {})[field] = value
        else:
            merged[key] = value
    for name, values in changes.items():
        target = merged.get(name, current[name])
        classes = _CLASSES_BY_PARAMETER[name]
        if isinstance(target, str) and registry.parse_name(target) in classes:
            target = registry.parse_object(name, target, classes)
        if not is_dataclass(target) or isinstance(target, type):
            message = f"{name}={target!r} has no parameter {next(iter(values))!r}."
            raise ParameterError(f"{message} Give {name} an object that has.", name, target)
        names = [field.name for field in fields(target)]
        for unknown in values.keys() - names:
            raise make_unknown_option_error(f"parameter of {name}", unknown, names)
        merged[name] = replace(target, **values)
    return merged
