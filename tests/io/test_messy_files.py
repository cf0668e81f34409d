import io
import re
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from lineal import read_table
from lineal._utils import limits
from lineal.tables import Encoder, read

NUMBERS = [str(7 * i + 3) for i in range(30)]
BODY = "x,1,2\ny,2,3\nz,3,7\nx,1,1\n"


def make_csv(cells, name="v"):
    return f"{name},k\n" + "".join(f'"{cell}",{i}\n' for i, cell in enumerate(cells))


def make_workbook(rows, last_cell=None, rewrite=bytes):
    original, rewritten = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(original) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
        if last_cell:
            sheet.write(1_048_575, 16_383, last_cell.strip(), book.add_format({"bold": True}))
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(rewritten, "w") as target:
        for name in source.namelist():
            target.writestr(name, rewrite(source.read(name)))
    return rewritten.getvalue()


@pytest.mark.parametrize(
    "expected",
    [
        {"12,-": 12, "13,50": 13.5, "14,00-": -14},
        {" $ -   ": 0, " $   12.00 ": 12, " $ (3.00)": -3},
        {"$1.2M": 1.2e6, "$300K": 3e5, "-$2bn": -2e9},
        {"1 year": 1, "2 years": 2},
        {"1.200": 1.2, "2.345": 2.345, "0": 0},
        {"Jan-24": date(2024, 1, 1), "Dec-23": date(2023, 12, 1)},
        {"2024Q2": date(2024, 4, 1), "Q4 2023": date(2023, 10, 1)},
        {"15JAN2024": date(2024, 1, 15), "2024年3月5日": date(2024, 3, 5)},
        {"3/25/55": date(1955, 3, 25), "3/25/04": date(2004, 3, 25)},
        {"2024-01-05": date(2024, 1, 5), "45300": date(2024, 1, 9)},
        {
            "Mon Jan  8 10:00:00 UTC 2024": datetime(2024, 1, 8, 10, tzinfo=UTC),
            "20240115T103000": datetime(2024, 1, 15, 10, 30, tzinfo=UTC),
            "2024-01-15 10:30:00,5 EST": datetime(2024, 1, 15, 15, 30, 0, 500_000, UTC),
        },
        {"Na": "Na", "K": "K", "NA": None},
        {"M": "M", "m": "M", "F": "F", "f": "F"},
        {"A": "A", "a": "a"},
    ],
    ids=lambda expected: next(iter(expected)),
)
def test_cell_formats(write_file, expected):
    assert read_table(write_file(make_csv(expected)), header=True)["v"].to_list() == list(
        expected.values()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_csv(["12%", "0.15", "13%"]), "line 3: '0.15' may be 15%"),
        (make_csv(["1.200", "2.345", "980"]), "'1.200' may be 1.2 or 1200"),
        (make_csv(["€1.234", "€2.345"]), "decimal="),
        (make_csv(["3/25/38", "3/25/41"]), "line 2: '3/25/38' may be in either century"),
        (make_csv(["not measured"] * 80 + NUMBERS), "'not measured' is not a number"),
        (make_csv(["1", "inf", "3"]), r"Cannot read .* 'v', line 3: the number is infinite"),
        ("name,a,b\nbob,abs,abs\n" + BODY, "line 2: 'abs'"),
        ("n,a,b\n,kg,\n" + BODY + "y,1O,2\n", "line 7: '1O'"),
        ('{"a":1}\r\n{"a":2\r\n{"a":4}\r\n', "Line 2 is not JSON"),
        ("".join(f'{{"k{i}":1}}\n' for i in range(5_000)), "Too many cells"),
        ("<html><table><tr><td>1", "HTML"),
        (b"\xfd7zXZ\0\0\4", "archive"),
    ],
    ids=range(12),
)
def test_ambiguous_or_invalid_content_is_reported(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(write_file(content))


def test_mostly_numeric_category_gets_a_note(write_file):
    table = read(write_file(make_csv([*NUMBERS, *(f"PC {x}" for x in NUMBERS[:9])] * 2)))
    assert table.columns[0].kind == "category"
    assert "line 32: 'PC 3' and 8 other" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "n,a,b\n,kg,\n" + BODY,
        "n,a,b\n,-,-\n" + BODY,
        "n,a,b\n-,deg C,m s-1\n" + BODY,
        "n,a,b\nWho are you?,How old are you?,How many children?\n" + BODY,
        "n,a,b\n" + BODY + ",7,13\n",
        "n,a,b\nTotal,7,13\n" + BODY,
        "n,a,b\nx,1,2\ny,2,3\nEast Total,3,5\nz,3,7\nx,1,1\nWest Total,4,8\nGrand Total,7,13\n"
        "Source: our books,,\n",
        "n,a,b\n" + BODY + ",,\nFigures for the last month are provisional,,\n",
    ],
    ids=range(8),
)
def test_units_totals_and_footnotes_are_skipped_with_a_note(write_file, content):
    table = read(write_file(content))
    assert table.frame.rows() == [("x", 1, 2), ("y", 2, 3), ("z", 3, 7), ("x", 1, 1)]
    assert "Skipped" in table.notes[0]


