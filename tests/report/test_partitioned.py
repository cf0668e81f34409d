"""Reports on partitioned data, against the same rows in memory."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, QuantileRegressor

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.exceptions import InMemoryRequiredError
from lineal.partitions import Dataset, LocalPartitions
from lineal.report import held_out
from lineal.report.charts import compute_slider_data

N = 30_000
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 3))
AMOUNT = X @ [2, 1, 0] + rng.logistic(size=N)
X, AMOUNT = X[AMOUNT.argsort()], np.sort(AMOUNT)  # so that most partitions lack a class
SICK, GRADE = np.where(AMOUNT > 2, "sick", "well"), np.digitize(AMOUNT, [-1, 1])
WEIGHT, GROUPS = rng.integers(4, size=N) * 0.5, np.char.add("g", (np.arange(N) // 20).astype(str))
OFFSET = rng.normal(size=N)
COUNT = rng.poisson(np.exp(X[:, 0] / 2 + OFFSET))


def make_partitions(*columns, boundaries=(0, 7, 8, 9_000, 9_000, 21_000)):
    ranges = list(zip((0, *boundaries), (*boundaries, None), strict=True))
    return LocalPartitions(
        lambda: (Dataset(*(c if c is None else c[a:z] for c in columns)) for a, z in ranges)
    )


def assert_metrics_close(actual, expected):
    """Values are exact. A bootstrap's own noise is a few hundredths of an interval's width."""
    assert actual.keys() == expected.keys()
    for name, metric in expected.items():
        for field in ("model", "rival", "difference"):
            value, reference = getattr(actual[name], field), getattr(metric, field)
            assert_allclose(value.value, reference.value, rtol=1e-9, atol=1e-12)
            assert_allclose(
                value, reference, atol=0.12 * (reference.upper - reference.lower) + 1e-9
            )


@pytest.mark.parametrize(
    ("model", "y", "extra_columns"),
    [
        (LinearClassifier(alpha=0.01), SICK, ()),
        (LinearClassifier(alpha=0.01), SICK, (None, OFFSET)),
        (LogisticRegression(), SICK, (WEIGHT, None, GROUPS)),
        (LogisticRegression(), GRADE, (WEIGHT,)),
        (LinearRegressor(alpha=0), AMOUNT, (None, None, GROUPS)),
        (LinearRegressor("poisson", alpha=0), COUNT, (WEIGHT, OFFSET)),
        (QuantileRegressor(quantile=0.8, alpha=0), AMOUNT, ()),
    ],
)
def test_partitioned_and_in_memory_reports_agree(model, y, extra_columns):
    options = dict(zip(("sample_weight", "offset", "groups"), extra_columns, strict=False))
    offset = {} if options.get("offset") is None else {"offset": OFFSET[::99]}
    model.fit(X[::99], y[::99], **offset)
    expected = lineal.evaluate(model, X, y, **options)
    actual = lineal.evaluate(model, make_partitions(X, y, *extra_columns), None)
    assert_metrics_close(actual.figures, expected.figures)
    assert actual.findings == expected.findings
    for key in ("rows", "confusion_matrix", "positive"):
        assert actual.to_dict().get(key) == expected.to_dict().get(key)
    if y is SICK:
        assert_allclose(
            *(
                compute_slider_data(r.assessments[0].rows, 0.5)["true_positives"]
                for r in (actual, expected)
            )
        )


def test_the_worst_row_is_named_by_its_index_in_the_table_and_the_page_is_drawn():
    y = np.where(np.arange(N) == 12_345, 1e6, AMOUNT)
    report = lineal.evaluate(LinearRegressor(alpha=0).fit(X, AMOUNT), make_partitions(X, y), None)
    assert "training rows" in report.findings[0] and "row 12345 " in report.findings[1]
    assert "random rows" in report.to_html()


def test_models_are_compared_on_a_cluster():
    distributed, dd = pytest.importorskip("distributed"), pytest.importorskip("dask.dataframe")
    table = pd.DataFrame(X, columns=list("abc")).assign(y=SICK)
    train = table[::99]
    models = [LogisticRegression(C=C).fit(train[list("abc")], train.y) for C in (1, 1e-3)]
    (expected,) = lineal.compare(models, table[list("abc")], table.y).comparisons[0].pairs
    frame = dd.from_pandas(table, npartitions=2)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, **loopback):
        (actual,) = lineal.compare(models, frame[list("abc")], frame.y).comparisons[0].pairs
    assert_metrics_close(actual.figures, expected.figures)
    assert actual.dominance == expected.dominance


class RecordingRegressor(LinearRegressor):
    """Records the first column of the rows that it is fitted on."""

    def fit(self, data, y):
        datasets = [dataset for dataset in data if len(dataset.y)]
        RecordingRegressor.fitted_rows = np.concatenate(
            [np.asarray(dataset.X)[:, 0] for dataset in datasets]
        )
        return super().fit(data, y)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_holdout_set_is_unseen_and_independent_of_partition_boundaries(grouped):
    columns = np.column_stack([np.arange(N), X]), AMOUNT, None, None, GROUPS if grouped else None
    validated = []
    for data in (make_partitions(*columns), make_partitions(*columns, boundaries=(15_000,))):
        report = held_out(RecordingRegressor(alpha=0), data, None)
        validated.append(
            np.concatenate(report.assessments[0].rows.partitions.collect(lambda p: p.row_indices))
        )
    assert np.array_equal(*validated) and len(validated[0]) == pytest.approx(N / 5, rel=0.01)
    assert np.array_equal(RecordingRegressor.fitted_rows, np.setdiff1d(np.arange(N), validated[0]))
    assert not grouped or not set(GROUPS[validated[0]]) & set(
        GROUPS[RecordingRegressor.fitted_rows.astype(int)]
    )


def test_warnings_and_test_rows_of_partitioned_data():
    frame = pl.DataFrame({"a": X[:, 0], "invoice": 2 * AMOUNT})
    for train in [(make_partitions(frame, AMOUNT), None), (frame, AMOUNT)]:
        report = held_out(LinearRegressor(alpha=1), *train, test=make_partitions(frame, AMOUNT))
        assert "'invoice' suggests target leakage" in report.alarms[0]
        assert report.alarms[1].startswith("30,000 of the 30,000 held-out rows also occur")
        assert report.model is not None


def test_operations_that_need_memory_are_rejected():
    with pytest.raises(InMemoryRequiredError, match="by time"):
        held_out(LinearRegressor(), make_partitions(X, AMOUNT), None, time=np.arange(N))
    with pytest.raises(InMemoryRequiredError, match="LogisticRegression cannot be fitted"):
        held_out(LogisticRegression(), make_partitions(X, SICK), None)
    with pytest.raises(ValueError, match="one group"):
        held_out(LinearRegressor(), make_partitions(X, AMOUNT, None, None, np.ones(N)), None)


def test_long_ids_are_separate_groups():
    model, groups = LinearRegressor(alpha=0).fit(X, AMOUNT), 10**18 + np.arange(N) % 20
    report = lineal.evaluate(model, make_partitions(X, AMOUNT, None, None, groups), None)
    assert report.assessments[0].rows.n_units == 20
