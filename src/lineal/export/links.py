"""The inverse of each link function, in the operations that every export format has."""

from itertools import pairwise
from math import expm1

from lineal.exceptions import InputError
from lineal.export.expression import ExpressionBuilder
from lineal.links import NORMAL_TAIL_CENTER, NORMAL_TAIL_SERIES

# Beyond these scores a probability is below 1e-147. PostgreSQL raises an error on underflow,
# also in a product of two probabilities.
_MAX_ORDINAL_SCORE, _MAX_PROBIT_SCORE, _MAX_LOGIT_SCORE = 340.0, 37.0, 700.0
_SERIES_TERMS_PER_STEP = 8  # SQLite's parser limits the depth of parentheses


def build_inverse_link(builder: ExpressionBuilder, score: str) -> str:
    """Return the mean of a regressor, or the probability of a binary classifier's second class."""
    match builder.model.link:
        case "identity":
            return score
        case "log":
            return builder.call("exp", score)
        case "logit" | "proportion_logit":
            return _build_logistic(builder, score, _MAX_LOGIT_SCORE)
        case "probit":
            return _build_normal_cdf(builder, score)
    raise InputError(f"{builder.format_name} cannot express the {builder.model.link} link.")


def build_probabilities(builder: ExpressionBuilder, score: str) -> list[str]:
    """Return the probability of each class, for a classifier with one score."""
    model, apply = builder.model, builder.apply
    if model.cut_points is None or model.class_ranks is None:
        return [build_inverse_link(builder, z) for z in (apply("-", 0.0, score), score)]
    cut_points = model.cut_points.tolist()
    below = [_build_logistic(builder, apply("-", c, score), _MAX_ORDINAL_SCORE) for c in cut_points]
    above = [_build_logistic(builder, apply("-", score, c), _MAX_ORDINAL_SCORE) for c in cut_points]
    inner = [
        builder.store(apply("*", apply("*", above[k], below[k + 1]), -expm1(lower - upper)))
        for k, (lower, upper) in enumerate(pairwise(cut_points))
    ]
    by_rank = [below[0], *inner, above[-1]]
    return [by_rank[rank] for rank in model.class_ranks]


def _build_logistic(builder: ExpressionBuilder, score: str, limit: float) -> str:
    odds = builder.call("exp", builder.clip(builder.apply("-", 0.0, score), -limit, limit))
    return builder.store(builder.apply("/", 1.0, builder.apply("+", odds, 1.0)))


def _build_normal_cdf(builder: ExpressionBuilder, score: str) -> str:
    """Use a series: SQLite has no error function, and ONNX Runtime none in float64."""
    apply, store, center = builder.apply, builder.store, NORMAL_TAIL_CENTER
    x = store(builder.clip(builder.call("abs", score), None, _MAX_PROBIT_SCORE))
    ratio = store(apply("/", apply("-", x, center), apply("+", x, center)))
    series: str | float = NORMAL_TAIL_SERIES[0]
    for count, term in enumerate(NORMAL_TAIL_SERIES[1:], start=1):
        series = apply("+", apply("*", ratio, series), term)
        series = series if count % _SERIES_TERMS_PER_STEP else store(series)
    density = builder.call("exp", apply("*", apply("*", x, x), -0.5))
    tail = store(apply("*", density, apply("/", series, apply("+", x, 1.0))))
    reflection = apply("*", apply(">", score, 0.0), apply("-", 1.0, apply("*", tail, 2.0)))
    return store(apply("+", tail, reflection))
