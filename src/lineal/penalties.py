"""Penalties, as a user specifies them. `objective.penalty_arrays` expands one over the features."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from lineal._utils.types import ArrayLike, Floats
from lineal._utils.validation import check_number
from lineal.exceptions import ParameterError

__all__ = ["L0", "L1", "L2", "MCP", "ElasticNet", "GroupLasso", "Penalty"]

PerFeature: TypeAlias = ArrayLike | Mapping[str, float] | Mapping[Hashable, float] | None


@dataclass(frozen=True)
class Penalty:
    """Base class of penalties, with the parameters that all of them take.

    Each parameter is one number, one number per feature, or a dict by column or feature name.

    A subclass declares its form. It sets `l1_ratio` for a mix of the lasso and ridge, or defines
    `compute_value` and `compute_derivative` for a concave penalty such as SCAD.

    Parameters
    ----------
    weights : float, array-like or dict, default=None
        Multiplies each feature's penalty. A weight of 0 leaves the feature unpenalized.
    lower, upper : float, array-like or dict, default=None
        Bounds on the coefficients, in the original units. They also hold at ``alpha=0``.

    Attributes
    ----------
    name : str, default="custom"
        The name in messages.
    l1_ratio : float
        The fraction of alpha that multiplies the sum of norms. The rest multiplies ‖w‖² / 2.
    is_grouped : bool, default=False
        Whether the norms are over the groups of features that `groups` labels.
    subset_size : int, "auto" or None, default=None
        The maximum number of features, if the penalty limits it.
    is_concave, is_convex : bool
        Whether the penalty defines `compute_derivative`, and whether it has neither that nor a
        `subset_size`.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> class LogSum(lineal.penalties.Penalty):
    ...     def compute_value(self, magnitude, alpha):
    ...         return alpha * np.log1p(magnitude)
    ...     def compute_derivative(self, magnitude, alpha):
    ...         return alpha / (1 + magnitude)
    >>> X = [[0, 1], [1, 0], [2, 0], [3, 1]]
    >>> lineal.LinearRegressor(penalty=LogSum(), alpha=0.1).fit(X, [0, 2, 4, 6]).coef_.round(2)
    array([1.97, 0.  ])
    """

    _: KW_ONLY
    weights: PerFeature = None
    lower: PerFeature = None
    upper: PerFeature = None
    name: ClassVar[str] = "custom"
    is_grouped: ClassVar[bool] = False

    @property
    def l1_ratio(self) -> float:
        return 1.0 if self.is_concave else np.nan  # `validate` rejects NaN

    @property
    def groups(self) -> ArrayLike | None:
        return None

    @property
    def subset_size(self) -> int | Literal["auto"] | None:
        return None

    @property
    def is_concave(self) -> bool:
        return self._is_overridden("compute_derivative") or self._is_overridden("linearize")

    @property
    def is_convex(self) -> bool:
        return not self.is_concave and self.subset_size is None

    @property
    def selects_features_jointly(self) -> bool:
        """Whether a feature is selected or dropped for all classes or targets at once."""
        return self.is_grouped or self.subset_size is not None

    def compute_value(self, magnitude: Floats, alpha: Floats) -> Floats:
        """Return a concave penalty's value at each coefficient.

        Parameters
        ----------
        magnitude : ndarray
            The absolute value of each standardized coefficient.
        alpha : ndarray
            Positive, and of the same shape: alpha times each feature's weight.

        Returns
        -------
        ndarray
            Of the shape of `magnitude`.
        """
        return alpha * magnitude

    def compute_derivative(self, magnitude: Floats, alpha: Floats) -> Floats:
        """Return the derivative of `compute_value`, which is `alpha` at 0 and never increases.

        Parameters
        ----------
        magnitude : ndarray
            The absolute value of each standardized coefficient.
        alpha : ndarray
            Positive, and of the same shape: alpha times each feature's weight.

        Returns
        -------
        ndarray
            Of the shape of `magnitude`.
        """
        return alpha

    def linearize(self, abs_theta: Floats, lasso: Floats, scale: Floats) -> tuple[Floats, float]:
        """Return the L1 weights of a concave penalty's tangent at |theta|, and its value there.

        `lasso` holds the weights at 0, and theta * `scale` is the penalized coefficient.
        """
        is_penalized = lasso > 0
        alpha = np.where(is_penalized, lasso, 1.0) / np.where(is_penalized, scale, 1.0)
        magnitude, alpha = np.broadcast_arrays(abs_theta * scale, alpha)
        derivative = self.compute_derivative(magnitude, alpha) * scale
        value = np.sum(self.compute_value(magnitude, alpha), where=is_penalized)
        return np.where(is_penalized, derivative, 0.0), float(value)

    def validate(self) -> None:
        """Raise ParameterError unless the declarations describe a penalty that can be fitted."""
        has_derivative = self._is_overridden("compute_derivative")
        if has_derivative != self._is_overridden("compute_value"):
            reason = "must define both compute_value and compute_derivative."
        elif not 0 <= self.l1_ratio <= 1:
            reason = (
                "must declare its form. Set l1_ratio to a number from 0 to 1, or define "
                "compute_value and compute_derivative for a concave penalty."
            )
        elif self.subset_size is not None and self.l1_ratio > 0:
            reason = "has a subset_size, which requires l1_ratio=0."
        elif self.is_concave and (self.l1_ratio < 1 or self.is_grouped):
            reason = "is concave, which requires l1_ratio=1 and is_grouped=False."
        elif has_derivative and self._is_overridden("linearize"):
            reason = "has its own linearize, which ignores compute_derivative. Subclass Penalty."
        elif has_derivative and abs(self.compute_derivative(np.zeros(1), np.ones(1)) - 1) > 1e-9:
            reason = "must have a derivative of alpha at 0, as the lasso has. Rescale it."
        else:
            return
        raise ParameterError(f"The penalty {type(self).__name__} {reason}", "penalty", self)

    def _is_overridden(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Penalty, method)


@dataclass(frozen=True)
class L2(Penalty):
    """The ridge penalty, ‖w‖² / 2.

    Parameters
    ----------
    weights, lower, upper : float, array-like or dict, default=None
        Each feature's penalty weight and bounds; see `Penalty`.

    Examples
    --------
    >>> import lineal
    >>> nonnegative = lineal.penalties.L2(lower=0)
    >>> lineal.LinearRegressor(penalty=nonnegative, alpha=1).fit([[0], [2]], [4, 0]).coef_
    array([0.])
    """

    name = "l2"
    l1_ratio = 0.0


@dataclass(frozen=True)
class L1(Penalty):
    """The lasso penalty, ‖w‖₁.

    Parameters
    ----------
    weights, lower, upper : float, array-like or dict, default=None
        Each feature's penalty weight and bounds; see `Penalty`.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(penalty=lineal.penalties.L1(), alpha=0.5)
    >>> model.fit([[0], [2]], [0, 4]).coef_.round(6)
    array([1.5])
    """

    name = "l1"
    l1_ratio = 1.0


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """A mix of the lasso and ridge: `l1_ratio` ‖w‖₁ + (1 - `l1_ratio`) ‖w‖² / 2.

    Parameters
    ----------
    l1_ratio : float, default=0.5
        From 0 (ridge) to 1 (lasso).
    weights, lower, upper : float, array-like or dict, default=None
        Each feature's penalty weight and bounds; see `Penalty`.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(penalty=lineal.penalties.ElasticNet(0.5), alpha=1)
    >>> model.fit([[0], [2]], [0, 4]).coef_.round(6)
    array([1.])
    """

    l1_ratio: float = 0.5
    name = "elastic_net"

    def __post_init__(self) -> None:
        check_number("The l1_ratio", self.l1_ratio, "from 0 to 1", lambda x: 0 <= x <= 1)


@dataclass(frozen=True)
class GroupLasso(Penalty):
    """The group lasso, which selects groups of features: Σ √(group size) ‖w_group‖₂.

    A group's norm spans all classes or targets.

    Parameters
    ----------
    groups : array-like of shape (n_features,), default=None
        A label for each feature. By default the features of one column form a group, except that
        each word of a text is its own group.
    weights, lower, upper : float, array-like or dict, default=None
        Each feature's penalty weight and bounds; see `Penalty`. The bounds must include 0.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(penalty=lineal.penalties.GroupLasso([0, 1]), alpha=0.1)
    >>> model.fit([[0, 1], [1, 0], [2, 0], [3, 1]], [0, 2, 4, 6]).coef_.round(2)
    array([1.91, 0.  ])
    """

    groups: ArrayLike | None = None
    name = "group_lasso"
    l1_ratio = 1.0
    is_grouped = True


@dataclass(frozen=True)
class MCP(Penalty):
    """The minimax concave penalty, which selects features and shrinks large coefficients less.

    It is not convex: the fit is a local optimum, reached from the lasso.

    Parameters
    ----------
    gamma : float, default=3.0
        Above 1. The penalty is L1 near 0, and constant beyond `gamma` * alpha.
    weights, lower, upper : float, array-like or dict, default=None
        Each feature's penalty weight and bounds; see `Penalty`.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(penalty=lineal.penalties.MCP(), alpha=0.5)
    >>> model.fit([[0], [2]], [0, 4]).coef_.round(6)
    array([2.])
    """

    gamma: float = 3.0
    name = "mcp"

    def __post_init__(self) -> None:
        check_number("MCP's gamma", self.gamma, "above 1", lambda x: x > 1)

    def linearize(self, abs_theta: Floats, lasso: Floats, scale: Floats) -> tuple[Floats, float]:
        concavity = scale**2 / self.gamma
        derivative = np.maximum(lasso - concavity * abs_theta, 0.0)
        value = (lasso**2 - derivative**2) / (2 * np.where(concavity > 0, concavity, 1.0))
        return derivative, float(np.sum(value))


@dataclass(frozen=True)
class L0(Penalty):
    """Best subset selection: at most `k` features, with alpha as a ridge penalty on them.

    The search finds a local optimum: no swap of one feature that it tries improves the fit.

    Parameters
    ----------
    k : int or "auto", default="auto"
        The maximum number of features, which "auto" tunes. One with a weight of 0 does not count.
    weights, lower, upper : float, array-like or dict, default=None
        Each feature's penalty weight and bounds; see `Penalty`. The bounds must include 0.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(penalty=lineal.penalties.L0(k=1), alpha=0)
    >>> model.fit([[0, 1], [1, 0], [2, 0], [3, 1]], [1, 2, 4, 7]).coef_.round(6)
    array([2., 0.])
    """

    k: int | Literal["auto"] = "auto"
    name = "l0"
    l1_ratio = 0.0

    def __post_init__(self) -> None:
        if self.k != "auto":
            check_number("L0's k", self.k, "an integer from 0, or 'auto'", lambda x: x >= 0, True)

    @property
    def subset_size(self) -> int | Literal["auto"]:
        return self.k


# The one list of built-in penalties, which parameters, flags and model files read.
PENALTIES: dict[str, type[Penalty]] = {
    penalty_class.name: penalty_class for penalty_class in (L2, L1, ElasticNet, GroupLasso, MCP, L0)
}
