"""How messages spell a Python parameter while the command runs."""

import shlex
from dataclasses import fields

from lineal.cli.fit_options import ClassOptions, ModelOptions
from lineal.cli.options import ReadingOptions, RoleOptions, RunOptions
from lineal.exceptions import NO_VALUE, format_python_parameter

_GROUPS = (ClassOptions, ModelOptions, ReadingOptions, RoleOptions, RunOptions)
_NAMES = [field.name for group in _GROUPS for field in fields(group)]
_NAMES += ["target", "out", "report", "task", "drop", "test", "time", "keep", "explain"]
_NAMES += ["interval", "level", "cov", "weights", "table"]
# By the name of a parameter or of a class.
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in _NAMES} | {
    "groups": "--group",
    "sample_weight": "--weight",
    "client": "--scheduler",
    "recall": "--min-recall",
    "precision": "--min-precision",
    "MinRecall": "--min-recall",
    "MinPrecision": "--min-precision",
    "BestF1": "--best-f1",
    "MinCost": "--min-cost",
    "LinearRegressor": "--task regression",
    "LinearClassifier": "--task classification",
}


def format_flag(name: str, value: object) -> str:
    """Spell a parameter as its flag. One that has no flag, such as `delta`, stays as in Python."""
    if (flag := _FLAGS.get(name)) is None:
        return format_python_parameter(name, value)
    if value is NO_VALUE or value is True or isinstance(value, dict):
        return flag
    if value is False:
        return f"--no-{flag[2:]}"
    if value is None:
        return f"no {flag}"
    return _FLAGS.get(type(value).__name__) or f"{flag} {shlex.quote(str(value))}"
