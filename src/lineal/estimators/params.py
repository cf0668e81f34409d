"""Validation of an estimator's parameters, before any data is read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from lineal._utils.validation import check_number
from lineal.estimators import registry
from lineal.estimators.registry import parse_name, parse_object
from lineal.exceptions import (
    InMemoryRequiredError,
    InputTypeError,
    ParameterError,
    format_parameter,
    make_unknown_option_error,
)
from lineal.formula import Formula, parse_formula
from lineal.losses.base import Loss, Task
from lineal.losses.registry import LOSSES, list_loss_names
from lineal.losses.validation import validate_loss
from lineal.model_selection import Auto
from lineal.model_selection.splitters import CVParameter
from lineal.penalties import L2, PENALTIES, Penalty
from lineal.preprocessing.basis import Additive, ExpansionParams
from lineal.solvers import GD
from lineal.solvers.selection import check_solver, explain_in_memory_requirement
from lineal.thresholds import Rule

# Editors suggest these names. `str` beside them in a signature admits "elastic_net(0.3)".
PenaltyName = Literal["l2", "l1", "elastic_net", "group_lasso", "mcp", "l0"]
ExpansionName = Literal["auto", "polynomial", "splines", "rbf"]
RandomState = int | np.random.RandomState | np.random.Generator | None
ClassWeight = Literal["balanced"] | Mapping[Any, float] | None
ABSORBED_ALTERNATIVE = "move each column after '|' into the formula as C(column)"


@dataclass(frozen=True)
class ValidatedParams:
    task: Task
    loss: Loss
    alpha: Auto | float
    fit_intercept: bool
    penalty: Penalty = field(default_factory=L2)
    solver: str | GD = "auto"
    standardize: bool | Literal["auto"] = "auto"
    expand: ExpansionParams | None = None
    formula: Formula | None = None
    cv: CVParameter = None
    tol: float = 1e-6
    max_iter: int | None = None
    seed: int = 0
    # `class_weight` and `pos_label` are checked once the classes are known.
    class_weight: ClassWeight = None
    pos_label: Hashable = None
    threshold: Rule | float | None = None
    firth: bool = False

    @property
    def is_classifier(self) -> bool:
        return self.task == "classification"

    @property
    def is_penalized(self) -> bool:
        return self.alpha != 0

    @property
    def solver_name(self) -> str:
        return self.solver if isinstance(self.solver, str) else self.solver.name

    @property
    def auto(self) -> Auto:
        """The parameters of tuning; the defaults if `alpha` is a number."""
        return self.alpha if isinstance(self.alpha, Auto) else _DEFAULT_AUTO


_DEFAULT_AUTO = Auto()


def validate_params(values: Mapping[str, Any], task: Task) -> ValidatedParams:
    """Check the constructor's arguments, and resolve each name to its object."""
    loss, alpha = _resolve_loss(values["loss"], task), _resolve_alpha(values["alpha"])
    penalty, firth = _resolve_penalty(values["penalty"]), values.get("firth", False)
    solver, expand = values["solver"], values["expand"]
    is_name = isinstance(solver, str) and solver.partition("(")[0] not in registry.GRADIENT_SOLVERS
    if not (is_name or isinstance(solver, GD)):
        solver = parse_object("solver", solver, registry.GRADIENT_SOLVERS)
    if isinstance(expand, str):
        expand = parse_object("expand", expand, registry.EXPANSIONS)
    if check_flag("firth", firth):
        has_defaults = penalty == L2() and alpha in (0, Auto()) and solver == "auto"
        if not (loss.supports_firth and has_defaults):
            names = ", ".join(map(format_parameter, ("loss", "penalty", "alpha", "solver")))
            message = (
                f"{format_parameter('firth', True)} has its own penalty and solver, for the "
                f"logistic loss. Omit it, or leave these at their defaults: {names}."
            )
            raise ParameterError(message, "firth", firth)
        alpha = 0.0
    if (max_iter := values["max_iter"]) is not None:
        check_number("max_iter", max_iter, "an integer from 1", lambda x: x >= 1, integer=True)
    if (n_jobs := values["n_jobs"]) is not None:
        check_number("n_jobs", n_jobs, "an integer other than 0", lambda x: x != 0, integer=True)
    formula = _resolve_formula(values.get("formula"), expand)
    fit_intercept = check_flag("fit_intercept", values["fit_intercept"])
    params = ValidatedParams(
        task=task,
        loss=loss,
        alpha=alpha,
        fit_intercept=fit_intercept and (formula is None or formula.has_intercept),
        penalty=penalty,
        solver=solver,
        standardize=_resolve_standardize(values["standardize"]),
        expand=expand,
        formula=formula,
        cv=values["cv"],
        tol=check_number("tol", values["tol"], "from 0 to below 1", lambda x: 0 <= x < 1),
        max_iter=max_iter,
        seed=_resolve_seed(values["random_state"]),
        class_weight=values.get("class_weight"),
        pos_label=values.get("pos_label"),
        threshold=_resolve_threshold(values.get("threshold"), loss),
        firth=bool(firth),
    )
    if loss.link_function.is_cumulative and not params.fit_intercept:
        message = f"The {loss.name} loss's cut points are its intercepts."
        hint = format_parameter("fit_intercept", True)
        message += " Remove 0 or -1 from the formula." if fit_intercept else f" Use {hint}."
        raise ParameterError(message, "fit_intercept", False)
    _check_supports_smooths(params, values)
    check_supports_absorbed(params)
    check_solver(params.solver_name, loss, penalty, params.is_penalized)
    return params


