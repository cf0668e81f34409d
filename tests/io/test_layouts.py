"""Preambles, captions, row names and footers, as statistical programs and offices write them."""

import warnings

import polars as pl
import pytest

from lineal import DataWarning, read_table
from lineal.exceptions import ReadError
from lineal.io.formats import csv
from lineal.io.read import TableReader
from lineal.tables import Encoder, ReadOptions, read

NAMES = ["year", "mode", "rate"]
ROWS = [(1980 + i, ["Bus", "Car", "Rail"][i % 3], i + 0.25) for i in range(24)]
PROSE = "These figures are provisional, and were revised in May\n"


def format_rows(template="{},{},{}", rows=ROWS):
    return "".join(template.format(*row) + "\n" for row in rows)


HEADER, BODY = "year,mode,rate\n", format_rows()
ALIGNED = "year  mode    rate\n" + format_rows("{}  {:4} {:7}")
LAYOUTS = {
    "question text": HEADER + "Year of birth,How do you travel?,Rate from 1 to 30\n"
    '"{""ImportId"":""year""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n' + BODY,
    "short question text": HEADER + "Year,Mode,Rate\n{id:1},{id:2},{id:3}\n" + BODY,
    "sentence below a blank line": HEADER + BODY + "\n1 Provisional\nExtracted in May\n",
    "answer types": HEADER + ",Response,Open-Ended Response\n" + BODY,
    "answer type of a category": HEADER + ",Response,\n" + BODY,
    "units after a blank line": HEADER + "\n,,(%)\n" + BODY,
    "key-value preamble": "Data Source,Indicators,\n\nUpdated,2024-05-01,\n\n" + HEADER + BODY,
    "full-width preamble": "Table,Travel,All regions\nSource,Census,Final\n\n" + HEADER + BODY,
    "labeled preamble": "Title:,Travel,Annual\nUnits:,Percent,Adjusted\n" + HEADER + BODY,
    "long preamble": PROSE * 40 + "\n" + HEADER + BODY,
    "long preamble, semicolons": PROSE * 40 + (HEADER + BODY).replace(",", ";"),
    "comments": "# a comment, with a comma\n" * 150 + HEADER + BODY,
    "numbered footnotes": HEADER + BODY + '\n\nFootnotes:\n1,"Revised, in 2020."\n2,Estimate\n'
    "\nHow to cite: Office, Table 3, 2024, online\n",
    "padded footnotes": HEADER + BODY + ",,\nSpecial values:,,\n:,not available,\np,provisional,\n",
    "rule and copyright": HEADER + BODY + "__________\n© The Office, 2024\nAs of 1 May 2024\n",
    "long footer": HEADER + BODY + "\n" + PROSE * 40,
    "source in two cells": HEADER + BODY + "Source:,The Office,\n",
    "long title": "Travel by mode in the north since 1980\n\n" + ALIGNED,
    "title of three words": "Travel by mode\n" + ALIGNED,
    "padded title": "Station:  North, 63 m\nTravel by mode and year\n" + ALIGNED,
    "aligned footer": ALIGNED + "\nSource: The Office of Travel, 2024\n",
    "long title, single spaces": "Travel in the north since 1980\n"
    + (HEADER + BODY).replace(",", " "),
    "spaces and tabs": "year mode rate\n" + format_rows("{}  {}\t{}"),
    "repeated tabs": "year\tmode\trate\n" + format_rows("{}\t{}\t{}").replace("Car", "\tCar"),
}


@pytest.mark.parametrize("min_bytes", [0, csv.POLARS_MIN_BYTES])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_clean_table(write_file, monkeypatch, layout, min_bytes):
    monkeypatch.setattr(csv, "POLARS_MIN_BYTES", min_bytes)
    table = read(write_file(LAYOUTS[layout]))
    assert (table.frame.columns, table.frame.rows()) == (NAMES, ROWS)
    assert "tabs" in layout or "Skipped" in table.notes[0]


@pytest.mark.parametrize("row_count", [4, 24])
@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize("prefix", ["", "gene"])
@pytest.mark.parametrize("width", [2, 3])
def test_row_names_without_a_header_cell(write_file, row_count, quote, separator, prefix, width):
    lines = [[f"{quote}{name}{quote}" for name in NAMES[:width]]]
    for i, (year, mode, rate) in enumerate(ROWS[:row_count]):
        cells = [str(year), f"{quote}{mode}{quote}", str(rate)]
        lines.append([f"{quote}{prefix}{3 * i + 2}{quote}", *cells[:width]])
    frame = read(write_file("\n".join(map(separator.join, lines)))).frame
    assert frame.columns == ["Unnamed: 0", *NAMES[:width]]
    assert frame[:, 1:].rows() == [row[:width] for row in ROWS[:row_count]]


