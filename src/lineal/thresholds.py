"""Rules that tune the decision threshold of a binary classifier."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from lineal._utils.types import ArrayLike, Floats, Mask
from lineal._utils.validation import as_vector, as_weights, check_number
from lineal.exceptions import InputError, InputTypeError
from lineal.metrics.ranking import count_tp_fp

__all__ = ["BestF1", "MinCost", "MinPrecision", "MinRecall", "Rule"]

_N_TEST_SEQUENCES = 4  # of MinPrecision


class ThresholdWarning(UserWarning):
    """A rule cannot give its guarantee on these rows."""


@dataclass(frozen=True)
class _Candidates:
    """The distinct probabilities, descending, with the true and false positives at each."""

    thresholds: Floats
    tp: Floats
    fp: Floats
    tp_squared: Floats  # sums of squared weights, for the effective sample size
    fp_squared: Floats

    def get_midpoint(self, index: int) -> float:
        """Return the middle of the thresholds that classify the rows as candidate `index` does."""
        high, low = np.append(self.thresholds, 0.0)[index : index + 2]
        return float(high if (midpoint := (high + low) / 2) <= low else midpoint)


@dataclass(frozen=True)
class Rule(ABC):
    """Base class of the rules that choose a threshold from out-of-fold probabilities.

    Pass a rule as the `threshold` of `LinearClassifier`, or call `choose` for any model.

    Examples
    --------
    >>> from lineal.thresholds import BestF1, Rule
    >>> isinstance(BestF1(), Rule)
    True
    """

    def choose(
        self, positive: ArrayLike, probability: ArrayLike, weight: ArrayLike | None = None
    ) -> float:
        """Choose the threshold from rows that the model was not fitted on.

        Parameters
        ----------
        positive : array-like of bool, shape (n_rows,)
            Whether each row is of the positive class.
        probability : array-like of shape (n_rows,)
            The predicted probability of the positive class.
        weight : array-like of shape (n_rows,), optional
            Sample weights.

        Returns
        -------
        float
            A row is predicted positive if its probability is at least this.

        Raises
        ------
        ValueError
            If there is no positive row.

        Examples
        --------
        >>> from lineal.thresholds import BestF1
        >>> BestF1().choose([True, True, False], [0.9, 0.75, 0.25])
        0.5
        """
        positive = np.asarray(positive)
        if positive.dtype != bool or positive.ndim != 1:
            raise InputTypeError("positive must hold a boolean for each row, such as y == 'yes'.")
        probability = as_vector(probability, "probability", len(positive))
        weight = as_weights(weight, len(positive))
        if not (positive if weight is None else weight[positive]).any():
            raise InputError(f"{self} needs at least one positive row. Give a fixed threshold.")
        if weight is None:
            thresholds, tp, fp = count_tp_fp(positive, probability, None)
            return self._select(_Candidates(thresholds, tp, fp, tp, fp))
        weight = weight / weight.max()
        return self.choose_from_aggregates(positive, probability, weight, weight**2)

    def choose_from_aggregates(
        self, positive: Mask, probability: Floats, weight: Floats, squared_weight: Floats
    ) -> float:
        """As `choose`, for bins of rows with their sums of weights and of squared weights."""
        squared_weight = np.where(weight > 0, np.maximum(squared_weight, 1e-300), 0)
        thresholds, tp, fp = count_tp_fp(positive, probability, weight)
        _, tp_squared, fp_squared = count_tp_fp(positive, probability, squared_weight)
        return self._select(_Candidates(thresholds, tp, fp, tp_squared, fp_squared))

    @abstractmethod
    def _select(self, candidates: _Candidates) -> float: ...


def _check_fraction(name: str, value: object) -> None:
    check_number(name, value, "above 0 and below 1", lambda fraction: 0 < fraction < 1)


def _compute_p_value(fraction: Floats, n_rows: Floats | float, target: float) -> Floats:
    """Return the binomial probability of at least `fraction` successes, at the rate `target`."""
    from scipy.special import betainc

    tail = betainc(fraction * n_rows, (1 - fraction) * n_rows + 1, target)
    return np.where(fraction > 0, tail, 1.0)


def _compute_min_rows(target: float, significance: float) -> int:
    """Return the sample size at which all successes first reject the rate `target`."""
    return int(np.ceil(np.log(significance) / np.log(target)))


@dataclass(frozen=True)
class MinRecall(Rule):
    """The highest threshold that guarantees a recall on new rows.

    The Clopper-Pearson lower bound on recall must reach `recall`. With too few positive rows for
    that, the rule warns and takes the threshold that recalls all of them.

    Parameters
    ----------
    recall : float
        The minimum recall, above 0 and below 1.
    confidence : float, default=0.9
        The probability, over training sets, that the guarantee holds.

    Examples
    --------
    >>> from lineal.thresholds import MinRecall
    >>> MinRecall(0.5).choose([True] * 4 + [False], [0.9, 0.8, 0.7, 0.6, 0.1])
    0.6
    """

    recall: float
    confidence: float = 0.9

    def __post_init__(self) -> None:
        _check_fraction("recall", self.recall)
        _check_fraction("confidence", self.confidence)

    def _select(self, candidates: _Candidates) -> float:
        steps = np.flatnonzero(np.diff(candidates.tp, prepend=0))
        tp, significance = candidates.tp[steps], 1 - self.confidence
        n_positives = tp[-1] ** 2 / candidates.tp_squared[-1]
        passes = _compute_p_value(tp / tp[-1], n_positives, self.recall) <= significance
        if not passes.any():
            warnings.warn(
                f"Too few positive rows to guarantee a recall of {self.recall:g} with confidence "
                f"{self.confidence:g}: that takes {_compute_min_rows(self.recall, significance)}, "
                f"and there are {n_positives:.0f}. The threshold recalls all of them, which "
                f"guarantees a recall of {significance ** (1 / n_positives):.3f}.",
                ThresholdWarning,
                stacklevel=3,
            )
        return float(candidates.thresholds[steps[passes.argmax() if passes.any() else -1]])


@dataclass(frozen=True)
class MinPrecision(Rule):
    """A low threshold that guarantees a precision on new rows.

    If no threshold does, the rule warns and takes the one with the smallest p-value.

    Parameters
    ----------
    precision : float
        The minimum precision, above 0 and below 1.
    confidence : float, default=0.9
        The probability, over training sets, that the guarantee holds.

    Examples
    --------
    >>> from lineal.thresholds import MinPrecision
    >>> MinPrecision(0.8).choose([True] * 30 + [False] * 30, [0.7] * 30 + [0.2] * 30)
    0.7
    """

    precision: float
    confidence: float = 0.9

    def __post_init__(self) -> None:
        _check_fraction("precision", self.precision)
        _check_fraction("confidence", self.confidence)

    def _select(self, candidates: _Candidates) -> float:
        predicted = candidates.tp + candidates.fp
        n_rows = predicted**2 / (candidates.tp_squared + candidates.fp_squared)
        precision = candidates.tp / predicted
        p_values = _compute_p_value(precision, n_rows, self.precision)
        # Among thousands of thresholds, one would pass by chance. So run a few fixed-sequence
        # tests, each down to its first failure, with a Bonferroni correction between them.
        significance = (1 - self.confidence) / _N_TEST_SEQUENCES
        min_rows = _compute_min_rows(self.precision, significance)
        n_positives = candidates.tp[-1] ** 2 / candidates.tp_squared[-1]
        start_sizes = np.geomspace(min_rows, max(min_rows, n_positives), _N_TEST_SEQUENCES)
        starts = np.maximum.accumulate(n_rows).searchsorted(start_sizes - 1e-6)
        failures = np.flatnonzero(np.append(p_values > significance, True))
        ends = failures[failures.searchsorted(starts)]
        if (ends > starts).any():
            return float(candidates.thresholds[ends[ends > starts].max() - 1])
        best = int(p_values.argmin())
        warnings.warn(
            f"No threshold can guarantee a precision of {self.precision:g} with confidence "
            f"{self.confidence:g}: the model is too weak, or there are too few positive rows "
            f"(it takes at least {min_rows}). The nearest gave {precision[best]:.3f} on "
            f"{n_rows[best]:.0f} rows.",
            ThresholdWarning,
            stacklevel=3,
        )
        return float(candidates.thresholds[best])


@dataclass(frozen=True)
class BestF1(Rule):
    """The threshold with the highest F1 score.

    Examples
    --------
    >>> from lineal.thresholds import BestF1
    >>> BestF1().choose([True, True, False], [0.9, 0.75, 0.25])
    0.5
    """

    def _select(self, candidates: _Candidates) -> float:
        tp = candidates.tp
        return candidates.get_midpoint(int((tp / (tp + candidates.fp + tp[-1])).argmax()))


@dataclass(frozen=True)
class MinCost(Rule):
    """The threshold with the lowest total cost of errors.

    Parameters
    ----------
    fp : float
        The cost of a false positive, above 0.
    fn : float
        The cost of a false negative, above 0.

    Examples
    --------
    >>> from lineal.thresholds import MinCost
    >>> MinCost(fp=1, fn=5).choose([True, False, True, False], [0.9, 0.6, 0.4, 0.1])
    0.25
    """

    fp: float
    fn: float

    def __post_init__(self) -> None:
        for name, cost in ("The cost fp", self.fp), ("The cost fn", self.fn):
            check_number(name, cost, "above 0", lambda value: value > 0)

    def _select(self, candidates: _Candidates) -> float:
        saving = self.fn * candidates.tp - self.fp * candidates.fp
        highest = float(candidates.thresholds[0])
        if saving.max() < 0 and highest < 1:  # it is cheapest to predict no row positive
            return max((highest + 1) / 2, float(np.nextafter(highest, 1)))
        return candidates.get_midpoint(int(saving.argmax()))
