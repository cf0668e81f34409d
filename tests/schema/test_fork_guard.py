"""A child that is forked after its parent used Polars works, or fails and names spawn."""

import multiprocessing
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lineal

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="requires fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*", "ignore::lineal.DataWarning"),
]


def run_in_forked_child(function):
    pl.Series(["b", "a"]).str.reverse().sort()
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(timeout=30)
    exit_code = child.exitcode
    child.kill()
    child.join()
    assert exit_code == 0


@pytest.mark.parametrize("row_count", [150, 60_000])
def test_numbers_and_categories_fit_and_predict(row_count):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, 40, row_count)
    X = pd.DataFrame(
        {
            "id": np.arange(row_count),
            "x": np.where(codes == 3, np.nan, rng.normal(size=row_count)),
            "count": pd.Series(codes, dtype="Int64").mask(codes == 5),
            "flag": codes > 9,
            "zip": np.where(codes == 2, np.nan, 10_000 + codes % 4),
            "shop": [f"shop {code}" if code else None for code in codes],
            "size": pd.Categorical.from_codes(codes, np.arange(40) / 2, ordered=True),
            "zone": pd.Categorical(rng.choice(["east", "west"], row_count)),
        }
    )
    y = pd.Series(rng.choice(["no", "yes"], row_count))

    def fit_and_predict():
        alpha = "auto" if row_count < 1000 else 1.0
        return lineal.LinearClassifier(alpha=alpha).fit(X, y).predict_proba(X)

    expected = fit_and_predict()
    run_in_forked_child(lambda: np.testing.assert_allclose(fit_and_predict(), expected))


def test_dates_text_and_files_fail_and_name_spawn():
    def check_errors():
        texts = [f"the box {i} came late and was open" for i in range(30)]
        for cells in (pd.date_range("2020-01-01", periods=30), texts, ["$1.50", "$2"] * 15):
            with pytest.raises(RuntimeError, match="spawn"):
                lineal.LinearRegressor(alpha=1).fit(pd.DataFrame({"a": cells}), np.arange(30.0))
        with pytest.raises(RuntimeError, match="spawn"):
            lineal.read_table("example:penguins")

    run_in_forked_child(check_errors)