def _check_supports_smooths(params: ValidatedParams, values: Mapping[str, object]) -> None:
    """Raise ParameterError if `expand="auto"`, s() or te() cannot be fitted with `params`."""
    if isinstance(params.expand, Additive):
        parameter, subject = "expand", format_parameter("expand", "auto")
        alternative = format_parameter("expand", "splines")
    elif params.formula is not None and params.formula.has_smooths:
        parameter, subject, alternative = "formula", "A formula with s() or te()", "bs(x, df)"
    else:
        return
    if (loss := params.loss).is_likelihood and loss.needs_auxiliary_estimate:
        message = f"{subject} cannot estimate the {loss.name} loss's {loss.auxiliary_parameter}."
        raise ParameterError(f"{message} Use {alternative}.", parameter, values[parameter])
    if conflict := find_additive_conflict(params):
        name, value = conflict
        needed = "an intercept" if name == "fit_intercept" else format_parameter(name, value)
        raise ParameterError(
            f"{subject} tunes its own ridge penalties on a likelihood, so it needs {needed}"
            f"{', without bounds or weights' * (name == 'penalty')}. Use that, or {alternative}.",
            name,
            values[name],
        )


def find_additive_conflict(params: ValidatedParams) -> tuple[str, object] | None:
    """Return a parameter that `expand="auto"` cannot take as it is, and a value that it can."""
    loss, penalty = params.loss, params.penalty
    suits_task = loss.link_function.gives_probabilities or not params.is_classifier
    is_ridge = penalty.is_convex and not penalty.l1_ratio
    is_uniform = all(x is None for x in (penalty.weights, penalty.lower, penalty.upper))
    requirements: list[tuple[bool, str, object]] = [
        (
            loss.is_likelihood and suits_task,
            "loss",
            "logistic" if params.is_classifier else "squared",
        ),
        (is_ridge and is_uniform, "penalty", "l2"),
        (params.solver == "auto", "solver", "auto"),
        (params.fit_intercept, "fit_intercept", True),
        (params.standardize is not False, "standardize", True),
        (not params.firth, "firth", False),
    ]
    return next(((name, value) for is_met, name, value in requirements if not is_met), None)


def check_supports_absorbed(params: ValidatedParams) -> None:
    """Raise ParameterError if the formula has absorbed effects that `params` cannot fit."""
    if params.formula is None or not params.formula.absorbed or params.formula.has_smooths:
        return
    loss, penalty = params.loss, params.penalty
    is_likelihood = loss.is_likelihood and loss.is_smooth
    suits_task = loss.link_function.is_binary or not params.is_classifier
    is_unconstrained = all(x is None for x in (penalty.lower, penalty.upper, penalty.subset_size))
    requirements: list[tuple[bool, str, object]] = [
        (not params.firth, "firth", False),
        (not params.is_penalized, "alpha", 0),
        (is_likelihood and suits_task, "loss", "logistic" if params.is_classifier else "squared"),
        (is_unconstrained, "penalty", "l2"),
        (params.solver == "auto", "solver", "auto"),
        (not isinstance(params.threshold, Rule), "threshold", 0.5),
    ]
    for is_met, name, value in requirements:
        if not is_met:
            raise ParameterError(
                "Absorbed effects need a smooth likelihood with one score, and no penalty or "
                f"tuning. Use {format_parameter(name, value)}, or {ABSORBED_ALTERNATIVE}.",
                name,
                getattr(params, name),
            )


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputTypeError(f"{format_parameter(name)} must be True or False, but is {value!r}.")
    return bool(value)


