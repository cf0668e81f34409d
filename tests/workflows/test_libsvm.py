"""A wide LIBSVM file stays sparse, from the file to the fit and to the predictions."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import dump_svmlight_file

from lineal import LinearRegressor, read_table
from lineal.workflows import evaluate_table, fit_table, predict_table

WIDTH = 60_000


def test_wide_file_gives_the_model_of_its_matrix(tmp_path):
    rng = np.random.default_rng(0)
    indices = rng.choice(np.linspace(1, WIDTH - 1, 40).astype(int), 600)
    X = csr_matrix((rng.normal(size=600).round(3), (np.arange(600) // 5, indices)), (120, WIDTH))
    y = (X @ rng.normal(size=WIDTH)).round(3)
    train, test, out = (str(tmp_path / name) for name in ("train.svm", "test.svm", "model.json"))
    dump_svmlight_file(X, y, train, comment="Header", query_id=np.arange(120) // 10)
    dump_svmlight_file(X[:30, :30_000], y[:30], test)
    with pytest.raises(ValueError, match="sparse matrix"):
        read_table(train)

    result = fit_table(train, "0", alpha=0.1, out=out, test=test)
    expected = LinearRegressor(alpha=0.1).fit(X, y)
    np.testing.assert_allclose(result.estimator.coef_, expected.coef_, atol=1e-8)
    assert result.to_dict()["fit"]["features"] == WIDTH
    evaluate_table(out, test)

    (tmp_path / "new.svm").write_text(f"0 1:2 {2 * WIDTH}:1\n0\n")  # an index unseen in training
    predictions = predict_table(out, tmp_path / "new.svm", explain=True).frame["prediction"]
    np.testing.assert_allclose(predictions, expected.intercept_ + expected.coef_[1] * np.r_[2, 0])
