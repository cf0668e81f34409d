"""A streamed file equals the table in memory, or raises an error that names the line."""

import csv
import gzip
import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lineal import read_table
from lineal.exceptions import InMemoryRequiredError
from lineal.io import byte_ranges, discovery, formats
from lineal.io.formats import parquet
from lineal.io.read import TableReader
from lineal.schema import profile
from lineal.tables import ReadOptions

ROW_COUNT = 900


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(byte_ranges, "PARTITION_BYTES", 3_000)
    monkeypatch.setattr(formats.csv, "POLARS_MIN_BYTES", 0)


def write_csv(columns, path="t.csv", prefix="", suffix="", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([list(columns), *zip(*columns.values(), strict=True)])
    with (gzip.open if path.endswith(".gz") else open)(path, "wb") as file:
        file.write((prefix + text.getvalue() + suffix).encode())
    return path


def read_streamed(path, **options):
    partitions, _ = TableReader(ReadOptions(**options)).read_partitions(path, "stream")
    frames = partitions.collect(lambda table: table.frame)
    assert len(frames) > 1
    return pl.concat(frames)


def make_columns(early, late):
    """Return a numeric column, and one of `early(row)` that ends with the cells `late`."""
    cells = [early(i) for i in range(ROW_COUNT - len(late))] + late
    return {"key": [f"{i / 7:.2f}" for i in range(ROW_COUNT)], "x": cells}


@pytest.mark.parametrize(
    ("early", "late"),
    [
        (str, ["2.5"]),
        (lambda i: "", ["2.5", "3"]),
        (lambda i: "", ["north", "south"]),
        (lambda i: "NA", ["4", "5"]),
        (lambda i: f"{i}.5", ["NA", "?"]),
        (lambda i: f"{i % 3}.50", ["3+"] * 9),
        (lambda i: f"{i + 1}.000", ["1.234,5"]),
        (lambda i: f"${i}", ["$1,200.50"]),
        (lambda i: f"{i % 12 + 1:02}/03/2024", ["25/03/2024"]),
        (lambda i: "2024-03-01", ["2024-03-01 12:30"]),
        (lambda i: str(10**17 + i), ["NA"]),
        (lambda i: "ab"[i % 2], ["é"]),
    ],
)
def test_values_in_the_last_partition_are_read_as_in_memory(early, late):
    path = write_csv(make_columns(early, late), delimiter=";")
    assert_frame_equal(read_streamed(path), read_table(path), check_exact=True)


@pytest.mark.parametrize("read", [read_table, read_streamed])
@pytest.mark.parametrize("position", [0, 1])
def test_late_leading_zero_is_retained(monkeypatch, read, position):
    monkeypatch.setattr(profile, "MAX_DISTINCT_VALUES", 20)
    codes = [str(10_000 + i % 500) for i in range(2_500)] + ["02134"]
    columns = [("code", codes), ("x", [1.5] * len(codes))]
    path = write_csv(dict(columns[::-1] if position else columns))
    assert read(path)["code"].to_list() == codes


def test_file_of_one_range_verifies_its_total_row():
    path = write_csv({"shop": ["north"] * 400, "a": [2] * 400}, suffix="Total,800\n")
    tables, notes = TableReader(ReadOptions()).read_partitions(path, "stream")
    assert tables.collect(lambda table: table.frame.height) == [400]
    assert "totals" in notes[0]


@pytest.mark.parametrize("distinct", [20, 10_000])
@pytest.mark.parametrize(
    ("early", "late"),
    [
        (lambda i: f"{i}.5", "1O.5"),
        (lambda i: f"{i},5", "2.25"),
        (lambda i: f"{i}.5", "inf"),
        (lambda i: f"{i} kg", "3 lb"),
        (lambda i: f"{i % 16 + 13}/03/{1900 + i % 100}", "03/25/2024"),
    ],
)
def test_invalid_cell_in_the_last_partition_is_located(monkeypatch, distinct, early, late):
    monkeypatch.setattr(profile, "MAX_DISTINCT_VALUES", distinct)
    path = write_csv(make_columns(early, [late]), prefix="Sales\n\n", delimiter=";")
    with pytest.raises(
        ValueError, match=rf"Cannot read t.csv. In column 'x', line {ROW_COUNT + 3}\b"
    ):
        read_streamed(path)


@pytest.mark.parametrize("path", ["t.csv", "t.csv.gz"])
def test_quoted_newlines_below_a_title(path):
    notes = [['two\nlines, "quoted"', "plain", "a\n\n1,2\nb"][i % 3] for i in range(ROW_COUNT)]
    write_csv(
        {"n": range(ROW_COUNT), "note": notes},
        path,
        "Report of 2024\n\n",
        f'{ROW_COUNT},5" pipe\n' * 300,
    )
    frame = read_streamed(path)
    assert frame["n"].to_list() == [*range(ROW_COUNT), *[ROW_COUNT] * 300]
    assert frame["note"].to_list() == notes + ['5" pipe'] * 300


def test_stray_quote_does_not_move_partition_boundaries():
    write_csv({"n": range(ROW_COUNT), "note": ["two\nlines"] * ROW_COUNT})
    with open("t.csv", "r+b") as file:
        text = file.read().replace(b'"two\nlines"', b'five " pipe', 1)
        file.seek(0)
        file.write(text)
    assert read_streamed("t.csv")["note"].to_list() == ['five " pipe'] + ["two\nlines"] * (
        ROW_COUNT - 1
    )


def test_a_short_row_is_named_by_its_line():
    path = write_csv(
        {"n": range(ROW_COUNT), "note": ["two\nlines"] * ROW_COUNT, "m": range(ROW_COUNT)},
        suffix="1,2\n",
    )
    with pytest.raises(ValueError, match=f"Line {2 * ROW_COUNT + 2} has 2 cell"):
        read_streamed(path)


@pytest.mark.parametrize("label", ["Total", ""])
def test_totals_are_never_taken_for_data(label):
    total = sum(range(ROW_COUNT))
    columns = {"shop": ["north"] * ROW_COUNT, "a": range(ROW_COUNT), "b": range(ROW_COUNT)}
    path = write_csv(columns, suffix=f"{label},{total},{total}\n")
    with pytest.raises(InMemoryRequiredError, match=f"totals on line {ROW_COUNT + 2}"):
        read_streamed(path)
    assert read_streamed(path, skip_footer=1)["a"].sum() == total


def test_truncated_gzip_file_is_rejected(tmp_path):
    path = tmp_path / write_csv(make_columns(str, []), "t.gz")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"t\.gz.* truncated"):
        read_streamed(path)