def find_loss(value: object) -> Loss | None:
    """Return the loss that `value` is or names, with default parameters. It never raises."""
    if isinstance(value, str) and (loss_class := LOSSES.get(parse_name(value))):
        return loss_class()
    return value if isinstance(value, Loss) else None


def _resolve_loss(value: object, task: Task) -> Loss:
    if isinstance(value, str) and parse_name(value) not in LOSSES:
        raise make_unknown_option_error("loss", value.partition("(")[0], list_loss_names(task))
    loss = value if isinstance(value, Loss) else parse_object("loss", value, LOSSES)
    validate_loss(loss, task)
    return loss.with_class_count(2) if task == "classification" else loss


def _resolve_penalty(value: object) -> Penalty:
    if value is None:
        message = f"penalty cannot be None. For no penalty, use {format_parameter('alpha', 0)}."
        raise ParameterError(message, "penalty", None)
    penalty = value if isinstance(value, Penalty) else parse_object("penalty", value, PENALTIES)
    penalty.validate()
    return penalty


def _resolve_alpha(value: object) -> Auto | float:
    if isinstance(value, str | Auto):
        return value if isinstance(value, Auto) else parse_object("alpha", value, {"auto": Auto})
    return check_number("alpha", value, "'auto', or a number from 0", lambda x: x >= 0)


def _resolve_standardize(value: object) -> bool | Literal["auto"]:
    if isinstance(value, str) and value != "auto":
        raise make_unknown_option_error("standardize", value, ("auto", True, False))
    return "auto" if isinstance(value, str) else check_flag("standardize", value)


def _resolve_formula(value: object, expand: object) -> Formula | None:
    if value is not None and expand is not None:
        message = (
            f"{format_parameter('formula')} and {format_parameter('expand')} both set the terms. "
            "Omit one: a formula has poly(), bs(), s() and te()."
        )
        raise ParameterError(message, "expand", expand)
    return None if value is None else parse_formula(value)


def _resolve_seed(value: RandomState) -> int:
    if value is None or isinstance(value, np.random.RandomState | np.random.Generator):
        return int.from_bytes((np.random.default_rng() if value is None else value).bytes(4))
    check_number("random_state", value, "an integer from 0", lambda x: x >= 0, integer=True)
    return int(value)


def _resolve_threshold(value: object, loss: Loss) -> Rule | float | None:
    if value is not None and not loss.link_function.is_binary:
        message = (
            f"{format_parameter('threshold')} is a probability of one of two classes, and the "
            f"{loss.name} loss gives none. Use {format_parameter('loss', 'logistic')}."
        )
        raise ParameterError(message, "threshold", value)
    if value is None or isinstance(value, Rule):
        return value
    if isinstance(value, str):
        return parse_object("threshold", value, registry.THRESHOLD_RULES)
    return check_number("threshold", value, "a probability, or a rule", lambda x: 0 <= x <= 1)


def check_supports_partitions(params: ValidatedParams) -> None:
    """Raise InMemoryRequiredError if the fit cannot run on streamed or distributed data."""
    if params.firth:
        reason, alternative = "Firth's method needs each row's leverage in each step", "a penalty"
    elif found := explain_in_memory_requirement(params.solver_name, params.loss, params.penalty):
        reason, alternative = found
    elif not (params.cv is None or (isinstance(params.cv, int) and params.cv > 1)):
        reason, alternative = "A splitter lists each fold's rows", "a number of folds, or groups"
    elif params.auto.metric is not None:
        reason, alternative = "A tuning metric needs all validation rows", "the fit's own loss"
    else:
        return
    raise InMemoryRequiredError(
        f"{reason}, so it cannot run on data that is streamed or on a cluster. "
        f"Use {alternative}, or fit on rows that are in memory."
    )
