"""Rows and columns stay aligned across pandas, Dask and scikit-learn's meta-estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.evaluation.cross_validate import _split_forward
from lineal.report import held_out


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), columns=["noise", "signal"])
    return X, 3 * X["signal"] + rng.normal(size=120) / 10


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset", "groups"])
def test_permuted_index_is_rejected_by_name(table, name):
    X, y = table
    arguments = {"y": y, name: y.abs().round()[::-1]}
    for call in (LinearRegressor().fit, lambda *a, **k: held_out(LinearRegressor(), *a, **k)):
        with pytest.raises(ValueError, match=f"index of {name} "):
            call(X, **arguments)


def test_permuted_index_is_rejected_when_scoring(table):
    X, y = table
    model = LinearRegressor().fit(X, y)
    for call in (model.score, lambda X, y: lineal.evaluate(model, X, y)):
        with pytest.raises(ValueError, match="index"):
            call(X, y[::-1])
    with pytest.raises(ValueError, match="index"):
        lineal.metrics.rmse(y, y[::-1])


def test_unrelated_indexes_match_by_position(table):
    X, y = table
    model = LinearRegressor().fit(X[50:], y[50:].reset_index(drop=True))
    assert model.coef_[1] == pytest.approx(3, abs=0.05)


@pytest.mark.filterwarnings("ignore::lineal.DataWarning")
def test_selectors_rank_columns_not_features(table):
    X, y = table
    frame = X.assign(sex=np.resize(["f", "m"], len(X)))
    frame.insert(0, "id", range(len(X)))
    selector = SelectFromModel(LinearRegressor(), threshold=0.5).fit(frame, y)
    assert list(selector.get_feature_names_out()) == ["signal"]
    selector = RFE(LinearRegressor(expand="splines"), n_features_to_select=1).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["signal"]


def test_importances_do_not_depend_on_units(table):
    X, y = table
    model = LinearRegressor(alpha=0).fit(X * [1e-3, 1e3], y)
    assert_allclose(model.feature_importances_, [0, 3 * X["signal"].std(ddof=0)], atol=0.03)


@pytest.mark.parametrize("uses_routing", [False, True])
def test_nested_pipeline_receives_weights_groups_and_offset(table, uses_routing):
    X, y = table
    rows = np.arange(len(y))
    arguments = {"sample_weight": 1 + rows % 5, "groups": rows // 6, "offset": rows / 100}
    pipeline = make_pipeline(FunctionTransformer(), make_pipeline(LinearRegressor()))
    with config_context(enable_metadata_routing=uses_routing):
        actual = held_out(pipeline, X, y, **arguments).figures["rmse"].model.value
    expected = held_out(LinearRegressor(), X, y, **arguments).figures["rmse"].model.value
    assert actual == pytest.approx(expected)


def test_forward_folds_keep_equal_times_together():
    times = np.sort(np.random.default_rng(0).integers(9, size=100))
    folds = _split_forward(times)
    assert len(folds) > 3
    assert all(times[train].max() < times[validation].min() for train, validation in folds)


@pytest.mark.parametrize("loss", ["tweedie", "tweedie(1.1)", lineal.losses.Tweedie()])
def test_grid_search_sets_a_field_without_changing_the_original(table, loss):
    X, y = table
    estimator = LinearRegressor(loss, alpha=0.1)
    search = GridSearchCV(estimator, {"loss__power": [1.8]}, cv=2).fit(X, np.exp(y / 9))
    assert search.best_estimator_.loss_ == lineal.losses.Tweedie(1.8)
    assert clone(search.best_estimator_).get_params()["loss__power"] == 1.8
    assert estimator.loss is loss and getattr(loss, "power", 1.5) == 1.5


def test_field_is_set_on_the_new_object_of_the_same_call():
    estimator = LinearRegressor().set_params(penalty="elastic_net", penalty__l1_ratio=0.2)
    assert estimator.penalty == lineal.penalties.ElasticNet(0.2)
    with pytest.raises(ValueError, match="Did you mean 'l1_ratio'"):
        estimator.set_params(penalty__l1_rate=0.2)


def test_undefined_values_in_a_row_of_weight_zero_are_ignored(table):
    X, y = table
    y, weight, offset = y.abs().to_numpy(copy=True), np.ones(120), np.zeros(120)
    y[0], weight[0], offset[0] = np.nan, 0, -np.inf
    actual = LinearRegressor("poisson", alpha=0).fit(X, y, weight, offset=offset)
    assert_allclose(actual.coef_, LinearRegressor("poisson", alpha=0).fit(X[1:], y[1:]).coef_)


@pytest.mark.parametrize("expand", ["splines", "polynomial", "rbf"])
def test_bound_on_an_expanded_column_is_rejected(table, expand):
    estimator = LinearRegressor(penalty=lineal.penalties.L2(lower={"noise": 0}), expand=expand)
    with pytest.raises(ValueError, match=r"'noise'.*monotone"):
        estimator.fit(*table)


def test_dropped_column_is_reported_once(table):
    X, y = table
    for call in (LinearRegressor().fit, lambda X, y: held_out(LinearRegressor(), X, y)):
        with pytest.warns(lineal.DataWarning, match="'id'") as records:
            call(X.assign(id=range(len(X))), y)
        assert len(records) == 1


def test_partial_fit_reports_new_categories():
    model = LinearRegressor(alpha=0.1, solver="sgd")
    model.partial_fit(pd.DataFrame({"zone": list("abab")}), [0, 1, 0, 1])
    with pytest.warns(lineal.DataWarning, match="'zone'"):
        model.partial_fit(pd.DataFrame({"zone": list("abcc")}), [0, 1, 5, 5])


def test_dask_scoring_checks_the_scale(table):
    dask_dataframe = pytest.importorskip("dask.dataframe")
    X, y = table
    model = LinearRegressor().fit(X, y)
    rescaled = dask_dataframe.from_pandas(X * 1000, npartitions=2)
    with pytest.raises(lineal.ScaleError):
        model.predict(rescaled).compute()
    with lineal.any_scale():
        predictions = model.predict(rescaled)
    assert len(predictions.compute()) == len(X)


def test_dask_arrays_from_a_join_need_one_shuffle(table):
    dask_dataframe = pytest.importorskip("dask.dataframe")
    X, y = table
    left = dask_dataframe.from_pandas(X.assign(key=X.index), npartitions=3)
    right = dask_dataframe.from_pandas(pd.DataFrame({"key": X.index, "y": y}), npartitions=2)
    joined = left.merge(right, on="key")

    def fit_arrays(frame):
        arrays = (frame[key].to_dask_array(lengths=True) for key in (["signal"], "y"))
        return LinearRegressor(alpha=0).fit(*arrays).coef_

    with pytest.raises(ValueError, match="persist"):
        fit_arrays(joined)
    assert_allclose(fit_arrays(joined.persist()), [3], atol=0.05)


def test_lazy_frame_is_collected(table):
    X, y = table
    lazy = pl.from_pandas(X).lazy()
    assert_allclose(LinearRegressor().fit(lazy, y).coef_, LinearRegressor().fit(X, y).coef_)
    assert held_out(LinearRegressor(), lazy, y).figures["r2"].model.value > 0.99


def test_dicts_are_scored_as_rows(table):
    X, y = table
    X = X.assign(zone=np.resize(["east", "west", None], len(X)))
    model = LinearClassifier().fit(X, y > 0)
    records = X[:3].astype(object).where(X[:3].notna(), None).to_dict("records")
    expected = model.predict_proba(X[:3])
    assert_array_equal(model.predict_proba(records), expected)
    assert_array_equal(
        model.predict_proba(X[:3][["signal", "noise", "zone"]][:2].to_dict("list")), expected[:2]
    )
    assert_allclose(model.predict_log_proba(records[2]), np.log(expected[2:]))
