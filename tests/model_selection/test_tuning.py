"""Tuning of alpha, compared with explicit refitting."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from helpers.reference import (
    LOSSES,
    MATRIX_CONVERTERS,
    compute_gradient,
    compute_mean_loss,
    encode_target,
    make_estimator,
    make_features,
    make_target,
)
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, train_test_split

import lineal
from lineal import Auto, penalties

ALPHAS = [3.0, 0.3, 0.03, 0.003]
SHUTTLE = Path(__file__).parents[3] / "shared/data/real/shuttle.parquet"


def cross_validate_by_refitting(loss, X, y, weight, splits, alpha, **options):
    loss_sum = weight_sum = 0.0
    for train, test in splits:
        model = make_estimator(loss, alpha=alpha, **options).fit(X[train], y[train], weight[train])
        z = X[test] @ np.atleast_2d(model.coef_).T + model.intercept_
        loss_sum += weight[test] @ LOSSES[loss][0](encode_target(y, loss)[test], z).sum(axis=1)
        weight_sum += weight[test].sum()
    return loss_sum / weight_sum


@pytest.mark.parametrize("n_features", [5, 80])
@pytest.mark.parametrize(
    ("loss", "rtol"), [("squared", 1e-7), ("logistic", 0.05), ("softmax", 0.1)]
)
def test_leave_one_out_matches_refitting(loss, rtol, n_features):
    rng = np.random.default_rng(0)
    X, weight = make_features(rng, 50, n_features), rng.uniform(0.5, 2, 50)
    y, splits = make_target(rng, X, loss), list(KFold(50).split(X))
    path = lineal.path(make_estimator(loss, standardize=False), X, y, weight, alphas=ALPHAS[:3])
    for alpha, estimate in zip(path.alphas, path.held_out, strict=True):
        # Rescale alpha, so that the penalty keeps its ratio to the sum of the other rows' losses.
        expected = [
            cross_validate_by_refitting(
                loss,
                X,
                y,
                weight,
                [split],
                alpha * weight.sum() / weight[split[0]].sum(),
                standardize=False,
            )
            for split in splits
        ]
        assert_allclose(estimate, np.average(expected, weights=weight), rtol=rtol)


@pytest.mark.parametrize("cv", [3, KFold(4), TimeSeriesSplit(3), GroupKFold(3), "list"])
@pytest.mark.parametrize(
    ("loss", "penalty"), [("squared", "l1"), ("poisson", "l2"), ("absolute", "l2")]
)
def test_explicit_cv_matches_refitting(loss, penalty, cv):
    rng = np.random.default_rng(1)
    X, weight, groups = make_features(rng, 90, 6), rng.integers(0, 3, 90), rng.integers(0, 9, 90)
    y, groups = make_target(rng, X, loss), groups if isinstance(cv, GroupKFold) else None
    splits = list((KFold(3) if isinstance(cv, int | str) else cv).split(X, y, groups))
    model = make_estimator(
        loss, penalty=penalty, alpha=Auto(values=ALPHAS), cv=splits if cv == "list" else cv
    )
    expected = [
        cross_validate_by_refitting(loss, X, y, weight, splits, alpha, penalty=penalty)
        for alpha in ALPHAS
    ]
    path = lineal.path(model, X, y, weight, groups=groups)
    assert_allclose(path.held_out[2:], expected[2:], rtol=1e-3 if loss == "absolute" else 1e-6)
    assert (
        model.fit(X, y, weight, groups=groups).alpha_ == ALPHAS[np.argmin(expected)] == path.alpha
    )


@pytest.mark.parametrize("penalty", ["l2", "l1", "elastic_net", "group_lasso", "mcp", "l0"])
@pytest.mark.parametrize("loss", [*LOSSES, "huber"])
def test_every_loss_and_penalty_tunes_beats_the_baseline_and_is_saved(loss, penalty, tmp_path):
    rng = np.random.default_rng(2)
    X = make_features(rng, 2120, 5, 0.7)
    y, convert_matrix = make_target(rng, X, loss), MATRIX_CONVERTERS[2 * (len(loss) % 2)]
    model = make_estimator(loss, penalty=penalty).fit(
        convert_matrix(X[:120]), y[:120], rng.uniform(1, 2, 120)
    )
    baseline = make_estimator(loss, alpha=1e9).fit(X[:120], y[:120])
    test_loss = "squared" if loss == "huber" else loss
    assert compute_mean_loss(model, X[120:], y[120:], test_loss) < 0.97 * compute_mean_loss(
        baseline, X[120:], y[120:], test_loss
    )
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert (loaded.alpha_, loaded.loss_, loaded.get_params()) == (
        model.alpha_,
        model.loss_,
        model.get_params(),
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("loss", "penalty"), [("squared", "l2"), ("logistic", "l2"), ("squared", "l1")]
)
def test_search_finds_the_minimum_of_the_validation_curve(loss, penalty, seed):
    rng = np.random.default_rng(seed)
    X = make_features(rng, 150, 30) * np.geomspace(1, 10 ** (2 * seed), 30)
    y, model = make_target(rng, X, loss), make_estimator(loss, penalty=penalty, standardize=False)
    alphas = np.append(np.geomspace(1e-5, 1e13, 150), model.fit(X, y).alpha_)
    path = lineal.path(model, X, y, alphas=alphas)
    assert path.held_out[path.alphas == model.alpha_][0] <= 1.004 * path.held_out.min()


def test_each_target_gets_its_own_alpha():
    rng = np.random.default_rng(3)
    X = make_features(rng, 80, 20)
    Y = np.c_[X @ rng.normal(size=20), rng.normal(size=80), 1e6 * make_target(rng, X, "squared")]
    for penalty in ("l2", "l1"):
        model = lineal.LinearRegressor(penalty=penalty, cv=None if penalty == "l2" else 4)
        expected = [model.fit(X, y).coef_ for y in Y.T]
        assert_allclose(model.fit(X, Y).coef_, expected, rtol=1e-6, atol=1e-9)
        assert model.alpha_[0] < 1e-3 * model.alpha_[1]


def test_the_one_standard_error_rule_takes_the_largest_alpha_within_it():
    rng = np.random.default_rng(4)
    X = make_features(rng, 150, 20)
    y, model = (
        make_target(rng, X, "squared"),
        lineal.LinearRegressor(penalty="l1", alpha=Auto("1se")),
    )
    path = lineal.path(model, X, y)
    best = path.held_out.argmin()
    candidates = path.alphas[path.held_out <= path.held_out[best] + path.std_err[best]]
    assert path.alpha == candidates.max() > path.alphas[best]
    assert_allclose(model.fit(X, y).alpha_, path.alpha, rtol=0.15)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize(
    ("metric", "scorer"),
    [("accuracy", "accuracy"), ("roc_auc", "roc_auc_ovr"), ("log_loss", "neg_log_loss")],
)
def test_a_tuning_metric_matches_scikit_learns_cross_validation(metric, scorer, loss):
    from sklearn.model_selection import cross_val_score

    rng = np.random.default_rng(5)
    X = make_features(rng, 120, 8)
    y = make_target(rng, X, loss)
    path = lineal.path(
        make_estimator(loss, alpha=Auto(metric=metric), cv=KFold(3)), X, y, alphas=ALPHAS
    )
    expected = [
        cross_val_score(make_estimator(loss, alpha=a), X, y, cv=KFold(3), scoring=scorer)
        for a in ALPHAS
    ]
    assert_allclose(path.held_out, -np.mean(expected, axis=1), rtol=1e-6)


def test_groups_stop_repeated_rows_from_rewarding_overfit():
    rng = np.random.default_rng(6)
    X, y = make_features(rng, 30, 60).repeat(4, axis=0), rng.normal(size=30).repeat(4)
    X = X + 1e-3 * rng.normal(size=X.shape)  # exact copies need no groups
    grouped = lineal.LinearRegressor().fit(X, y, groups=np.arange(120) // 4)
    assert grouped.alpha_ > 1e4 * lineal.LinearRegressor().fit(X, y).alpha_


def test_rare_features_are_not_standardized_when_that_overfits():
    rng = np.random.default_rng(7)
    X = 1.0 * (rng.random((300, 400)) < 0.5 / np.arange(1, 401) ** 0.8)
    y = X[:, :10] @ rng.normal(size=10) + 0.5 * rng.normal(size=300)
    assert [
        lineal.LinearRegressor().fit(convert_matrix(X), y).standardize_
        for convert_matrix in MATRIX_CONVERTERS
    ] == [False] * 4


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS[::3])
def test_lasso_path_starts_at_zero_and_satisfies_kkt_conditions(loss, convert_matrix):
    rng = np.random.default_rng(8)
    X = make_features(rng, 80, 300, 0.5)
    y = make_target(rng, X, loss)
    path = lineal.path(
        make_estimator(loss, penalty="l1"), convert_matrix(X), y, alphas=20, held_out=False
    )
    assert not path.coef[0].any() and path.coef[1].any()
    for alpha, coef, intercept in zip(path.alphas, path.coef, path.intercept, strict=True):
        fit = type("Fit", (), {"coef_": coef, "intercept_": intercept})
        g, w = compute_gradient(fit, X, y, loss)[1] / X.std(axis=0) / alpha, np.atleast_2d(coef)
        assert abs(g).max() <= 1 + 1e-5
        assert_allclose(g[w != 0], -np.sign(w[w != 0]), atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_l0_nearly_always_finds_what_exhaustive_search_does(loss):
    n_suboptimal = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = make_features(rng, 60, 8)
        y = make_target(rng, X, loss)

        def compute_objective(X, y=y, **options):
            model = make_estimator(loss, alpha=1e-3, **options).fit(X, y)
            assert np.count_nonzero(model.coef_) == 3
            return compute_mean_loss(model, X, y, loss) + 5e-4 * np.sum(
                (model.coef_ * X.std(axis=0)) ** 2
            )

        min_objective = min(compute_objective(X[:, subset]) for subset in combinations(range(8), 3))
        n_suboptimal += compute_objective(X, penalty=penalties.L0(3)) > min_objective * (1 + 1e-7)
    assert n_suboptimal <= 1


def test_l0_tunes_k_to_the_true_support():
    rng = np.random.default_rng(9)
    X = make_features(rng, 200, 50)
    y = X[:, [3, 17, 40]] @ [2.0, -2, 1] + rng.normal(size=200)
    model = lineal.LinearRegressor(penalty="l0", alpha=Auto("1se")).fit(X, y)
    assert list(np.flatnonzero(model.coef_)) == [3, 17, 40]


@pytest.mark.parametrize("penalty", ["l2", "l1", "l0"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("seed", range(2))
def test_tuning_finds_signal_in_nearly_collinear_columns(loss, penalty, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1100, 5))
    y = X[:, 1] + 0.3 * rng.normal(size=1100)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    y = y if loss == "squared" else y > 0
    assert make_estimator(loss, penalty=penalty).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.8


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("scale", [1e6, 1e12])
def test_a_tuned_elastic_net_fits_a_target_in_large_units(loss, scale):
    rng = np.random.default_rng(0)
    X = make_features(rng, 100, 4)
    y = make_target(rng, X, loss)
    best = make_estimator(loss, alpha=0).fit(X, y).score(X, y)
    assert (
        make_estimator(loss, penalty="elastic_net").fit(X, y * scale).score(X, y * scale)
        > best - 0.05
    )


def make_regression_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, X @ [1, -0.5] + rng.normal(size=200)


@pytest.mark.parametrize("options", [{}, {"loss": "hinge", "alpha": 0}])
def test_correctly_classified_outlier_does_not_shrink_its_coefficient(options):
    X, y = make_regression_data()
    reference = lineal.LinearClassifier(**options).fit(X, y > 0)
    with_outlier = lineal.LinearClassifier(**options).fit(np.r_[X, [[1e11, 0]]], np.r_[y > 0, True])
    assert with_outlier.coef_[0, 0] == pytest.approx(reference.coef_[0, 0], rel=0.2)


def test_ranking_metric_does_not_flatten_probabilities():
    X, _ = make_regression_data()
    y = X[:, 0] > 0.5
    model = lineal.LinearClassifier(alpha=lineal.Auto(metric="roc_auc")).fit(X[:, :1], y)
    assert np.ptp(model.predict_proba(X[:, :1])[:, 1]) > 0.5


def test_a_huge_target_is_tuned_like_a_small_one():
    X, y = make_regression_data()
    reference, huge = (lineal.LinearRegressor().fit(X, y * scale).alpha_ for scale in (1, 1e100))
    assert huge == pytest.approx(reference)


def test_metric_undefined_on_every_fold_raises():
    with pytest.raises(ValueError, match="undefined on every fold"):
        lineal.LinearRegressor(alpha=lineal.Auto(metric=lambda *_: np.nan)).fit(
            *make_regression_data()
        )


@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("penalty", ["l1", "elastic_net"])
@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3)], ids=["partition", "forward"])
def test_a_lasso_on_many_rows_matches_refitting_its_folds(cv, penalty, standardize, convert_matrix):
    rng = np.random.default_rng(0)
    X = make_features(rng, 9000, 60) * np.geomspace(0.3, 3, 60)
    X[:, 7] = np.arange(9000) > 8990  # constant in a fold's training rows
    y, weight = make_target(rng, X, "squared"), rng.uniform(0.5, 2, 9000)
    options = {"penalty": penalty, "standardize": standardize}
    path = lineal.path(
        make_estimator("squared", cv=cv, **options), convert_matrix(X), y, weight, alphas=ALPHAS
    )
    expected = [
        cross_validate_by_refitting("squared", X, y, weight, cv.split(X), alpha, **options)
        for alpha in ALPHAS
    ]
    assert_allclose(path.held_out, expected, rtol=1e-4)


@pytest.mark.skipif(not SHUTTLE.exists(), reason="needs the shared data")
def test_an_outlier_among_the_sampled_rows_does_not_dominate_tuning():
    table = lineal.read_table(SHUTTLE)
    X, y = table.drop("Class").to_numpy(), table["Class"].to_numpy()
    X, X_new, y, y_new = train_test_split(X, y, random_state=0, stratify=y)
    model = lineal.LinearClassifier().fit(X, y)
    reference_loss = 0.11269  # scikit-learn's grid search, as in benchmarks/accuracy.py
    assert log_loss(y_new, model.predict_proba(X_new)) < 1.01 * reference_loss
