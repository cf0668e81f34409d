"""Recognize a model's own training rows among the evaluated rows, by their scores."""

import numpy as np
from scipy.special import bdtrc

from lineal._utils.types import Array, Floats
from lineal.evaluation.intervals import EvaluationSet
from lineal.evaluation.predictions import Predictions
from lineal.model import Model

_SCORE_TOLERANCE = 1e-13  # relative to the terms that a score is the sum of
_MAX_P_VALUE = 1e-5
_MAX_PROBES = 20_000


def detect_training_rows(rows: EvaluationSet, model: Model | None) -> list[str]:
    """Return a warning if `rows` include rows that `model` was fitted on."""
    if model is None or (info := model.training_info) is None or rows.preview.raw_scores is None:
        return []
    coef, intercept = model.coef[0], model.intercept[0]
    scale = abs(intercept) + np.abs(coef) @ (np.abs(info.feature_means) + info.feature_stds)
    if coef.any() and rows.n_rows == info.n_rows:  # this test also works for discrete data
        error = rows.compute_mean(_get_scores) - intercept - coef @ info.feature_means
        is_whole_table = abs(error) <= 1e4 * _SCORE_TOLERANCE * scale
    else:
        is_whole_table = False
    sample = info.score_sample
    if is_whole_table or (sample is not None and _has_excess_matches(rows, sample, scale)):
        return [
            f"{'These' if is_whole_table else 'Some or all of these'} rows match the model's "
            "training rows. On rows that it was fitted on, every metric is optimistic, and even "
            "noise can look like skill. Evaluate on other rows, or cross-validate."
        ]
    return []


def _get_scores(p: Predictions) -> Floats:
    return np.asarray(p.raw_scores)


def _count_matches(sorted_scores: Floats, values: Floats, tolerance: float) -> Array:
    upper = sorted_scores.searchsorted(values + tolerance, "right")
    return np.asarray(upper - sorted_scores.searchsorted(values - tolerance))


def _has_excess_matches(rows: EvaluationSet, sample: Floats, scale: float) -> bool:
    """Test whether more training scores in `sample` recur than discrete data would explain."""
    tolerance = _SCORE_TOLERANCE * scale
    multiplicity = _count_matches(sample, sample, tolerance)
    unique, probes = sample[multiplicity == 1], _get_scores(rows.preview)
    probes = probes[:: len(probes) // _MAX_PROBES + 1]
    probes = probes[_count_matches(sample, probes, tolerance) <= 1]
    if not (len(unique) and len(probes)):
        return False
    values = np.r_[unique, probes]
    counts = rows.partitions.reduce(
        lambda p: _count_matches(np.sort(_get_scores(p)), values, tolerance)
    )
    n_matches = np.count_nonzero(counts[: len(unique)])
    # The probability of a match by coincidence, from the repeats among the evaluated rows and from
    # those in the sample (Good-Turing). Each count is raised by two standard errors.
    repeats = np.array([np.sum(counts[len(unique) :] > 1), np.sum(multiplicity == 2) + 1])
    trials = np.array([len(probes), len(probes) + len(unique) * len(sample) / rows.n_rows])
    probability = min(1.0, ((repeats + 2 * np.sqrt(2 * repeats)) / trials).max())
    return bool(n_matches and bdtrc(n_matches - 1, len(unique), probability) < _MAX_P_VALUE)
