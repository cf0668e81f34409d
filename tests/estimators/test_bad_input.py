"""Each error names its cause."""

import numpy as np
import pandas as pd
import pytest
from helpers.reference import MATRIX_CONVERTERS, make_features, make_target

from lineal import Auto, LinearClassifier, LinearRegressor, penalties, thresholds

X = make_features(np.random.default_rng(0), 40, 3)
Y = np.arange(40) % 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearRegressor(loss="hubber"), "Did you mean 'huber'"),
        (LinearRegressor(loss="huber(delt=1)"), "Did you mean 'delta'"),
        (LinearRegressor(loss="huber(delta=open('x'))"), "name\\(parameter=value\\)"),
        (LinearRegressor(loss="hinge"), "LinearClassifier"),
        (LinearRegressor(loss="gamma"), r"y\[0\] is 0.*tweedie"),
        (LinearRegressor(penalty="elasticnet"), "Did you mean 'elastic_net'"),
        (LinearRegressor(penalty="l1", solver="cholesky"), "'prox_newton'"),
        (LinearRegressor(penalty=penalties.L1(weights=[1, 2])), "3 features"),
        (LinearRegressor(penalty=penalties.L2(lower=1, upper=0)), "from 1 to 0"),
        (LinearRegressor(solver="lbgfs"), "Did you mean 'lbfgs'"),
        (LinearRegressor(alpha=-1), "alpha must be"),
        (LinearRegressor(alpha=np.nan), "alpha must be"),
        (LinearRegressor(alpha=Auto(metric="roc_auc")), "'mse'"),
        (LinearRegressor(standardize="yes"), "standardize"),
        (LinearClassifier(loss="zero_one"), "surrogate"),
        (LinearClassifier(loss="hinge", solver="newton"), "'interior_point'"),
        (LinearClassifier(loss="hinge", threshold=0.3), "loss='logistic'"),
        (LinearClassifier(pos_label=2), "pos_label 2"),
        (LinearClassifier(class_weight={"1": 2}), "class_weight '1'"),
        (LinearClassifier(firth=True, alpha=1), "firth"),
    ],
)
def test_invalid_parameter_raises_with_a_hint(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS)
@pytest.mark.parametrize(("value", "description"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_nonfinite_value_is_located(convert_matrix, value, description):
    X_invalid = X.copy()
    X_invalid[17, 2] = value
    for weight in (None, np.arange(40.0)):
        with pytest.raises(ValueError, match=f"{description} at row 17, column 2"):
            LinearRegressor().fit(convert_matrix(X_invalid), Y, weight)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X, Y[1:], "40 rows, but y has 39"),
        (X[:0], Y[:0], "no rows"),
        (X, 0 * Y, "only one class"),
        (X, ["a", None] * 20, "y is missing at row 1"),
        (X, ["a", np.nan] * 20, "y is missing at row 1"),
        (X * 1e200, Y, "Column 0 of X is too large"),
        (X * 1e-200, Y, "Column 0 of X is too large or too small"),
    ],
)
def test_invalid_data_raises(X, y, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier().fit(X, y)


def test_threshold_requires_pos_label_for_string_labels():
    with pytest.raises(ValueError, match="pos_label"):
        LinearClassifier(threshold=0.2).fit(X, np.array(["fraud", "ok"])[Y])


def test_threshold_rule_holds_on_new_rows_for_either_class():
    rng = np.random.default_rng(1)
    features = make_features(rng, 23_000, 4)
    y = np.where(make_target(rng, features, "logistic") > 0, "fraud", "ok")
    for label in ("fraud", "ok"):
        model = LinearClassifier(pos_label=label, threshold=thresholds.MinRecall(0.9, 0.99))
        y_pred = model.fit(features[:3000], y[:3000]).predict(features[3000:])
        assert 0.9 < np.mean(y_pred[y[3000:] == label] == label) < 0.95


def test_penalty_parameters_accept_column_names_and_bounds_hold_exactly():
    frame = pd.DataFrame({"a": X[:, 0], "b": 3 * X[:, 1], "kind": ["u", "v", "w", "u"] * 10})
    penalty = penalties.GroupLasso(weights={"a": 0, "b": 0}, upper={"b": 0.1})
    model = LinearRegressor(penalty=penalty, alpha=100).fit(frame, X[:, 0] + X[:, 1])
    assert model.coef_[0] > 0.9 and model.coef_[1] == 0.1 and not model.coef_[2:].any()
