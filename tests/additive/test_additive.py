"""`expand="auto"` on simulated data, where the true curves and pairs are known."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.estimators import additive
from lineal.partitions import Dataset, LocalPartitions
from lineal.preprocessing.terms import Interaction, Linear, LinearSpline
from lineal.tables import Additive
from lineal.thresholds import MinRecall


def make_table(rng, n_rows):
    """Return a frame, and a score with a curve in `a`, a line in `b` and a pair of `c` and `d`."""
    X = pl.DataFrame(rng.uniform(-2, 2, (n_rows, 5)), schema=list("abcde"))
    X = X.with_columns(zone=pl.Series(rng.choice(["east", "north", "west"], n_rows)))
    score = np.sin(2 * X["a"]) + X["b"] / 2 + X["c"] * X["d"] / 2 + (X["zone"] == "west")
    return X, score.to_numpy()


def list_terms(model, term_class):
    return [term.columns for term in model.model_.encoder.terms if isinstance(term, term_class)]


def compute_rmse(actual, expected):
    return np.sqrt(np.mean(np.square(actual - expected)))


@pytest.mark.parametrize("seed", range(3))
def test_regression_recovers_a_planted_curve_and_pair(seed):
    rng = np.random.default_rng(seed)
    X, score = make_table(rng, 4000)
    y = score + 0.5 * rng.normal(size=4000)
    model = LinearRegressor(expand="auto").fit(X[:2000], y[:2000])
    assert ("a",) in list_terms(model, LinearSpline)
    assert list_terms(model, Interaction) == [("c", "d")]
    assert compute_rmse(model.predict(X[2000:]), score[2000:]) < 0.13
    assert model.convergence_.gap <= 1e-6


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_link_losses_recover_the_rate_beside_an_offset(loss):
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 4000)
    offset = rng.uniform(0, 2, 4000)
    mean = np.exp(score / 2 + offset)
    y = rng.gamma(5, mean / 5) if loss == "gamma" else rng.poisson(mean)
    model = LinearRegressor(loss, expand="auto").fit(X, y, offset=offset)
    assert compute_rmse(np.log(model.predict(X, offset=0 * offset)), score / 2) < 0.1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_recovers_the_probabilities(n_classes):
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 5000)
    scores = np.outer(score, [0, 1.5, -1][:n_classes])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    model = LinearClassifier(expand="auto").fit(X, y)
    assert compute_rmse(model.predict_proba(X), softmax(scores, axis=1)) < 0.05


def test_log_link_is_chosen_only_for_a_multiplicative_target():
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 2000)
    noise = rng.normal(size=2000)
    assert LinearRegressor(expand="auto").fit(X, 10 + score + noise / 3).loss_.name == "squared"
    y = np.exp(score + noise / 10)
    assert LinearRegressor(expand="auto").fit(X, y).loss_.name == "poisson"
    assert LinearRegressor(expand=Additive(log_link=False)).fit(X, y).loss_.name == "squared"


@pytest.mark.parametrize("slope", [0, 1])
def test_noise_and_straight_lines_give_the_plain_fit(slope):
    n_plain = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 6))
        y = slope * X[:, 0] + rng.normal(size=100)
        model = LinearRegressor(expand="auto").fit(X, y)
        n_plain += np.allclose(model.predict(X), LinearRegressor().fit(X, y).predict(X))
    assert n_plain >= 9


def test_additive_truth_rarely_gets_a_pair():
    n_with_pairs = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 5)) + rng.normal(size=(1000, 1)) / 2
        y = np.sin(2 * X[:, 0]) + np.abs(X[:, 1]) + rng.normal(size=1000) / 2
        n_with_pairs += bool(list_terms(LinearRegressor(expand="auto").fit(X, y), Interaction))
    assert n_with_pairs <= 1


def test_pair_without_main_effects_is_found_among_many_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 60))
    y = X[:, 41] * X[:, 57] + rng.normal(size=1500)
    assert list_terms(LinearRegressor(expand="auto").fit(X, y), Interaction) == [("x41", "x57")]


@pytest.mark.parametrize("limit", [0, 1])
def test_interactions_limits_the_number_of_pairs(limit):
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3]
    model = LinearRegressor(expand=Additive(interactions=limit)).fit(X, y)
    assert len(list_terms(model, Interaction)) == limit


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
@pytest.mark.parametrize("is_classifier", [False, True])
def test_monotone_holds_everywhere_against_the_data(direction, sign, is_classifier):
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 2000)
    y = score + rng.logistic(size=2000) / 2
    expand = Additive(monotone={"a": direction, "c": direction})
    estimator = (LinearClassifier if is_classifier else LinearRegressor)(expand=expand)
    model = estimator.fit(X, y > 0 if is_classifier else y).model_
    grid = np.r_[-1e9, np.linspace(-10, 10, 500), 1e9]
    for name in ("a", "c"):
        for row in range(3):
            rows = X[[row] * len(grid)].with_columns(pl.Series(name, grid))
            assert (sign * np.diff(model.scores(rows)[:, 0])).min() >= -1e-12


def test_monotone_curve_approaches_isotonic_regression():
    from sklearn.isotonic import IsotonicRegression

    x = np.repeat(np.arange(8.0), 500)
    y = np.array([0, 2, 1, 3, 3, 6, 4, 7])[x.astype(int)] + np.resize([-0.1, 0.1], len(x))
    model = LinearRegressor(expand=Additive(monotone={0: "increasing"}, log_link=False))
    expected = IsotonicRegression().fit_transform(x, y)
    assert_allclose(model.fit(x[:, None], y).predict(x[:, None]), expected, atol=0.01)


@pytest.mark.parametrize("transform", [np.asarray, np.exp])
@pytest.mark.parametrize("column", ["a", "b", "c"])
def test_one_far_value_gives_a_bounded_prediction(transform, column):
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 1000)
    y = transform(score + rng.normal(size=1000) / 5)
    model = LinearRegressor(expand="auto").fit(X, y)
    for value in (-1e12, 1e12):
        with lineal.any_scale():
            predictions = model.predict(X.with_columns(pl.lit(value).alias(column)))
        assert y.min() - np.ptp(y) < predictions.min() <= predictions.max() < 3 * y.max()


def test_fit_does_not_depend_on_units():
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 1000)
    y = score + rng.normal(size=1000)
    rescaled = X.with_columns(a=X["a"] * 1e-9, b=X["b"] * 1e6 + 1e9, c=X["c"] + 1e4)
    expected = LinearRegressor(expand="auto").fit(X, y).predict(X)
    actual = LinearRegressor(expand="auto").fit(rescaled, y * 1e7).predict(rescaled)
    assert_allclose(actual / 1e7, expected, atol=1e-3)


def test_weights_decide_which_rows_a_curve_follows():
    rng = np.random.default_rng(0)
    x, is_heavy = rng.uniform(-2, 2, 2000), np.arange(2000) % 2 == 0
    y = np.where(is_heavy, np.cos(2 * x), -5) + rng.normal(size=2000) / 10
    model = LinearRegressor(expand="auto").fit(x[:, None], y, np.where(is_heavy, 1, 1e-4))
    assert compute_rmse(model.predict(x[:, None]), np.cos(2 * x)) < 0.03


def test_curves_do_not_memorize_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 40)
    X = np.column_stack([rng.normal(size=(60, 3))[groups], rng.uniform(-2, 2, 2400)])
    y = np.sin(2 * X[:, 3]) + rng.normal(size=60)[groups] + rng.normal(size=2400) / 3
    model = LinearRegressor(expand="auto").fit(X, y, groups=groups)
    new = np.column_stack([rng.normal(size=(2000, 3)), rng.uniform(-2, 2, 2000)])
    assert compute_rmse(model.predict(new), np.sin(2 * new[:, 3])) < 0.35


def test_repeated_rows_do_not_add_terms():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 6)), rng.normal(size=300)
    model = LinearRegressor(expand="auto").fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert len(list_terms(model, Linear)) == 6 and not list_terms(model, Interaction)


def test_missing_values_dates_text_and_a_large_category_are_fitted_together():
    rng = np.random.default_rng(0)
    n, shop_effects = 8000, rng.normal(size=400)
    x, shop, hours = rng.uniform(-2, 2, n), rng.integers(400, size=n), rng.integers(24 * 90, size=n)
    is_missing, word = rng.random(n) < 0.1, rng.choice(["good", "poor"], n)
    time = (pl.Series(hours * 3_600_000_000)).cast(pl.Datetime("us"))
    filler = [" ".join(row) for row in rng.choice([f"word{j}" for j in range(50)], (n, 7))]
    X = pl.DataFrame({"x": np.where(is_missing, np.nan, x), "time": time}).with_columns(
        shop="shop " + pl.Series(shop).cast(pl.String),
        note=pl.Series(filler) + " " + pl.Series(word),
    )
    rush_hour = ((time.dt.weekday() < 6) & time.dt.hour().is_between(7, 10)).to_numpy()
    score = np.where(is_missing, 3, np.sin(2 * x)) + shop_effects[shop] + 2 * rush_hour
    score = score + (word == "good")
    model = LinearRegressor(expand="auto").fit(X[:6000], (score + rng.normal(size=n) / 2)[:6000])
    assert compute_rmse(model.predict(X[6000:]), score[6000:]) < 0.33


@pytest.mark.parametrize("is_classifier", [False, True])
def test_partitions_give_the_in_memory_model_from_a_sample(is_classifier, monkeypatch):
    monkeypatch.setattr(additive, "MAX_SELECTION_ROWS", 1500)
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 4000)
    y = score + rng.logistic(size=4000) / 2
    y = y > 0 if is_classifier else y
    estimator_class = LinearClassifier if is_classifier else LinearRegressor
    expected = estimator_class(expand="auto").fit(X, y).model_
    datasets = [Dataset(X[i : i + 1000], y[i : i + 1000]) for i in range(0, 4000, 1000)]
    actual = estimator_class(expand="auto").fit(LocalPartitions(lambda: datasets), None).model_
    assert actual.training_info.n_rows == 4000
    assert_allclose(actual.scores(X), expected.scores(X), atol=1e-3)


def test_threshold_meets_its_recall_on_new_rows():
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 23_000)
    y = (rng.random(23_000) < expit(2 * score - 2)).astype(int)
    model = LinearClassifier(expand="auto", threshold=MinRecall(0.9)).fit(X[:3000], y[:3000])
    assert 0.9 <= model.predict(X[3000:])[y[3000:] == 1].mean() < 0.94


def test_saved_model_scores_identically(tmp_path):
    rng = np.random.default_rng(0)
    X, score = make_table(rng, 1000)
    model = LinearRegressor(expand="auto").fit(X, np.exp(score + rng.normal(size=1000) / 5))
    model.save(tmp_path / "model.json")
    loaded = lineal.load(tmp_path / "model.json")
    assert (loaded.predict(X) == model.predict(X)).all()
    assert loaded.loss_ == model.loss_


@pytest.mark.parametrize(
    ("params", "alternative"),
    [
        ({"loss": "quantile"}, "loss='squared'"),
        ({"penalty": "l1"}, "penalty='l2'"),
        ({"solver": "sgd"}, "solver='auto'"),
        ({"fit_intercept": False}, "an intercept"),
    ],
)
def test_unsupported_pairing_names_one_that_works(params, alternative):
    with pytest.raises(ValueError, match=alternative):
        LinearRegressor(expand="auto", **params).fit([[0], [1], [2]], [0, 1, 2])


@pytest.mark.parametrize(("column", "message"), [("zone", "numeric"), ("aa", "Did you mean 'a'")])
def test_monotone_column_must_be_numeric(column, message):
    X, score = make_table(np.random.default_rng(0), 100)
    with pytest.raises(ValueError, match=message):
        LinearRegressor(expand=Additive(monotone={column: "increasing"})).fit(X, score)


@pytest.mark.parametrize("seed", range(4))
def test_a_count_that_is_linear_in_a_skewed_column_keeps_the_identity_link(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(1.2 * rng.normal(size=(80, 2)))
    model = LinearRegressor(expand="auto").fit(X, rng.poisson(30 * X[:, 0]))
    assert model.loss_.name == "squared"


def test_a_log_link_is_judged_by_the_requested_loss():
    X = np.random.default_rng(0).uniform(size=(300, 2))
    y = np.exp(2 * X.sum(axis=1))
    model = LinearRegressor(expand=Additive(log_link=True)).fit(X[:200], y[:200])
    assert "RMSE" in lineal.evaluate(model, X[200:], y[200:]).verdict