def test_text_is_parsed_once(monkeypatch):
    sizes, read_rows = [], formats.csv.read_rows

    def record_size(data, dialect, request, *position, **head_only):
        if not head_only:
            sizes.append(len(data))
        return read_rows(data, dialect, request, *position, **head_only)

    monkeypatch.setattr(formats.csv, "read_rows", record_size)
    partitions, _ = TableReader(ReadOptions()).read_partitions(
        write_csv(make_columns(str, ["NA"])), "stream"
    )
    assert partitions.collect(lambda t: t.frame.height) == partitions.collect(
        lambda t: t.frame.height
    )
    with open("t.csv", "rb") as file:
        assert sum(sizes) == len(file.read())


def test_parquet_is_read_a_few_columns_at_a_time(monkeypatch):
    monkeypatch.setattr(parquet, "_MAX_MAPPED_BYTES", 5_000)
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 5)))
    frame = frame.with_columns(code=pl.lit("007"), flag=pl.first() > 0, small=pl.lit(1, pl.Int8))
    frame.write_parquet("t.parquet")
    assert_frame_equal(read_streamed("t.parquet"), frame, check_exact=True)


@pytest.mark.parametrize("read", [read_table, read_streamed])
@pytest.mark.parametrize("name", ["data", "data/**/*.csv"])
def test_directory_is_one_table(tmp_path, read, name):
    (tmp_path / "data/more").mkdir(parents=True)
    write_csv({"x": [1, 2, 3], "code": ["1.50", "2.0", "3"], "y": ["", "", ""]}, "data/a.csv")
    write_csv({"x": [], "code": [], "y": []}, "data/b.csv")
    write_csv({"y": [7, 8, 9], "code": ["n", "s", "w"], "x": [4.5, 5, 6]}, "data/more/c.csv")
    (tmp_path / "data/_SUCCESS").write_text("done")
    assert read(name).to_dict(as_series=False) == {
        "x": [1, 2, 3, 4.5, 5, 6],
        "code": ["1.50", "2.0", "3", "n", "s", "w"],
        "y": [None, None, None, 7, 8, 9],
    }
    write_csv({"y": [1], "code": ["n"], "x": ["oops"]}, "data/z.csv", prefix="")
    with pytest.raises(ValueError, match=r"'x', line 2 of data/z\.csv"):
        read(name)
    write_csv({"y": [1], "x": [2]}, "data/z.csv")
    with pytest.raises(ValueError, match=r"data/z\.csv differs .* 'code'"):
        read(name)


@pytest.mark.parametrize("read", [read_table, read_streamed])
def test_hive_directories_add_a_column(tmp_path, read):
    for shop, x in (("north", 1.5), ("a%20b", 2.5), ("__HIVE_DEFAULT_PARTITION__", 3.5)):
        (directory := tmp_path / "data" / f"shop={shop}").mkdir(parents=True)
        pl.DataFrame({"x": [x]}).write_parquet(directory / "0.parquet")
    assert read("data").rows() == [(3.5, None), (2.5, "a b"), (1.5, "north")]


def test_streaming_threshold_applies_to_decompressed_size(monkeypatch):
    monkeypatch.setattr(discovery, "STREAMING_MIN_BYTES", 100_000)
    for rows, is_large in ((2_000, False), (20_000, True)):
        frame = pl.DataFrame({"a": ["a long and constant cell"] * rows, "b": [1.5] * rows})
        frame.write_parquet("t.parquet")
        assert discovery.should_stream(["t.parquet"]) == is_large
        assert discovery.should_stream([write_csv(frame.to_dict(), "t.gz")]) == is_large


@pytest.mark.parametrize("mode", ["stream", "dask"])
def test_every_mode_gives_the_same_table_and_notes(mode):
    columns = make_columns(lambda i: f"{i % 3}.50", ["3+"] * 9) | {"id": range(ROW_COUNT)}
    path = write_csv(columns, prefix="Sales\n\n", suffix="Source: our books,,\n")
    reader = TableReader(ReadOptions(kinds={"id": "ignore"}), keep=["id"])
    expected = reader.read(path)
    partitions, notes = reader.read_partitions(path, mode)
    assert_frame_equal(pl.concat(partitions.collect(lambda table: table.frame)), expected.frame)
    assert_frame_equal(pl.concat(partitions.collect(lambda t: t.passthrough)), expected.passthrough)
    assert notes == expected.notes
    assert len(notes) == 2
