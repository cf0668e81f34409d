"""A fit on partitioned data equals the fit on the same rows in memory."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.exceptions import InMemoryRequiredError
from lineal.model_selection import Auto
from lineal.partitions import Dataset, LocalPartitions
from lineal.penalties import L2
from lineal.thresholds import MinRecall


def make_partitions(X, y, edges=(0, 0.01, 0.01, 0.3, 0.9, 1), **row_data):
    """Return partitions of unequal sizes, one of them empty."""
    bounds = (np.array(edges) * len(y)).astype(int)
    rows = [slice(*pair) for pair in itertools.pairwise(bounds)]
    datasets = [Dataset(X[r], y[r], **{name: x[r] for name, x in row_data.items()}) for r in rows]
    return LocalPartitions(lambda: datasets).persist()


def make_data(target_type, n_rows=600, n_features=6, seed=0):
    """Return columns of very different scales, with the rows sorted by the target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + 0.5 * rng.normal(size=(n_rows, 1))
    z = X[:, :3] @ [0.8, -0.5, 0.3]
    y = {
        "real": lambda: z + rng.standard_t(4, n_rows),
        "many": lambda: np.column_stack([z, X[:, 4]]) + rng.normal(size=(n_rows, 2)),
        "count": lambda: rng.poisson(np.exp(z / 2)).astype(float),
        "positive": lambda: rng.gamma(2, np.exp(z / 2)),
        "binary": lambda: np.where(rng.random(n_rows) < expit(z - 1), "yes", "no"),
        "classes": lambda: (np.outer(z, [1, 0, -1]) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1),
    }[target_type]()
    X = X * 10.0 ** rng.integers(-3, 4, n_features)
    X[:, 1] += 1.7e9 * X[:, 1].std() / 1e4
    order = np.argsort(y if y.ndim == 1 else y[:, 0], kind="stable")
    return X[order], y[order]


def make_estimator(target_type, *arguments, **options):
    is_classifier = target_type in ("binary", "classes")
    return (LinearClassifier if is_classifier else LinearRegressor)(*arguments, **options)


def compute_scores(model, X, **options):
    return model.model_.scores(X, **options)


LOSSES = [
    ("real", "squared"),
    ("many", "squared"),
    ("real", "huber"),
    ("count", "poisson"),
    ("positive", "gamma"),
    ("count", "tweedie"),
    ("binary", "logistic"),
    ("binary", "squared_hinge"),
    ("classes", "logistic"),
    ("classes", "squared_hinge"),
]


@pytest.mark.parametrize("penalty", ["l2", "l1", "elastic_net"])
@pytest.mark.parametrize(("target_type", "loss"), LOSSES)
def test_every_smooth_loss_and_penalty(target_type, loss, penalty):
    X, y = make_data(target_type)
    weight = np.random.default_rng(1).integers(0, 4, len(y)).astype(float)
    in_memory = make_estimator(target_type, loss, penalty, 0.02).fit(X, y, weight)
    partitioned = make_estimator(target_type, loss, penalty, 0.02).fit(
        make_partitions(X, y, sample_weight=weight), None
    )
    assert_allclose(compute_scores(partitioned, X), compute_scores(in_memory, X), atol=1e-6)
    assert np.array_equal(partitioned.coef_ == 0, in_memory.coef_ == 0)
    assert_allclose(
        partitioned.model_.training_info.baseline, in_memory.model_.training_info.baseline
    )


@pytest.mark.parametrize("convert_matrix", [sparse.csr_array, np.asfortranarray])
@pytest.mark.parametrize(
    "options",
    [
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"solver": "newton_cg"},
        {"penalty": "group_lasso"},
        {"penalty": L2(lower=0)},
        {"standardize": False},
    ],
)
def test_storage_and_options(convert_matrix, options):
    X, y = make_data("binary")
    offset = np.random.default_rng(2).normal(size=len(y))
    in_memory = LinearClassifier(alpha=0.01, **options).fit(X, y, offset=offset)
    partitioned = LinearClassifier(alpha=0.01, **options).fit(
        make_partitions(convert_matrix(X), y, offset=offset), None
    )
    assert_allclose(
        compute_scores(partitioned, X, offset=offset),
        compute_scores(in_memory, X, offset=offset),
        atol=1e-5,
    )


@pytest.mark.parametrize("duplicate", [False, True])
@pytest.mark.parametrize(("target_type", "loss"), [x for x in LOSSES if "h" not in x[1]])
def test_summaries(target_type, loss, duplicate):
    X, y = make_data(target_type)
    X = np.column_stack([X, 2 * X[:, 0]]) if duplicate else X
    rng = np.random.default_rng(3)
    row_data = {"sample_weight": rng.integers(1, 4, len(y)), "groups": rng.integers(0, 40, len(y))}
    in_memory = make_estimator(target_type, loss, alpha=0).fit(X, y, **row_data)
    partitioned = make_estimator(target_type, loss, alpha=0).fit(
        make_partitions(X, y, **row_data), None
    )
    for cov in ["classical", "HC1", "cluster"] + ["HC3"] * (target_type != "classes"):
        actual, expected = partitioned.summary(cov), in_memory.summary(cov)
        assert_allclose(actual.estimate, expected.estimate, rtol=1e-7)
        assert_allclose(actual.std_err, expected.std_err, rtol=1e-7)
    assert str(partitioned.summary(weights="counts")) == str(in_memory.summary(weights="counts"))