@pytest.mark.parametrize("count", ["", "Observations,24\n"])
def test_properties_of_a_series_are_skipped(write_file, count):
    text = f"Title,Rate\nCode,ABMI\nUnit,m\nReleased,30-09-2024\n{count}Notes,\n"
    frame = read(write_file(text + format_rows("{0},{2}"))).frame
    assert frame.rows() == [row[::2] for row in ROWS]


def test_years_name_columns_below_a_preamble(write_file):
    text = "Geography,Canada,,\nProduct,2010,2015,2020\n,2002=100,,\n"
    frame = read(write_file(text + format_rows("{1},{2},,{2}"))).frame
    assert (frame.columns, frame.height) == (["Product", "2010", "2015", "2020"], len(ROWS))


def test_data_rows_that_start_like_footnotes_are_retained(write_file):
    text = "comment,x,y\n" + "fine,1,2\n" * 5 + "Note: late,3,\n1) too dear,,4\n"
    assert read(write_file(text)).frame.height == 7


@pytest.mark.parametrize("template", ["{0}-03-25 10:30", "{2} kg"])
def test_one_column_of_values_with_a_space_is_not_split(write_file, template):
    frame = read(write_file("value\n" + format_rows(template))).frame
    assert (frame.columns, frame.height) == (["value"], len(ROWS))


def test_question_text_above_answers_with_no_numbers(write_file):
    rows = [(mode, ["Yes", "No"][year % 2]) for year, mode, _ in ROWS]
    text = "Q1,Q2\nHow do you travel?,Do you commute?\n" + format_rows("{},{}", rows)
    assert read(write_file(text)).frame.rows() == rows


def test_multiple_choice_columns_are_named_by_both_header_rows(write_file):
    rows = [(900 + i, "Bus" * (i % 2), "Car" * (i % 3 > 0), 20 + i) for i in range(20)]
    text = "id,Travel,,Age\n,Bus,Car,Open-Ended Response\n" + format_rows("{},{},{},{}", rows)
    frame = read(write_file(text)).frame
    assert frame.columns == ["id", "Travel: Bus", "Travel: Car", "Age"]
    assert frame.fill_null("").rows() == rows


@pytest.mark.parametrize("row", ["1979,Tram,", ",Bus,", ",Tram,1.5", "NA,Tram,NA", "1979,,"])
def test_incomplete_data_row_is_retained(write_file, row):
    for body in (f"{row}\n{BODY}", f"{BODY}{row}\n"):
        assert read(write_file(HEADER + body)).frame.height == len(ROWS) + 1


@pytest.mark.parametrize("end", ["2004,Bus\n", "\n2004,Car park\n", "Source: x\n1,2\n3,4\n"])
def test_truncated_row_is_not_a_footnote(write_file, end):
    with pytest.raises(ReadError, match="cell"):
        read(write_file(HEADER + BODY + end))


def test_read_table_warns_once_for_each_note(write_file):
    path = write_file(("Café\n\n" + HEADER + BODY).encode("cp1252"))
    with pytest.warns(DataWarning) as records:
        read_table(path)
    assert [str(record.message) for record in records] == read(path).notes
    assert "cp1252" in str(records[0].message)
    assert records[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ({"separator": ":"}, (HEADER + BODY).replace(",", ":")),
        ({"skip_footer": 1}, HEADER + BODY + "1,2\n"),
        ({"skip_rows": 2}, "1,2,3\n4,5,6\n" + HEADER + BODY),
        ({"encoding": "cp1251"}, HEADER + BODY),
    ],
)
def test_training_options_apply_only_to_a_file_that_needs_them(write_file, options, content):
    expected = pl.DataFrame(ROWS, NAMES, orient="row").with_columns(
        pl.col("mode").replace("Bus", "Автобус")
    )
    encoder, training = Encoder.learn(expected), ReadOptions(**options)
    reader = TableReader(ReadOptions(), encoder, training_options=training)
    for text, encoding in ((content, training.encoding or "utf-8"), (HEADER + BODY, "utf-8")):
        path = write_file(text.replace("Bus", "Автобус").encode(encoding))
        assert reader.read(path).frame.rows() == expected.rows()


@pytest.mark.parametrize("preamble", ["", "Dataset,foo,\nUpdated,2020-01-01,\n,,\n", "Title,,\n"])
@pytest.mark.parametrize("years", [("2019", "2020"), ("2020", "2010")])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_two_years_are_column_names(tmp_path, preamble, years, fraction):
    rows, path = [(f"c{i}", 3 * i + fraction, i) for i in range(12)], tmp_path / "table.csv"
    path.write_text(preamble + format_rows(rows=[("geo", *years), *rows]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        frame = read_table(path)
    assert frame.columns == ["geo", *years]
    assert frame.rows() == rows


def test_two_values_in_the_range_of_years_are_data(tmp_path):
    rows, path = [(f"c{i}", 2019 - 90 * i, 2020 + i) for i in range(12)], tmp_path / "table.csv"
    path.write_text(format_rows(rows=rows))
    with pytest.warns(DataWarning, match="No header"):
        assert read_table(path).rows() == rows
