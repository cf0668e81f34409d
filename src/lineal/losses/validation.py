"""Check that a loss can be fitted, and that a user's class agrees with what it declares."""

import numpy as np

from lineal._utils.types import Floats
from lineal.exceptions import ParameterError, format_names, format_parameter
from lineal.losses.base import Loss, Task
from lineal.losses.formula import PiecewiseLinearLoss
from lineal.losses.registry import LOSSES, list_loss_names

_PROBE_TARGETS = {"regression": (0.0, 0.4, 1.0, 3.0), "classification": (-1.0, 1.0)}
_PROBE_SCORES = (-2.31, -0.67, 0.13, 0.79, 1.87, 4.43)
_STEP = 1e-3  # of the finite differences; large enough for a loss that computes in float32
_TOLERANCE = 1e-3


def validate_loss(loss: Loss, task: Task) -> None:
    """Raise ParameterError unless `loss` can be fitted for `task`."""
    if message := loss.unfittable_reason or _find_task_error(loss, task):
        raise ParameterError(message, "loss", loss)
    if type(loss) in LOSSES.values():
        return
    with np.errstate(all="ignore"):
        message = _find_declaration_error(loss) or _find_formula_error(loss, task)
    if message:
        raise ParameterError(f"The loss {type(loss).__name__} {message}", "loss", loss)


def _find_task_error(loss: Loss, task: Task) -> str | None:
    if task in loss.tasks:
        return None
    other = "LinearRegressor" if task == "classification" else "LinearClassifier"
    return (
        f"The {loss.name} loss, with link={loss.link!r}, is for {' and '.join(loss.tasks)}. Use "
        f"{format_parameter(other)}, or set {format_parameter('loss')} to one of "
        f"{format_names(list_loss_names(task), len(LOSSES))}."
    )


def _find_declaration_error(loss: Loss) -> str | None:
    if loss.is_multinomial and not loss.is_compiled:
        return "has link='softmax', which only Softmax's own formula supports. Use link='logit'."
    if loss.link_function.is_cumulative and not loss.is_compiled:
        return "has link='cumulative_logit', which only Ordinal's own formula supports."
    if loss.is_smooth == isinstance(loss, PiecewiseLinearLoss):
        return (
            "changes a nonsmooth formula, but the nonsmooth solvers fit only the built-in ones. "
            "Subclass Loss, with a continuous gradient."
        )
    return None


def _find_formula_error(loss: Loss, task: Task) -> str | None:
    """Probe the formula on a small grid. A comparison with NaN is false, so it reports nothing."""
    targets = [target for target in _PROBE_TARGETS[task] if _is_in_domain(loss, target)]
    if loss.is_multinomial or loss.link_function.is_cumulative or not targets:
        return None
    if loss.needs_auxiliary_estimate:
        loss = loss.with_auxiliary_value(1.0)
    y, score = (grid.reshape(-1, 1) for grid in np.meshgrid(targets, _PROBE_SCORES))
    value, gradient = loss.value(y, score), loss.gradient(y, score)
    if not np.shape(value) == np.shape(gradient) == score.shape:
        return "must return one number for each score from value() and from gradient()."
    # The gradient of a convex function lies between its backward and forward differences.
    backward = (value - loss.value(y, score - _STEP)) / _STEP
    forward = (loss.value(y, score + _STEP) - value) / _STEP
    error = np.abs(gradient - (backward + forward) / 2) - np.abs(forward - backward) / 2
    if (is_wrong := error > _TOLERANCE * (np.abs(gradient) + np.abs(value)) + 1e-9).any():
        row = is_wrong.argmax()
        return (
            f"has a gradient that disagrees with its value: at y={y[row, 0]:g} and "
            f"score={score[row, 0]:g}, gradient() returns {gradient[row, 0]:.4g} but value() has "
            f"slope {forward[row, 0]:.4g}. Define value, gradient and curvature together."
        )
    if loss.is_quadratic and not np.allclose(gradient, score - y):
        return "declares is_quadratic=True, but is not (y - score)² / 2. Remove the declaration."
    if loss.is_likelihood and not _has_zero_minimum(loss, y, value):
        return (
            "declares is_likelihood=True, so value() must be half the deviance, with a minimum of "
            "0. Subtract its value at the score that fits y best."
        )
    return None


def _is_in_domain(loss: Loss, target: float) -> bool:
    try:
        loss.check(np.array([[target]]))
    except ValueError:
        return False
    return True


def _has_zero_minimum(loss: Loss, y: Floats, probe_values: Floats) -> bool:
    """Test the probes, and the scores that predict y exactly where those are stationary."""
    score = loss.link_function.link(y)
    is_stationary = np.isfinite(score) & (np.abs(loss.gradient(y, score)) < 1e-6)
    is_nonzero = is_stationary & (np.abs(loss.value(y, score)) > _TOLERANCE)
    return not (is_nonzero.any() or (probe_values < -_TOLERANCE).any())
