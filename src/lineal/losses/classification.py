"""Classification losses. A binary y is -1 or +1."""

from dataclasses import dataclass

import numpy as np

from lineal._utils.types import Floats
from lineal.losses.base import Loss
from lineal.losses.formula import (
    CompiledLoss,
    Constants,
    Operand,
    PiecewiseLinearLoss,
    ValueGradientHessian,
    clip,
    compute_scaled_normal_tail,
    exp,
    log,
    log1p,
    where,
)

_SQRT_TWO_PI = float(np.sqrt(2 * np.pi))


@dataclass(frozen=True)
class Logistic(CompiledLoss):
    """The logistic loss, log(1 + exp(-y z)), for classification.

    With more than two classes, a classifier minimizes `Softmax` in its place.

    Examples
    --------
    >>> from lineal.losses import Logistic
    >>> Logistic().value([1, -1], [0, 2]).round(3)
    array([0.693, 2.127])
    """

    name = "logistic"
    link = "logit"
    max_curvature = 0.25
    is_likelihood = True
    has_canonical_link = True
    supports_firth = True

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        margin = y * z
        odds = exp(-abs(margin))  # at most 1, so nothing overflows and the tails stay accurate
        p_max = 1 / (1 + odds)
        p_error = where(margin < 0, p_max, odds * p_max)
        return log1p(odds) - where(margin < 0, margin, 0.0), -y * p_error, odds * p_max * p_max

    def with_class_count(self, n_classes: int) -> Loss:
        if n_classes > 2 and self.is_compiled:  # Softmax generalizes only this formula
            return Softmax()
        return super().with_class_count(n_classes)

    def compute_variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def compute_squared_pearson_residuals(
        self, y: Floats, score: Floats, gradient: Floats | None = None
    ) -> Floats:
        return np.exp(-y * score)


@dataclass(frozen=True)
class Probit(CompiledLoss):
    """The probit loss, -log Φ(y z), for two classes. Φ is the standard normal distribution.

    Examples
    --------
    >>> from lineal.losses import Probit
    >>> Probit().value([1, -1], [0, 2]).round(3)
    array([0.693, 3.783])
    """

    name = "probit"
    link = "probit"
    max_curvature = 1.0
    is_likelihood = True
    max_certifying_step = (
        0.01  # on separated data the step is 1 / margin, and margins stay below 40
    )

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        margin = y * z
        scaled_tail, density = compute_scaled_normal_tail(abs(z)), exp(-0.5 * z * z)
        tail, is_wrong = density * scaled_tail, margin < 0
        # One logarithm serves both signs. The last term restores the digits that 1 - tail loses.
        argument = where(is_wrong, scaled_tail, 1 - tail)
        value = where(is_wrong, 0.5 * z * z, tail - (1 - argument)) - log(argument)
        hazard = where(is_wrong, 1.0, density) / (_SQRT_TWO_PI * argument)
        return value, -y * hazard, clip(hazard * (hazard + margin), 0.0, 1.0)

    def compute_variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def compute_fisher_information(self, y: Floats, score: Floats) -> Floats:
        scaled_tail, density = compute_scaled_normal_tail(abs(score)), np.exp(-0.5 * score * score)
        return np.asarray(density / (2 * np.pi * scaled_tail * (1 - density * scaled_tail)))


@dataclass(frozen=True)
class Softmax(Loss):
    """The multinomial logistic loss: minus the log of the true class's probability.

    `y` is a column of class indices, and `score` has a column per class. `curvature` returns the
    probabilities p, from which a row's Hessian is diag(p) - p p'. With two classes, a classifier
    minimizes `Logistic` in its place.

    Examples
    --------
    >>> import numpy as np
    >>> from lineal.losses import Softmax
    >>> Softmax().value(np.array([[2]]), np.zeros((1, 3))).round(3)
    array([[1.099]])
    """

    name = "softmax"
    link = "softmax"
    max_curvature = 0.5
    is_compiled = True
    is_likelihood = True
    has_canonical_link = True

    def value(self, y: Floats, score: Floats) -> Floats:
        margin = score - np.take_along_axis(score, y.astype(np.intp), axis=1)
        largest: Floats = margin.max(axis=1, keepdims=True)
        return np.asarray(largest + np.log(np.exp(margin - largest).sum(axis=1, keepdims=True)))

    def gradient(self, y: Floats, score: Floats) -> Floats:
        return np.asarray(self.curvature(y, score) - (y == np.arange(score.shape[1])))

    def curvature(self, y: Floats, score: Floats) -> Floats:
        return self.link_function.inverse(np.asarray(score, float))

    def with_class_count(self, n_classes: int) -> Loss:
        return Logistic() if n_classes <= 2 and self.is_compiled else self


@dataclass(frozen=True)
class Hinge(PiecewiseLinearLoss):
    """The hinge loss, max(0, 1 - y z), of the support vector machine (SVM), for classification.

    Examples
    --------
    >>> from lineal.losses import Hinge
    >>> Hinge().value([1, -1], [0.5, 2])
    array([0.5, 3. ])
    """

    name = "hinge"
    tasks = ("classification",)
    constants = (-0.5, 0.5, 0.5)


@dataclass(frozen=True)
class SquaredHinge(CompiledLoss):
    """The squared hinge loss, max(0, 1 - y z)², for classification.

    Examples
    --------
    >>> from lineal.losses import SquaredHinge
    >>> SquaredHinge().value([1, -1], [2, 2])
    array([0., 9.])
    """

    name = "squared_hinge"
    tasks = ("classification",)
    max_curvature = 2.0
    has_vanishing_curvature = True

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        slack = where(y * z >= 1, 0.0, 1 - y * z)
        return slack * slack, -2 * y * slack, where(slack > 0, 2.0, 0.0)


@dataclass(frozen=True)
class ZeroOne(CompiledLoss):
    """The zero-one loss: 1 for a misclassified row. It can be measured and plotted, not fitted.

    Examples
    --------
    >>> from lineal.losses import ZeroOne
    >>> ZeroOne().value([1, -1], [2, 2])
    array([0., 1.])
    """

    name = "zero_one"
    tasks = ("classification",)
    unfittable_reason = (
        "The zero-one loss cannot be fitted: its gradient is 0 almost everywhere, and minimizing "
        "it is NP-hard. Fit a convex surrogate that bounds it from above, the 'hinge' loss or the "
        "'logistic' loss (in base 2), and measure it with lineal.metrics.error_rate."
    )

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        return where((z > 0) == (y > 0), 0.0, 1.0), 0.0, 0.0
