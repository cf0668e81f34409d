"""Every export scores as `predict` does, however a random table's columns are stored or spelled."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import export
from lineal.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::lineal.DataWarning")
ROW_COUNT = 300
NUMBER_TOKENS = ["", "NA", "none", "None", "n/d", "#N/A", "unknown", "-", "—", "NULL", "\\N", "nan"]
CATEGORY_TOKENS = ["", "N/A", "null", "?", "NaN"]
SPELLINGS = [
    *["St Louis", "St Louis.", "ST LOUIS", "st  louis", " St Louis", "sT. Paul", "St. Paul\t"],
    *["Côte d’Or", "CÔTE D'OR", "Co\u0302te d'Or", "Straße", "STRASSE", "İzmir", "東京", "Ｏslo"],
    *["Oslo", "Oslo\xa0", "none", "a", "A", "x7Q", "x7q", "100%", "a_b", "1.", "."],
]
ZONES = ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata", "UTC"]


def choose(rng, options, count=ROW_COUNT):
    return [options[index] for index in rng.integers(len(options), size=count)]


def add_missing(rng, series, tokens=()):
    """Replace a tenth of the cells by null or, in strings, by one of `tokens`."""
    tokens = [None, *tokens] if series.dtype == pl.String else [None]
    replacements = pl.Series(choose(rng, tokens, len(series)), dtype=series.dtype)
    return series.zip_with(pl.Series(rng.random(len(series)) > 0.1), replacements)


# Each generator returns a training column, and other ways to store the same cells.


def generate_numbers(rng):
    values = pl.Series(rng.normal(size=ROW_COUNT) * 10.0 ** rng.integers(-7, 18))
    text = add_missing(rng, values.cast(pl.String), NUMBER_TOKENS)
    return choose(rng, [values, text], 1)[0], [text, add_missing(rng, values)]


def generate_decimal_commas(rng):
    values = pl.Series(rng.uniform(-9, 9, ROW_COUNT).round(2))
    text = values.cast(pl.String).str.replace(".", ",", literal=True)
    return add_missing(rng, text, NUMBER_TOKENS), [values + 0.001]


def generate_booleans(rng):
    values = add_missing(rng, pl.Series(rng.random(ROW_COUNT) < 0.4))
    words = values.cast(pl.String)
    forms = [values, values.cast(pl.Int64), values.cast(pl.Float64), words]
    forms += [words.str.to_titlecase(), values.cast(pl.Int64).cast(pl.String)]
    return choose(rng, forms, 1)[0], forms


def generate_boolean_words(rng):
    [words] = choose(rng, [("False", "True"), ("no", "yes"), ("N", "Y"), ("f", "t")], 1)
    values = add_missing(rng, pl.Series(rng.random(ROW_COUNT) < 0.4))
    return values.replace_strict([False, True], words), [values, values.cast(pl.Int64)]


def generate_codes(rng):
    codes = add_missing(rng, pl.Series(choose(rng, [-12, -1, 0, 1, 7, 2134, 10**15])))
    text = codes.cast(pl.String)
    training = choose(rng, [text, text.str.zfill(5)], 1)[0].cast(pl.Categorical)
    return training, [codes, codes.cast(pl.Float64), text, text.str.zfill(3)]


def generate_fractional_codes(rng):
    codes = add_missing(rng, pl.Series(choose(rng, [-0.5, 1e-5, 0.1, 2.0, 10.25])))
    return codes.cast(pl.String).str.strip_suffix(".0").cast(pl.Categorical), [codes]


def generate_spellings(rng):
    labels = add_missing(rng, pl.Series(choose(rng, SPELLINGS)), CATEGORY_TOKENS)
    variants = ["OSLO", "oslo", "Oslo.", " Oslo", "STRAßE".upper(), "Nowhere", "NONE", "n/a"]
    return labels, [pl.Series(choose(rng, variants))]


def generate_literal_levels(rng):
    levels = [*SPELLINGS, "NA", "null", "7", "007", "7.0", "true", "1", " a", "a "]
    labels = add_missing(rng, pl.Series(choose(rng, levels)))
    return labels.cast(pl.Categorical), [labels]


def generate_rare_levels(rng):
    labels = [f"town {i % 20}" if i % 4 else f"user{i}@example.com" for i in range(ROW_COUNT)]
    labels[0] = labels[4].upper()
    return pl.Series(labels), [add_missing(rng, pl.Series(labels).str.to_uppercase())]


def generate_dates(rng):
    start = date(int(rng.integers(1895, 2100)), 1, 1)
    days = pl.Series([start + timedelta(int(day)) for day in rng.integers(900, size=ROW_COUNT)])
    text = add_missing(rng, days.cast(pl.String), NUMBER_TOKENS)
    return choose(rng, [days, text], 1)[0], [text, add_missing(rng, days.cast(pl.Datetime))]


def draw_timestamps(rng):
    seconds = rng.integers(4e7, size=ROW_COUNT) // 900 * 900 + rng.choice([0, 0.25], ROW_COUNT)
    return pl.Series([datetime(2023, 1, 1, tzinfo=UTC) + timedelta(seconds=s) for s in seconds])


def generate_naive_timestamps(rng):
    timestamps = add_missing(rng, draw_timestamps(rng).dt.replace_time_zone(None))
    formats = "%FT%T%.f", "%F %-H:%M", "%F %T+05:30"
    return timestamps, [timestamps.dt.to_string(text_format) for text_format in formats]


def generate_zoned_timestamps(rng):
    training_zone, other_zone = choose(rng, ZONES, 2)
    timestamps = add_missing(rng, draw_timestamps(rng))
    other = timestamps.dt.convert_time_zone(other_zone)
    forms = [other, other.dt.to_string("%FT%T%.f%:z"), timestamps.dt.to_string("%FT%TZ")]
    training = timestamps.dt.convert_time_zone(training_zone)
    return training, [*forms, training.dt.to_string("%F %T")]


def generate_times_of_day(rng):
    seconds = rng.integers(86_400, size=ROW_COUNT).tolist()
    times = add_missing(rng, pl.Series([time(s // 3600, s // 60 % 60, s % 60) for s in seconds]))
    forms = [times, times.dt.to_string("%T"), times.dt.to_string("%H:%M")]
    return choose(rng, forms, 1)[0], forms


GENERATORS = {
    name.removeprefix("generate_"): function
    for name, function in list(globals().items())
    if name.startswith("generate_")
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("column_type", GENERATORS)
def test_exports_match_predict(engine, column_type, seed):
    rng = np.random.default_rng([seed, len(column_type)])
    training, forms = GENERATORS[column_type](rng)
    frame = pl.DataFrame({"cell": training, "size": rng.normal(size=ROW_COUNT)})
    estimator = lineal.LinearRegressor(alpha=0 if seed == 1 else 0.01)
    estimator.fit(frame, rng.normal(size=ROW_COUNT))
    for form in [training, *forms]:
        rows = frame.with_columns(cell=form)
        with lineal.any_scale():
            expected = estimator.predict(rows)
        actual = np.array(engine(estimator.model_, rows)["prediction"], float)
        differing = rows["cell"].filter(~np.isclose(actual, expected, rtol=1e-9, atol=1e-9))
        assert not len(differing), differing.unique().to_list()[:5]


def test_spellings_from_a_file_match_predict(engine, tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"cell": choose(rng, SPELLINGS)})
    frame.with_columns(y=rng.normal(size=ROW_COUNT)).write_csv(tmp_path / "train.csv")
    source, output = str(tmp_path / "train.csv"), str(tmp_path / "model.json")
    assert main(["fit", source, "--target", "y", "--alpha", "0.01", "--out", output]) == 0
    estimator = lineal.load(output)
    assert_allclose(engine(estimator.model_, frame)["prediction"], estimator.predict(frame))


def test_rare_values_are_not_exported():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"cell": generate_rare_levels(rng)[0]})
    estimator = lineal.LinearRegressor(alpha=0.01).fit(frame, rng.normal(size=ROW_COUNT))
    for content in export.to_sql(estimator).encode(), export.to_onnx(estimator).SerializeToString():
        assert b"town 1" in content and b"example.com" not in content.lower()