@pytest.mark.parametrize("row", ["Total,5,4\n", "Shell Total,5,4\n", "w,,\n", ",5,4\n"])
def test_data_rows_that_resemble_totals_are_retained(write_file, row):
    for body in (row + BODY, BODY + row):
        assert read_table(write_file("n,a,b\n" + body)).height == 5


def test_periods_can_name_columns(write_file):
    frame = read_table(write_file("n,Jan-24,Feb-24\n" + BODY))
    assert frame.columns == ["n", "Jan-24", "Feb-24"]


def test_fixed_width_cells_may_contain_spaces_or_be_blank(write_file):
    text = (
        "Cities\n\ncity        pop  land area\nNew York    8.3        783\n"
        "Paris                  105\nLos Angeles 3.9      1,302\n"
    )
    assert read_table(write_file(text)).to_dict(as_series=False) == {
        "city": ["New York", "Paris", "Los Angeles"],
        "pop": [8.3, None, 3.9],
        "land area": [783, 105, 1302],
    }
    prose = "note\nGood.  Came on time\nLate and broken\nFine, I think.  Yes\nNo\n"
    assert read_table(write_file(prose), header=True).shape == (4, 1)


@pytest.mark.parametrize("end", [b"\0" * 200, b"\x1a"], ids=["NUL", "DOS"])
def test_padding_is_not_data(write_file, end):
    assert read_table(write_file("a,b\n1,é\n2,y\n".encode() + end)).rows() == [(1, "é"), (2, "y")]


def test_json_with_nan_literals(write_file):
    frame = read_table(write_file('{"a":NaN,"b":"a NaN"}\n{"a":2.5,"b":"x"}\n'))
    assert frame.rows() == [(None, "a NaN"), (2.5, "x")]


def test_declared_missing_value_matches_strings_and_numbers(write_file):
    for content in (make_csv(["-999.0", "2.5", "inf"]), '{"v":-999}\n{"v":2.5}\n{"v":null}\n'):
        assert read_table(write_file(content), missing=[-999, "inf"])["v"].to_list() == [
            None,
            2.5,
            None,
        ]


@pytest.mark.parametrize("cells", [["45300", "NA"], ["20240109", ""]])
def test_numbers_are_dates_given_training_type_or_column_name(write_file, cells):
    expected = pl.DataFrame({"v": [date(2024, 1, 9), None]})
    encoder = Encoder.learn(pl.DataFrame({"v": [date(2024, 1, day) for day in range(1, 20)]}))
    assert read(write_file(make_csv(cells)), like=encoder).frame["v"].equals(expected["v"])
    frame = pl.DataFrame({"v": [float(cells[0]), None]})
    assert np.array_equal(encoder.transform(frame), encoder.transform(expected))
    assert read_table(write_file(make_csv(cells, "OrderDate")))[:, 0].equals(expected["v"])
    assert read_table(write_file(make_csv(cells, "updates")))[0, 0] == int(cells[0])


def test_stored_numbers_keep_their_value_beside_decimal_commas(write_file):
    book = make_workbook([["a", "b"], [1.234, "1.234"], ["2,5", "2,5"]])
    assert read_table(write_file(book)).rows() == [(1.234, 1234), (2.5, 2.5)]


def test_a_sheet_is_measured_by_its_values_not_its_stated_extent(write_file, monkeypatch):
    rows = [["a", "b"], [1, 2]]
    assert read_table(write_file(make_workbook(rows, last_cell=" "))).rows() == [(1, 2)]
    with pytest.raises(ValueError, match="cells in a sheet: 17,179,869,184"):
        read_table(
            write_file(make_workbook(rows, "far", lambda xml: re.sub(rb"<dimension.*?>", b"", xml)))
        )
    with pytest.raises(ValueError, match="Too many columns"):
        read_table(
            write_file(make_workbook(rows, rewrite=lambda xml: xml.replace(b'"B2"', b'"ZZZZ2"')))
        )
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 1_000)
    with pytest.raises(ValueError, match="once decompressed"):
        read_table(write_file(make_workbook(rows)))


def test_corrupt_file_gives_table_or_read_error(write_file):
    rng, outcomes = np.random.default_rng(0), set()
    tokens = [b"", b"\0", b"\xff", b'"', b"\n", b"  ", b"9" * 30, b"e999", b"NaN", b"Total", b"{"]
    for content in (
        b"Title\n\nn,a,b\n,kg,\nx,1.5,2\ny,2,3\nTotal,3.5,5\n",
        b"city      day\nNew York  2024-01-02\nRome\nOslo      2024-02-03\n",
        b'{"a":1,"b":{"c":NaN}}\n{"a":2,"b":{"c":"x"}}\n',
        b"1 1:2 3:4\n-1 2:1\n1 1:1\n",
        make_workbook([["a", "b"], [1, 2]]),
    ):
        for index, token in zip(rng.integers(len(content), size=20), tokens * 2, strict=False):
            path = write_file(content[:index] + token + content[index + 1 :])
            try:
                outcomes.add(type(read_table(path)))
            except ValueError as error:
                outcomes.add(str(error)[:11])
    assert outcomes == {pl.DataFrame, "Cannot read"}
