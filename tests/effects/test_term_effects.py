"""Term effects, against the model's own predictions and against statsmodels."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.effects import compute_term_effects
from lineal.model import Model

N = 600
rng = np.random.default_rng(0)
X = pl.DataFrame(
    {
        "age": rng.uniform(20, 80, N),
        "dose": 50 + rng.normal(size=N),
        "smoker": rng.choice(["yes", "no"], N, p=[0.7, 0.3]),
        "zone": rng.choice(["east", "north", "west"], N, p=[0.2, 0.5, 0.3]),
        "flag": rng.integers(2, size=N),
    }
)
AGE, DOSE = X["age"].to_numpy(), X["dose"].to_numpy()
Y = 3 * np.sin(AGE / 10) + (DOSE - 50) * AGE / 40 + 2 * (X["smoker"] == "yes").to_numpy()
Y += (X["zone"] == "east").to_numpy() + rng.normal(size=N)


def repeat_first_row(frame, **columns):
    size = len(next(iter(columns.values())))
    return frame[[0] * size].with_columns(**columns)


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("expand", [None, "splines"])
def test_a_column_is_one_curve_that_follows_the_predictions(expand, alpha):
    data = X.with_columns(X["age"].scatter(range(0, N, 10), None))
    model = LinearRegressor(alpha=alpha, expand=expand).fit(data, Y)
    effects = model.compute_term_effects()
    assert set(effects["term"]) == set(X.columns) and "ratio" not in effects.columns
    curve = effects.filter(term="age")
    predictions = model.predict(repeat_first_row(data, age=curve["value"]))
    mean = model.predict(repeat_first_row(data, age=data["age"])).mean()
    assert_allclose(curve["effect"], predictions - mean, atol=1e-8)
    assert (curve["level"][-1], curve["share"][-1]) == ("(missing)", pytest.approx(0.1))
    assert_allclose(effects.group_by("term").agg(pl.sum("share"))["share"], 1)
    assert effects["importance"].is_sorted(descending=True)
    assert effects["lower"].null_count() == (len(effects) if alpha else 0)


@pytest.mark.parametrize("alpha", [0, 0.01])
def test_a_yes_or_no_column_has_its_whole_contrast(alpha):
    model = LinearRegressor(alpha=alpha).fit(X, Y)
    no, yes = model.predict(repeat_first_row(X, smoker=pl.Series(["no", "yes"])))
    effects = model.compute_term_effects()
    rows = effects.filter(term="smoker").select("level", "effect").rows()
    assert dict(rows) == {"no": 0, "yes": pytest.approx(yes - no)}
    assert effects.filter(term="flag")["value"].to_list() == [0, 1]


def test_a_pair_and_its_columns_add_up_to_the_prediction():
    data = X[["age", "dose"]]
    model = LinearRegressor(alpha=0, expand="polynomial").fit(data, Y)
    effects = model.compute_term_effects()
    pair = effects.filter(term="age × dose")
    total = pair["effect"].to_numpy() + Y.mean()
    for name, values in [("age", pair["value"]), ("dose", pair["value_2"])]:
        curve = effects.filter(term=name)
        total += np.polynomial.Polynomial.fit(curve["value"], curve["effect"], 2)(values.to_numpy())
    grid = pl.DataFrame({"age": pair["value"], "dose": pair["value_2"]})
    assert_allclose(total, model.predict(grid), atol=1e-7)
    curve = effects.filter(term="age")  # it holds dose at its mean, not at 0
    along_age = model.predict(pl.DataFrame({"age": curve["value"], "dose": DOSE.mean()}))
    assert_allclose(np.diff(curve["effect"]), np.diff(along_age), atol=1e-7)


def test_fourier_features_are_part_of_each_curve():
    model = LinearRegressor(alpha=0.01, expand=lineal.tables.RBF(30)).fit(X[["age", "dose"]], Y)
    curve = model.compute_term_effects().filter(term="age")
    along_age = model.predict(pl.DataFrame({"age": curve["value"], "dose": DOSE.mean()}))
    assert_allclose(np.diff(curve["effect"]), np.diff(along_age), atol=1e-8)


def test_a_learned_model_has_curves_and_pairs_with_bands():
    data = X.with_columns(X["dose"].scatter(range(0, N, 10), None))
    model = LinearRegressor(expand="auto").fit(data, Y + (X["zone"] == "east").to_numpy() * AGE / 5)
    effects = model.compute_term_effects()
    assert effects["lower"].null_count() == 0
    mains = effects.filter(~pl.col("term").str.contains("×"))
    assert_allclose(mains.group_by("term").agg(pl.sum("share"))["share"], 1)
    curve, pair = effects.filter(term="age"), effects.filter(term="age × zone")
    assert (curve["value"].min(), curve["value"].max()) == (AGE.min(), AGE.max())
    assert pair.filter(level_2="east")["share"].sum() == pytest.approx((X["zone"] == "east").mean())
    assert np.corrcoef(pair.filter(level_2="east")["value", "effect"].to_numpy().T)[0, 1] > 0.9
    # The contrast of a column that is in no pair is about as certain as without a penalty.
    contrast = effects.filter(term="smoker", level="yes").row(0, named=True)
    expected = 1.96 * np.sqrt((1 / X["smoker"].unique_counts().to_numpy()).sum())
    assert contrast["upper"] - contrast["effect"] == pytest.approx(expected, rel=0.25)


def test_bands_and_ratios_agree_with_statsmodels():
    smf = pytest.importorskip("statsmodels.formula.api")
    counts = np.random.default_rng(1).poisson(np.exp(Y / 5))
    table = X.with_columns(y=counts).to_pandas()
    expected = smf.poisson("y ~ age + C(zone, Treatment('north'))", table).fit(disp=0)
    model = LinearRegressor("poisson", alpha=0).fit(X[["age", "zone"]], counts)
    effects = model.compute_term_effects(level=0.9)
    east, oldest = effects.filter(level="east"), effects.filter(term="age")[-1]
    assert_allclose(east["lower", "upper"].row(0), expected.conf_int(0.1).iloc[1], rtol=1e-5)
    assert east["ratio"][0] == pytest.approx(np.exp(expected.params.iloc[1]), rel=1e-5)
    bounds = expected.conf_int(0.1).loc["age"] * (AGE.max() - AGE.mean())
    assert_allclose(oldest["lower", "upper"].row(0), bounds, rtol=1e-5)


def test_each_class_has_effects_with_bands():
    sm = pytest.importorskip("statsmodels.api")
    y, flag = np.digitize(Y, [0, 3]), X[["flag"]].to_numpy()
    expected = sm.MNLogit(y, sm.add_constant(flag)).fit(disp=0)
    contrasts = np.eye(3)[:, 1:] - 1 / 3
    variances = np.diag(contrasts @ expected.cov_params()[1::2, 1::2] @ contrasts.T)
    effects = LinearClassifier(alpha=0).fit(flag, y).compute_term_effects().filter(value=1)
    assert effects["class"].to_list() == ["0", "1", "2"]
    assert_allclose(effects["effect"], contrasts @ expected.params[1], atol=1e-5)
    assert_allclose(effects["upper"] - effects["effect"], 1.959964 * variances**0.5, rtol=1e-4)


def test_dates_and_text():
    days = [date(2020, 1, 1) + timedelta(i) for i in range(N)]
    words = np.random.default_rng(2).choice([f"word{c}" for c in "abcdefghijklmnopqrst"], (N, 8))
    data = pl.DataFrame({"day": days, "note": [" ".join(row) for row in words]})
    y = np.arange(N) / 100 + 3 * (words == "wordk").any(axis=1)
    model = LinearRegressor(alpha=1e-4).fit(data, y)
    effects, j = model.compute_term_effects(), model.feature_names_.index('note has "wordk"')
    tfidf = model.model_.features(data).toarray()[:, j]
    trend, top_word = effects.filter(term="day"), effects.filter(term="note").row(0, named=True)
    assert (trend["level"][0], trend["level"][-1]) == (str(days[0]), str(days[-1]))
    assert trend["effect"][-1] - trend["effect"][0] == pytest.approx(6, abs=0.3)
    assert top_word["level"] == "wordk"
    assert top_word["effect"] == pytest.approx(model.coef_[j] * tfidf[tfidf > 0].mean())
    assert top_word["share"] == pytest.approx((words == "wordk").any(axis=1).mean())


@pytest.mark.parametrize(
    "path",
    sorted((Path(__file__).parents[1] / "model/saved").rglob("*.json")),
    ids=lambda p: p.stem,
)
def test_saved_models_have_effects(path):
    effects = compute_term_effects(Model.load(path))
    assert effects["effect"].is_finite().all() and not effects["term"].str.contains("spline").any()


def test_plots_draw_the_effects_in_order():
    model = LinearRegressor(alpha=0, expand="polynomial").fit(X, Y)
    effects, panels = model.compute_term_effects(), Figure().subplots(2, 3)
    titles = [ax.get_title("left") for ax in lineal.plots.effects(model, ax=panels)]
    assert titles == effects["term"].unique(maintain_order=True)[:6].to_list()
    age, pair = lineal.plots.effects(model, ["age", "age × zone"], ax=Figure().subplots(2))
    assert_allclose(age.lines[0].get_xydata(), effects.filter(term="age")["value", "effect"])
    assert len(pair.images) == 1
    with pytest.raises(ValueError, match="'agee'"):
        lineal.plots.effects(model, "agee")
