"""Link functions, which map a mean or a probability to a score. Importing needs only NumPy."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from lineal._utils.types import Floats, Indices
from lineal.exceptions import make_unknown_option_error

LinkName = Literal[
    "identity", "log", "logit", "softmax", "probit", "proportion_logit", "cumulative_logit"
]

# For x >= 0, Φ(-x) = exp(-x² / 2) p(q) / (1 + x) with q = (x - center) / (x + center). These are
# the coefficients of p, highest power first: its Chebyshev series, with a relative error of 1e-15.
NORMAL_TAIL_CENTER = 5.0
NORMAL_TAIL_SERIES = (
    -3.7001518649049104e-10, -2.8063914214726535e-10, 4.328443537815474e-09,
    3.6218552850186824e-09, -3.0754781164432646e-08, -2.6280489350938295e-08,
    1.9597544093130636e-07, 1.2788039515498896e-07, -1.3071592254902952e-06,
    -7.035631149676647e-08, 9.059645788173753e-06, -9.896088327717934e-06,
    -5.3607509321208727e-05, 0.00018233414056329744, 7.791579133024084e-06,
    -0.0016760723433590391, 0.0065220006705781495, -0.015170415402670452,
    0.02453696324344635, -0.026401042966301896, 0.010002352385238422,
    0.03103036842596393, -0.0915522818340092, 0.46151582985003775,
)  # fmt: skip


class Link(ABC):
    """The map from the mean of y to the score, and the properties that callers branch on."""

    name: ClassVar[LinkName]
    ratio_name: ClassVar[str | None] = None  # what exp(coefficient) is called
    is_identity: ClassVar[bool] = False
    is_multiplicative: ClassVar[bool] = False  # the mean is exp(score)
    is_binary: ClassVar[bool] = False  # one score gives the probabilities of two classes
    is_multinomial: ClassVar[bool] = False  # each class has a score
    is_cumulative: ClassVar[bool] = False  # one score and `cut_points` give ordered classes
    cut_points: Floats | None = None

    @property
    def gives_probabilities(self) -> bool:
        return self.is_binary or self.is_multinomial or self.is_cumulative

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """Return the score whose prediction is `mean`."""

    @abstractmethod
    def inverse(self, score: Floats) -> Floats:
        """Return the mean, or the probability, that `score` predicts."""

    @abstractmethod
    def compute_inverse_derivative(self, score: Floats) -> Floats:
        """Return the derivative of each mean with respect to its own score."""

    def compute_probabilities(self, scores: Floats) -> Floats:
        """Map (n_rows, n_outputs) scores to (n_rows, n_classes). Needs `gives_probabilities`."""
        return self.inverse(scores)


class Identity(Link):
    name = "identity"
    is_identity = True

    def link(self, mean: Floats) -> Floats:
        return mean

    def inverse(self, score: Floats) -> Floats:
        return score

    def compute_inverse_derivative(self, score: Floats) -> Floats:
        return np.ones_like(score)


class Log(Link):
    name = "log"
    ratio_name = "rate ratio"
    is_multiplicative = True

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def inverse(self, score: Floats) -> Floats:
        return np.exp(score)

    def compute_inverse_derivative(self, score: Floats) -> Floats:
        return np.exp(score)


class ProportionLogit(Link):
    """The logit of a regressor's mean, which lies between 0 and 1."""

    name: ClassVar[LinkName] = "proportion_logit"
    ratio_name = "odds ratio"

    def link(self, mean: Floats) -> Floats:
        return np.asarray(np.log(mean) - np.log1p(-mean))

    def inverse(self, score: Floats) -> Floats:
        with np.errstate(over="ignore", under="ignore"):  # 1 / inf is the correct limit
            return np.asarray(1 / (1 + np.exp(-score)))

    def compute_inverse_derivative(self, score: Floats) -> Floats:
        return self.inverse(score) * self.inverse(-score)


class Logit(ProportionLogit):
    name = "logit"
    is_binary = True

    def compute_probabilities(self, scores: Floats) -> Floats:
        """Compute each class from its own odds, because 1 - p loses the digits of a tail."""
        odds = np.empty((len(scores), 2))
        np.negative(scores[:, 0], out=odds[:, 1])
        odds[:, 0] = scores[:, 0]
        with np.errstate(over="ignore", under="ignore"):
            np.exp(odds, out=odds)
            odds += 1.0
            return np.reciprocal(odds, out=odds)


class Probit(Link):
    name = "probit"
    is_binary = True

    def link(self, mean: Floats) -> Floats:
        from scipy.special import ndtri

        return np.asarray(ndtri(mean))

    def inverse(self, score: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr(score))

    def compute_inverse_derivative(self, score: Floats) -> Floats:
        return np.asarray(np.exp(-0.5 * score * score) / np.sqrt(2 * np.pi))

    def compute_probabilities(self, scores: Floats) -> Floats:
        return self.inverse(scores * [-1.0, 1.0])


class CumulativeLogit(ProportionLogit):
    """P(rank ≤ k) = σ(cut_points[k] - score). `class_ranks` has the rank of each class."""

    name = "cumulative_logit"
    is_cumulative = True

    def __init__(
        self, cut_points: Floats | None = None, class_ranks: Indices | None = None
    ) -> None:
        self.cut_points, self.class_ranks = cut_points, class_ranks

    def compute_probabilities(self, scores: Floats) -> Floats:
        """Use a product, because a difference of cumulative probabilities loses a tail's digits."""
        assert self.cut_points is not None
        edges = np.r_[-np.inf, self.cut_points, np.inf]
        by_rank = self.inverse(scores - edges[:-1]) * self.inverse(edges[1:] - scores)
        by_rank *= -np.expm1(-np.diff(edges))
        return by_rank if self.class_ranks is None else by_rank.take(self.class_ranks, axis=1)


class Softmax(Link):
    name = "softmax"
    is_multinomial = True

    def link(self, mean: Floats) -> Floats:
        """Return the scores that sum to 0 over the classes."""
        logs = np.log(mean)
        return np.asarray(logs - logs.mean(axis=-1, keepdims=True))

    def inverse(self, score: Floats) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            odds: Floats = score - score.max(axis=-1, keepdims=True)  # so exp cannot overflow
            np.exp(odds, out=odds)
            odds /= odds.sum(axis=-1, keepdims=True)
        return odds

    def compute_inverse_derivative(self, score: Floats) -> Floats:
        probability = self.inverse(score)
        return probability * (1 - probability)


_LINK_CLASSES = Identity, Log, Logit, Softmax, Probit, ProportionLogit, CumulativeLogit
LINKS: dict[str, Link] = {link_class.name: link_class() for link_class in _LINK_CLASSES}


def get_link(name: str) -> Link:
    """Return the link that `Loss.link` or `Model.link` names."""
    if name not in LINKS:
        raise make_unknown_option_error("link function", name, LINKS)
    return LINKS[name]