@pytest.mark.parametrize("n_rows", [600, 200_000])
@pytest.mark.parametrize("target_type", ["real", "binary", "classes"])
def test_tuning_agrees_and_shares_its_passes(target_type, n_rows):
    X, y = make_data(target_type, n_rows)
    in_memory, partitioned = (
        make_estimator(target_type).fit(X, y),
        make_estimator(target_type).fit(make_partitions(X, y), None),
    )
    assert partitioned.alpha_ == pytest.approx(in_memory.alpha_)
    assert_allclose(compute_scores(partitioned, X), compute_scores(in_memory, X), atol=5e-3)
    if n_rows > 600:  # one pass standardizes, and one looks for copies of rows
        assert partitioned.convergence_.passes <= 2 + (2 if target_type == "real" else 8)


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("target_type", ["real", "binary"])
def test_a_tuned_lasso(target_type, rule):
    X, y = make_data(target_type, 200_000)
    in_memory = make_estimator(target_type, penalty="l1", alpha=Auto(rule)).fit(X, y)
    partitioned = make_estimator(target_type, penalty="l1", alpha=Auto(rule)).fit(
        make_partitions(X, y), None
    )
    assert partitioned.alpha_ == pytest.approx(in_memory.alpha_, rel=1e-6 if rule == "min" else 0.9)
    assert partitioned.convergence_.passes < 1 + (12 if rule == "min" else 40)


def test_ill_conditioned_least_squares_takes_two_passes():
    x = np.linspace(3, 9, 120_000)
    X = x[:, None] ** np.arange(1, 10)
    y = np.sin(x) + 1e-3 * np.random.default_rng(0).normal(size=len(x))
    model = LinearRegressor(alpha=0).fit(make_partitions(X, y), None)
    exact = np.polynomial.Legendre.fit(x, y, 9)(x)
    assert model.convergence_.solver == "qr"
    assert model.convergence_.passes == 1 + 2
    assert_allclose(model.predict(X), exact, atol=1e-8)


def test_threshold_matches_the_in_memory_threshold():
    X, y = make_data("binary", 120_000)
    options = {"alpha": 1e-3, "pos_label": "yes", "threshold": MinRecall(0.9)}
    in_memory, partitioned = LinearClassifier(**options), LinearClassifier(**options)
    assert partitioned.fit(make_partitions(X, y), None).threshold_ == pytest.approx(
        in_memory.fit(X, y).threshold_, 1e-3
    )


@pytest.mark.parametrize("complete", [True, False])
def test_separation_is_named(complete):
    X, y = make_data("binary")
    indicator = (y == "yes") & (complete | (np.arange(len(y)) % 9 == 0))
    with pytest.raises(lineal.SeparationError, match="x6"):
        LinearClassifier(alpha=0).fit(make_partitions(np.column_stack([X, indicator]), y), None)


def test_an_outlier_is_not_separation():
    X, y = make_data("binary")
    X[-1, 0] = 1e6 * X[:, 0].std()
    in_memory, partitioned = LinearClassifier(alpha=0), LinearClassifier(alpha=0)
    assert_allclose(
        partitioned.fit(make_partitions(X, y), None).coef_, in_memory.fit(X, y).coef_, rtol=1e-5
    )


@pytest.mark.parametrize(
    "options",
    [{"loss": "hinge"}, {"penalty": "l0"}, {"firth": True}, {"solver": "sgd"}, {"cv": [(0, 1)]}],
)
def test_unsupported_parameters_raise_with_the_reason(options):
    with pytest.raises(InMemoryRequiredError, match=r"streamed or on a cluster\. Use "):
        LinearClassifier(**options).fit(make_partitions(*make_data("binary")), None)


@pytest.mark.parametrize("invalid_argument", ["X", "y"])
def test_invalid_value_is_located(invalid_argument):
    X, y = make_data("real")
    (X[:, 2] if invalid_argument == "X" else y)[200] = np.nan
    with pytest.raises(ValueError, match=f"partition 3: {invalid_argument} contains NaN at row 20"):
        LinearRegressor().fit(make_partitions(X, y), None)


@pytest.mark.parametrize("seed", range(6))
def test_few_groups_get_the_in_memory_folds(seed):
    X, y = make_data("real")
    groups = np.array(["north", "south"])[np.arange(len(y)) % 2]
    in_memory = LinearRegressor(random_state=seed).fit(X, y, groups=groups)
    partitioned = LinearRegressor(random_state=seed).fit(make_partitions(X, y, groups=groups), None)
    assert_allclose(partitioned.alpha_, in_memory.alpha_)


def test_one_group_cannot_be_tuned_on():
    X, y = make_data("real")
    with pytest.raises(ValueError, match="one group"):
        LinearRegressor().fit(make_partitions(X, y, groups=np.zeros(len(y))), None)


def test_a_class_within_one_group_is_always_trained_on():
    X, y = make_data("classes")
    groups = np.arange(len(y)) % 10
    y[(groups == 3) & (y == 1)] = 3
    in_memory = LinearClassifier().fit(X, y, groups=groups)
    partitioned = LinearClassifier().fit(make_partitions(X, y, groups=groups), None)
    assert_allclose(partitioned.alpha_, in_memory.alpha_)


def test_row_index_in_an_error_counts_rows_of_weight_zero():
    X, y = make_data("count")
    y[200], weight = -1, np.arange(len(y)) % 3
    with pytest.raises(ValueError, match=r"partition 3: .*y\[20\] is -1"):
        LinearRegressor("poisson").fit(make_partitions(X, y, sample_weight=weight), None)


def test_many_groups_are_hashed_to_folds():
    X, y = make_data("real", 3000)
    groups = np.arange(len(y)) % 1500
    in_memory = LinearRegressor().fit(X, y, groups=groups)
    partitioned = LinearRegressor().fit(make_partitions(X, y, groups=groups), None)
    assert_allclose(compute_scores(partitioned, X), compute_scores(in_memory, X), atol=0.1)
