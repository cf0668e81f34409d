"""Each column type is read as what it holds, and no guess destroys data."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal.tables import Encoder, read

pytestmark = pytest.mark.filterwarnings("ignore::lineal.DataWarning")


def read_column(directory, name, cells):
    pl.DataFrame({name: cells, "other": 0.5}).write_csv(directory / "table.csv")
    return read(directory / "table.csv").frame[name]


def encode(encoder, **columns):
    return encoder.transform(pl.DataFrame(columns), dense=True)


@pytest.mark.parametrize("seed", range(3))
def test_every_container_gives_the_same_model(tmp_path, seed):
    rng, row_count = np.random.default_rng(seed), 300
    hours = pd.to_timedelta(rng.integers(0, 24 * 500, row_count), "h")
    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            "count": rng.integers(0, 9, row_count),
            "is_member": rng.random(row_count) < 0.4,
            "zone": rng.choice(["east", "west", "north", None], row_count),
            "zip": rng.choice([10451, 10463, 94110], row_count),
            "price": [Decimal(int(x)) / 100 for x in rng.integers(100, 9999, row_count)],
            "departure": [dt.time(*divmod(x, 60)) for x in rng.integers(0, 1440, row_count)],
            "created": pd.Timestamp("2023-01-01", tz="America/Chicago") + hours,
        }
    )
    y = rng.normal(size=row_count) + frame["count"].to_numpy()
    frame.to_csv(tmp_path / "table.csv", index=False)
    frame.to_parquet(tmp_path / "table.parquet")
    tables = [pl.from_pandas(frame), pl.from_pandas(frame).lazy(), pa.Table.from_pandas(frame)]
    tables += [lineal.read_table(tmp_path / f"table.{x}") for x in ("csv", "parquet")]
    tables.append(pd.read_csv(tmp_path / "table.csv"))
    expected = lineal.LinearRegressor(alpha=0.1).fit(frame, y)
    for table in tables:
        model = lineal.LinearRegressor(alpha=0.1).fit(table, y)
        assert model.model_.encoder.feature_names == expected.model_.encoder.feature_names
        assert_allclose(model.coef_, expected.coef_, rtol=1e-8, atol=1e-12)
        assert_allclose(expected.predict(table), expected.predict(frame), rtol=1e-10)


@pytest.mark.parametrize("trained", [(True, False), (1, 0), ("TRUE", "false"), ("Yes", "No")])
def test_every_spelling_of_a_boolean_scores_alike(trained):
    encoder = Encoder.learn(pl.DataFrame({"flag": trained * 5}))
    for cells in [(True, False), (1, 0), (1.0, 0.0), ("True", "False"), ("y", "n"), ("1", "0")]:
        assert_array_equal(encode(encoder, flag=cells), encode(encoder, flag=trained))


def test_calendar_fields_are_those_of_the_training_zone():
    times = pd.date_range("2023-01-01", periods=900, freq="11h", tz="Europe/Berlin")
    encoder = Encoder.learn(pd.DataFrame({"t": times}))
    expected = encoder.transform(pd.DataFrame({"t": times}), dense=True)
    assert_array_equal(expected[:, encoder.feature_names.index("t hour = 8")], times.hour == 8)
    for cells in (times.tz_convert("Asia/Tokyo"), times.tz_convert("UTC").astype(str)):
        assert_array_equal(encoder.transform(pd.DataFrame({"t": cells}), dense=True), expected)
    naive = pd.DataFrame({"t": times.tz_localize(None)[:100]})
    assert_array_equal(encoder.transform(naive, dense=True), expected[:100])
    with pytest.warns(lineal.DataWarning, match="time zone Europe/Berlin"):
        Encoder.learn(naive).transform(pd.DataFrame({"t": times}))


def test_fixed_offset_of_a_fraction_of_an_hour():
    frame = pd.DataFrame(
        {"t": pd.to_datetime(["2020-01-01 10:00+05:30", "2020-02-01 10:00+05:30"])}
    )
    for table in (frame, pa.Table.from_pandas(frame)):
        (column,) = Encoder.learn(table).columns
        assert (column.time_zone, column.low) == ("Asia/Kolkata", frame["t"][0].timestamp())


def test_zone_abbreviations_are_offsets(tmp_path):
    times = read_column(tmp_path, "t", ["2024-01-25 10:00 EST", "2024-01-25 10:00 PST"])
    assert times[1] - times[0] == dt.timedelta(hours=3)
    with pytest.raises(ValueError, match=r"XYT.*unknown time zone"):
        read_column(tmp_path, "t", ["2024-01-25 10:00 EST", "2024-01-25 10:00 XYT"])


def test_ordered_categories_keep_their_order():
    sizes = pd.Categorical(["L", "S", "M", "L"], ["XS", "S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": sizes})
    for table in (frame, pa.Table.from_pandas(frame)):
        assert Encoder.learn(table, reference=True).feature_names == ["size = M", "size = L"]


def test_intervals_are_levels_and_periods_are_dates():
    bins = pd.arrays.IntervalArray.from_tuples([(5, 10), (10, 20)] * 3)
    frame = pd.DataFrame({"bin": bins, "month": pd.period_range("2020-01", periods=6, freq="M")})
    for table in (frame, pa.Table.from_pandas(frame)):
        expected = ["bin = (5, 10]", "bin = (10, 20]", "month (years)"]
        assert Encoder.learn(table).feature_names == expected


def test_two_digit_years(tmp_path):
    cells = ["3/25/38", "4/13/52", "5/14/61"]
    assert read_column(tmp_path, "birth_date", cells).dt.year().to_list() == [1938, 1952, 1961]
    with pytest.raises(ValueError, match="either century"):
        read_column(tmp_path, "built", cells)
    encoder = Encoder.learn(pl.DataFrame({"built": [dt.date(1910, 1, 1), dt.date(1950, 1, 1)]}))
    assert encode(encoder, built=["3/25/38"]) == encode(encoder, built=[dt.date(1938, 3, 25)])


@pytest.mark.parametrize("levels", [("AA", "Aa", "aa"), ("AABB", "AaBb", "aabb")])
def test_letter_case_distinguishes_rare_codes(levels):
    frame = pl.DataFrame({"genotype": np.repeat(levels, [500, 100, 4])})
    assert len(Encoder.learn(frame).feature_names) == 3


def test_names_alone_do_not_change_a_measurement(tmp_path):
    values = np.random.default_rng(0).choice(300, 60, replace=False)
    names = ["NO", "index", "households_per_zip"]
    assert Encoder.learn(pl.DataFrame(dict.fromkeys(names, values))).feature_names == names
    assert read_column(tmp_path, "sales_to_date", values + 30_000).dtype == pl.Int64


def test_unit_among_plain_numbers_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="'12 m' has a unit"):
        read_column(tmp_path, "length", ["1.5", "3", "12 m", "7", "9"])


def test_list_of_strings_is_reported_as_text(tmp_path):
    pl.DataFrame({"tags": [["a", "b"], ["a"]]}).write_parquet(tmp_path / "tags.parquet")
    assert read(tmp_path / "tags.parquet").columns[0].kind == "text"
