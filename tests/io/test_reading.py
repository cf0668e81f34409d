import gzip
import json
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lineal import read_table
from lineal.exceptions import ReadError
from lineal.io.formats import csv
from lineal.io.read import TableReader
from lineal.partitions import InMemory
from lineal.preprocessing.target import fit_target_encoder
from lineal.schema.frames import find_column
from lineal.tables import Encoder, ReadOptions, read

WILD_DIRECTORY = Path(__file__).parents[3] / "shared/data/wild"
CLEAN_CSV = "city,price,day\nOrléans,1200.5,2024-03-25\nNone,-3,2024-01-02\nOrléans,,2023-12-31\n"
EXPECTED = pl.DataFrame(
    {
        "city": ["Orléans", "None", "Orléans"],
        "price": [1200.5, -3, None],
        "day": [date(2024, 3, 25), date(2024, 1, 2), date(2023, 12, 31)],
    }
)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN_CSV.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        gzip.compress(CLEAN_CSV.encode(), mtime=0),  # its bytes are the test ID: keep them fixed
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",\r\n") + ",,,\n\n",
        CLEAN_CSV.replace(",", ";").replace("1200.5", "1.200,50 €"),
        CLEAN_CSV.replace(",,", ",NA,").replace(",", "   "),
        CLEAN_CSV.replace("1200.5", '"$1,200.50"').replace(",-3", ",($3)"),
        CLEAN_CSV.replace("2024-03-25", "25/03/2024").replace("2024-01-02", "02/01/2024"),
        CLEAN_CSV.replace("2024-03-25", '"Mar 25, 2024"'),
        CLEAN_CSV.replace("Orléans,,", " orléans ,n/a,"),
        "Sales, 2024\n\n" + CLEAN_CSV,
        "Sales,,\n,,\n" + CLEAN_CSV,
    ],
)
def test_messy_file_equals_clean_file(write_file, content):
    assert_frame_equal(read_table(write_file(content)), EXPECTED)


@pytest.mark.parametrize("writer", ["write_excel", "write_parquet", "write_ndjson", "write_json"])
def test_other_formats(tmp_path, writer):
    expected = EXPECTED.with_columns(pl.col("price") / 7)
    getattr(expected, writer)(tmp_path / "t.any")
    assert_frame_equal(read_table(tmp_path / "t.any"), expected, rel_tol=1e-14, abs_tol=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4\n5,1O\n7,8\n", "'b', line 4: '1O'"),
        ("a,b\n1,2\n3\n5,6\n7,8\n", "Line 3 has 1"),
        ("a,b\n1,2\n3,4,5\n5,6\n7,8\n", "Line 3 has 3"),
        ('a,b\n1,x\n2,"y\n3,z\n4,z\n', "line 3 opens a quote"),
        ("a,b\n01/02/2024,1\n03/04/2024,2\n", "date_order"),
        ("a;b\n1.234;1\n2.345;2\n", "decimal="),
        ("a,b\n", "no rows"),
        ("", "empty"),
        ("1 1:1 999999999:1\n", "Too many columns"),
        ('{"a":' + "[" * 5000, "nesting"),
        ("PK\x03\x04junk", "workbook"),
    ],
    ids=range(11),
)
def test_malformed_file_raises_read_error(write_file, content, message):
    with pytest.raises(ReadError, match=message):
        read_table(write_file(content))


def test_options_resolve_ambiguous_formats(write_file):
    frame = read_table(write_file("a;b\n1.234;01/02/2024 1:30 PM\n"), decimal=",", date_order="dmy")
    assert frame.row(0) == (1234, datetime(2024, 2, 1, 13, 30))


def test_polars_parser_matches_python_parser_and_reports_short_row(write_file, monkeypatch):
    path = write_file("title\na,b,c\n" + '1.5,"x,y",7\n2,z,\n' * 1500 + "NA,z,3\n\n")
    expected = read_table(path)
    monkeypatch.setattr(csv, "POLARS_MIN_BYTES", 0)
    with monkeypatch.context() as patch:
        patch.delattr(csv, "_parse_with_python")
        assert_frame_equal(read_table(path), expected)
    with pytest.raises(ValueError, match="Line 3002 has 2"):
        read_table(write_file("a,b,c\n" + "1,x,7\n" * 3000 + "1,x\n"))


def test_one_row_keeps_the_training_kinds(write_file):
    encoder = Encoder.learn(read_table(write_file("code,x\n007,1\n012,2\n100,4\n")))
    table = read(write_file("ID;X ;Code\n0042;1,5;100\n"), ReadOptions(), like=encoder, keep=["id"])
    assert encoder.transform(table.frame).tolist() == [[0, 0, 1, 1.5]]
    assert table.passthrough.row(0) == ("0042",)


def test_random_cells_give_table_or_value_error(write_file):
    rng = np.random.default_rng(0)
    tokens = [*'0123456789.,;-/:$%()" \n', "e", "Jan", "NA", "2024-", "٣", "\0"]
    outcomes = set()
    for _ in range(150):
        cells = ["".join(rng.choice(tokens, rng.integers(0, 6))) for _ in range(rng.integers(1, 5))]
        try:
            outcomes.add(
                type(read_table(write_file("a\tb\n" + "".join(f"{c}\t1\n" for c in cells))))
            )
        except ValueError:
            outcomes.add(ValueError)
    assert outcomes == {pl.DataFrame, ValueError}


@pytest.mark.skipif(not WILD_DIRECTORY.exists(), reason="needs the shared data")
def test_wild_files_match_their_index():
    for name, expected in json.loads((WILD_DIRECTORY / "index.json").read_text()).items():
        table = read(WILD_DIRECTORY / name, ReadOptions(decimal="." if "beer" in name else None))
        kinds = {column.name: column.kind for column in table.columns}
        assert table.frame.height == expected["rows"]
        assert all(kinds[str(column)] == "number" for column in expected["numeric"])
        assert all(kinds[str(column)] == "category" for column in expected["categorical"])
        checked = table.frame[str(expected["checks"]["column"])]
        assert checked.sum() == pytest.approx(expected["checks"]["sum"])
        target = table.frame[find_column(str(expected["target"]), table.frame.columns)]
        y = fit_target_encoder(InMemory(target), target.name).transform(target)
        assert y.null_count() == expected["target_missing"]


def test_examples_are_read_from_any_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_table("example:penguins").height == 344
    with pytest.raises(ValueError, match="Did you mean 'example:concrete'"):
        read_table("example:concret")


def test_read_error_names_the_file_once(write_file):
    path = write_file("a,b\n1,2\n3\n5,6\n7,8\n")
    with pytest.raises(ReadError) as raised:
        read_table(path)
    assert str(raised.value).startswith(f"Cannot read {path}. Line 3")


def test_frame_is_read_like_a_parquet_file(tmp_path):
    frame = pl.DataFrame({"id": ["007", "008", "009"], "x": [1.0, -9.0, 3.0], "code": [1, 2, 1]})
    frame.write_parquet(tmp_path / "table.parquet")
    options = ReadOptions(kinds={"id": "ignore", "code": "category"}, missing=["-9"])
    reader = TableReader(options, keep=["id"])
    table, expected = reader.read(frame), reader.read(tmp_path / "table.parquet")
    assert table.frame.rows() == expected.frame.rows() == [(1, "1"), (None, "2"), (3, "1")]
    assert table.columns == expected.columns
    assert_frame_equal(table.passthrough, frame.select("id"))
    with pytest.raises(ValueError, match="no rows"):
        reader.read(frame.clear())
