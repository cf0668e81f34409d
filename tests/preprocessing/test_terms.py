from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal.model import Model
from lineal.preprocessing.blocks import BlockMatrix
from lineal.preprocessing.terms import Interaction, Linear, LinearSpline, OneHot
from lineal.preprocessing.variables import ParsedRows
from lineal.tables import Additive, Encoder

RNG = np.random.default_rng(0)
DAYS = [date(2020, 1, 1) + timedelta(int(day)) for day in RNG.integers(700, size=99)]
FRAME = pl.DataFrame(
    {
        "x": [None, *RNG.normal(size=99).tolist()],
        "zone": [*RNG.choice(["a", "b", "b", "c"], 99).tolist(), None],
        "day": [*DAYS, None],
    }
)
ENCODER = Encoder.learn(FRAME, reference=True)
VARIABLES = {term.name: term.variable for term in ENCODER.terms}
X = FRAME["x"].fill_null(FRAME["x"].mean()).to_numpy()
KNOTS = (-1.0, 0.25, 1.5)
HATS = np.transpose([np.interp(X, KNOTS, row) for row in np.eye(3)])
SPLINE, LEVELS = LinearSpline(VARIABLES["x"], KNOTS), OneHot(VARIABLES["zone"], (2, 0))
INDICATORS = np.transpose([(FRAME["zone"] == level).fill_null(False) for level in "cb"])


def test_codes_index_the_labels():
    rows, zone, month = ENCODER.parse(FRAME), VARIABLES["zone"], VARIABLES["day month"]
    assert zone.labels == ("b", "a", "c", "(missing)")
    expected = FRAME["zone"].fill_null("(missing)").to_list()
    assert [zone.labels[code] for code in zone.evaluate(rows)] == expected
    assert zone.encode_cells(pl.Series("zone", ["new"])).tolist() == [-1]
    assert month.evaluate(rows).tolist() == [*(day.month - 1 for day in DAYS), -1]
    assert VARIABLES["day is missing"].evaluate(rows).tolist() == [0] * 99 + [1]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (Linear(VARIABLES["x"], -0.5, None), np.maximum(X, -0.5)[:, None]),
        (SPLINE, HATS),
        (LEVELS, INDICATORS),
        (Interaction((SPLINE, LEVELS)), np.einsum("ni,nj->nij", HATS, INDICATORS).reshape(100, 6)),
    ],
    ids=["linear", "linear_spline", "one_hot", "interaction"],
)
def test_term_is_encoded_scored_and_saved(term, expected, tmp_path):
    encoder, coef = ENCODER.with_terms([term]), np.arange(1.0, term.width + 1)
    assert_allclose(encoder.transform(FRAME), expected, atol=1e-15)
    assert len(set(encoder.feature_names)) == term.width
    Model(coef[None], np.ones(1), "log", encoder, max_score=2.5).save(tmp_path / "model.json")
    model = Model.load(tmp_path / "model.json")
    assert model.encoder == encoder
    assert_allclose(model.scores(FRAME, offset=2)[:, 0], np.minimum(expected @ coef + 1, 2.5) + 2)
    assert model.scores(FRAME[:0]).shape == (0, 1)


def test_pair_is_named_by_its_columns():
    encoder = ENCODER.with_terms([Interaction((LEVELS, SPLINE))])
    assert encoder.feature_names[1] == "zone = c × x at 0.25"
    assert encoder.source_names[encoder.source_indices[0]] == "x × zone"


def test_term_is_evaluated_at_given_values():
    rows = ParsedRows.from_values({VARIABLES["x"]: np.array(KNOTS)})
    assert_array_equal(BlockMatrix([SPLINE.encode(rows)]).toarray(), np.eye(3))


def test_lazy_frame_scores_as_its_rows():
    model = lineal.LinearRegressor(alpha=1).fit(FRAME, X)
    assert_array_equal(model.predict(FRAME.lazy()), model.predict(FRAME))
    assert_array_equal(model.model_.scores(FRAME.lazy()), model.model_.scores(FRAME))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("expand", [None, "splines"])
def test_model_fitted_on_an_array_warns_of_named_columns(expand):
    array = np.c_[X, X**2]
    model = lineal.LinearRegressor(alpha=1, expand=expand).fit(array, X)
    for frame in (pd.DataFrame(array), pl.DataFrame(array)):
        assert_allclose(model.predict(frame), model.predict(array))
    named = pl.DataFrame(array, ["a", "b"])
    for frame in (named, named.lazy(), named.to_pandas(), named.to_arrow()):
        with pytest.warns(lineal.DataWarning, match="matched by position") as caught:
            model.predict(frame)
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"interactions": -1}, "interactions must be"),
        ({"interactions": True}, "interactions must be"),
        ({"log_link": 1}, "log_link must be"),
        ({"monotone": ["age"]}, "must map columns"),
        ({"monotone": {1.5: "increasing"}}, "name or index"),
        ({"monotone": {"age": "up"}}, "direction of 'age'"),
    ],
)
def test_additive_rejects_invalid_parameters(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Additive(**params)


def test_additive_starts_from_the_default_terms():
    assert Encoder.learn(FRAME, reference=True, expand="auto") == ENCODER
