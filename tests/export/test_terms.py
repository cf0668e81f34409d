"""Exports of hand-built term lists, against the features' own definitions and `predict`."""

from datetime import datetime, timedelta
from itertools import combinations, islice

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from lineal import LinearClassifier, LinearRegressor, export
from lineal.model import Model
from lineal.preprocessing.terms import Interaction, Linear, LinearSpline, OneHot
from lineal.preprocessing.variables import (
    CalendarField,
    CategoryVariable,
    DateTrend,
    IsMissing,
    NumberVariable,
)
from lineal.tables import Encoder

rng = np.random.default_rng(0)
ROW_COUNT = 150
TRAINING = pl.DataFrame(
    {
        "a": [None, *rng.normal(size=ROW_COUNT - 1)],
        "b": rng.normal(size=ROW_COUNT).round(1),
        "zone": [None, *rng.choice(list("pqrst"), ROW_COUNT - 1).tolist()],
        "day": [None, *(datetime(2020, 1, 1) + timedelta(d) for d in rng.uniform(0, 900, 149))],
    }
)
FAR_ROWS = {"a": [-1e12, 1e12, -2.0, 2.0], "b": [1e300, -1.0, 0.0, 1.0], "zone": ["unseen"] * 4}
ROWS = pl.concat([TRAINING, TRAINING[:4].with_columns(pl.DataFrame(FAR_ROWS))])
ENCODER = Encoder.learn(TRAINING)
A, B = map(NumberVariable, ENCODER.columns[:2])
ZONE, DAY = CategoryVariable(ENCODER.columns[2]), ENCODER.columns[3]


def make_spline(variable, knot_count):
    return LinearSpline(variable, tuple(np.sinh(np.linspace(-1.5, 1.5, knot_count)).tolist()))


def make_model(terms, output_count=1, encoder=ENCODER, link="identity", **fields):
    encoder = encoder.with_terms(tuple(terms))
    coef = np.random.default_rng(1).normal(size=(output_count, len(encoder.feature_names)))
    return Model(coef, np.ones(output_count), link, encoder, flat=output_count == 1, **fields)


def assert_matches(engine, model, rows, offset=None):
    actual = np.column_stack(list(engine(model, rows).values()))
    scores = model.scores(rows, offset)
    probabilities = [model.probabilities(scores)] if model.has_probabilities else []
    expected = np.column_stack([model.predictions(scores), *probabilities])
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-11)


TERM_LISTS = {
    "clipped lines": [Linear(A, -1.0, 0.5), Linear(B, None, 1.0), Linear(DateTrend(DAY), 0.0)],
    "one-hot subsets": [
        OneHot(ZONE, (5, 0, 3)),
        OneHot(CalendarField(DAY, "month"), (0, 11)),
        OneHot(CalendarField(DAY, "hour"), (23,)),
        OneHot(IsMissing(DAY), (0,)),
    ],
    "splines": [
        *(make_spline(A, knot_count) for knot_count in (2, 3, 4, 150)),
        LinearSpline(B, (-1.0, -0.1, 0.0, 0.1, 1.0)),
        make_spline(DateTrend(DAY), 9),
    ],
    "interactions": [
        Interaction((make_spline(A, 5), make_spline(B, 8))),
        Interaction((OneHot(ZONE, (1, 4)), make_spline(A, 5))),
        Interaction((OneHot(CalendarField(DAY, "weekday"), (0, 5, 6)), OneHot(ZONE, (0, 2)))),
        Interaction((Linear(A, -1.0, 1.0), Linear(B, -2.0, 2.0))),
        Interaction((make_spline(B, 3), OneHot(ZONE, (0, 1)), Linear(A, -1.0, 1.0))),
    ],
}


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("name", TERM_LISTS)
def test_terms_match_predict(engine, name, output_count):
    assert_matches(engine, make_model(TERM_LISTS[name], output_count), ROWS)


def test_a_linear_spline_interpolates_its_coefficients(engine):
    model = make_model([spline := make_spline(B, 12)])
    expected = 1 + np.interp(ROWS["b"], spline.knots, model.coef[0])
    assert_allclose(engine(model, ROWS)["prediction"], expected, atol=1e-12)


def test_the_score_is_capped_before_the_offset(engine):
    model = make_model([make_spline(A, 7)], link="log", max_score=1.2, needs_offset=True)
    rows = ROWS.with_columns(offset=np.linspace(-2, 2, len(ROWS)))
    assert (model.scores(rows, np.zeros(len(rows))) == 1.2).any()
    assert_matches(engine, model, rows, rows["offset"].to_numpy())


@pytest.mark.parametrize(("pair_count", "knot_count"), [(3, 32), (80, 6)])
def test_thousands_of_coefficients_stay_compact(engine, pair_count, knot_count):
    frame = pl.DataFrame(rng.normal(size=(40, 14)))
    encoder = Encoder.learn(frame)
    pairs = islice(combinations(map(NumberVariable, encoder.columns), 2), pair_count)
    terms = [
        Interaction((make_spline(x, knot_count), make_spline(y, knot_count))) for x, y in pairs
    ]
    model = make_model(terms, encoder=encoder)
    assert_matches(engine, model, frame)
    assert len(export.to_sql(model)) < 80 * model.coef.size


@pytest.mark.parametrize("term", [make_spline(A, 80), Linear(A, 0.0, 1.0), make_spline(A, 2)])
def test_an_unparsable_cell_is_null_in_every_term(database, term):
    rows = ROWS[:1].with_columns(a=pl.lit("1,200"))
    model = make_model([Interaction((OneHot(ZONE, (0,)), term))])
    assert list(database(model, rows)["prediction"]) == [None]


@pytest.fixture(scope="module", params=["skewed", "classes"])
def learned_model(request):
    rng = np.random.default_rng(2)
    frame = TRAINING.sample(900, with_replacement=True, seed=0)
    a, b = rng.normal(size=(2, len(frame)))
    score = np.sin(2 * a) + a * b + b * (frame["zone"] == "p").fill_null(False).to_numpy()
    score += rng.normal(size=len(frame)) / 5
    if request.param == "classes":
        estimator, y = LinearClassifier(expand="auto"), np.digitize(score, [-0.5, 0.5])
    else:
        estimator, y = LinearRegressor(expand="auto"), np.exp(score / 2)
    return estimator.fit(frame.with_columns(a=a, b=b), y).model_


def test_a_learned_representation_matches_predict(engine, learned_model):
    assert {LinearSpline, Interaction} <= set(map(type, learned_model.encoder.terms))
    assert_matches(engine, learned_model, ROWS)
