"""Workbooks, LIBSVM, ARFF, statistical packages' files, and directories of them."""

import io
import sys
import zipfile
from datetime import date

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from lineal.exceptions import MissingDependencyError, ReadError
from lineal.io.formats import libsvm
from lineal.io.read import TableReader
from lineal.tables import Encoder, ReadOptions, read


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 3)])
def test_merged_cells_fill_data_rows_and_join_header_rows(tmp_path, top, left):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()

        def merge_cells(first_row, first_column, last_row, last_column, value):
            corners = top + first_row, left + first_column, top + last_row, left + last_column
            sheet.merge_range(*corners, value)

        merge_cells(0, 0, 0, 2, "Sales by region")
        merge_cells(1, 0, 2, 0, "region")
        merge_cells(1, 1, 1, 2, "sales")
        sheet.write_row(top + 2, left + 1, ["old", "new"])
        merge_cells(3, 0, 4, 0, "North")
        merge_cells(5, 0, 6, 0, "South")
        sheet.write_column(top + 3, left + 1, [1, 2, 3, 4])
        merge_cells(3, 2, 5, 2, 7)
        merge_cells(7, 0, 7, 2, "Source: our books")
    frame = read(tmp_path / "t.xlsx").frame
    assert frame.rows() == [("North", 1, 7), ("North", 2, 7), ("South", 3, 7), ("South", 4, None)]
    assert frame.columns == ["region", "sales: old", "sales: new"]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#FIELD!", "#GETTING_DATA", "#DIV/0!"])
def test_error_cells_are_missing_and_skipped_sheets_are_named(write_file, error):
    original, rewritten = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(original) as book:
        for name in ("first", "second"):
            sheet = book.add_worksheet(name)
            sheet.write_column(0, 0, ["x", 1.5, 0, 3.5])
            sheet.write_column(0, 1, ["label", "a", "b"])
            sheet.write_formula(2, 0, "=1/0", None, "#REF!")
            sheet.write_formula(3, 1, "=1/0", None, "#REF!")
        sheet.hide()
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=first!$A$2:$A$4"})
        book.add_chartsheet().set_chart(chart)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(rewritten, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"#REF!", error.encode()))
    table = read(write_file(rewritten.getvalue()))
    assert table.frame.rows() == [(1.5, "a"), (None, "b"), (3.5, None)]
    assert "not 'second'" in table.notes[0]


def test_libsvm_with_comments_query_ids_and_an_empty_row(write_file):
    path = write_file("# 1:2\n+1 qid:3 3:7 1:0.5 # a:b\n\n-1 qid:3\n1e0 qid:4 2:-1e-1#c\r\n")
    assert read(path).frame.rows() == [(1, 0.5, 0, 7), (-1, 0, 0, 0), (1, 0, -0.1, 0)]
    frame = TableReader(ReadOptions(), sparse="always").read(path).frame
    expected = [[0, 0.5, 0, 7], [0, 0, 0, 0], [0, 0, -0.1, 0]]
    np.testing.assert_array_equal(libsvm.to_csr(frame).toarray(), expected)
    np.testing.assert_array_equal(libsvm.to_csr(frame, 2).toarray(), np.array(expected)[:, :2])


@pytest.mark.parametrize("line", ["1 2:1 2:3", "1 2:x", "1,2 3:1", "1:2 3:1"])
def test_invalid_libsvm_line_is_named(write_file, line):
    with pytest.raises(ReadError, match="line 3"):
        read(write_file(f"1 1:1\n0 2:1 3:1\n{line}\n"))


@pytest.mark.parametrize("separator", " \t")
def test_clock_times_without_a_header_are_not_libsvm(write_file, separator):
    table = read(write_file("3.5 12:30\n4.5 13:45\n2.5 8:15\n".replace(" ", separator)))
    assert table.frame.shape == (3, 2)


def test_arff_types_missing_values_and_sparse_rows(write_file):
    text = (
        "% A comment\n\n@RELATION my data\n@attribute 'mass kg'\tREAL\n@attribute code{1,2}\n"
        '@attribute city string\n@attribute day date "yyyy-MM-dd"\n@data\n'
        "1.5,2,'Köln, West',2024-03-25\n% another\n?,?,Bonn,?\n{2 Bonn,3 2024-01-02}\n"
    )
    table = read(write_file(text))
    assert table.frame.to_dict(as_series=False) == {
        "mass kg": [1.5, None, 0],
        "code": ["2", None, "1"],
        "city": ["Köln, West", "Bonn", "Bonn"],
        "day": [date(2024, 3, 25), None, date(2024, 1, 2)],
    }
    with pytest.raises(ReadError, match=r"ARFF.*line 13"):
        read(write_file(text + "1,3,Bonn,?\n"))


@pytest.mark.parametrize("extension", ["dta", "sav"])
def test_value_labels_and_declared_missing_values(tmp_path, extension):
    pyreadstat = pytest.importorskip("pyreadstat")
    path, is_stata = tmp_path / "table", extension == "dta"

    def write_rows(rows):
        frame = pl.DataFrame(rows, ["size", "rating", "day"], orient="row")
        labels = {"size": {1: "small", 2: "large", 9: "refused"}, "rating": {1: "bad", 5: "good"}}
        options = {} if is_stata else {"missing_ranges": {"size": [9]}}
        write = getattr(pyreadstat, f"write_{extension}")
        write(frame, path, variable_value_labels=labels, **options)

    day = date(2024, 3, 25)
    write_rows([(2, 1, day), (1, 3, day), (None if is_stata else 9, 5, None)])
    table = read(path)
    assert table.frame.rows() == [("large", 1, day), ("small", 3, day), (None, 5, None)]
    assert table.frame["size"].dtype == pl.Enum(["small", "large"])
    assert "5 = good" in table.notes[0]
    write_rows([(2, 1, day), (3, 5, day)])  # the columns keep their training types
    frame = read(path, like=Encoder.learn(table.frame[:, :2])).frame
    assert frame[:, :2].rows() == [("large", 1), ("3", 5)]
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(ReadError, match="truncated"):
        read(path)


def test_missing_extra_is_named(write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(MissingDependencyError, match=r"\[readstat\]"):
        read(write_file(b"$FL2@(#) IBM SPSS\0\xff"))


@pytest.mark.parametrize("mode", ["memory", "stream"])
def test_directory_of_every_format_names_the_skipped_files(tmp_path, mode):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pl.DataFrame({"x": [1.5, 2.5], "label": ["a", "b"]})
    frame.write_json(tmp_path / "a.json")
    frame.write_ndjson(tmp_path / "b.ndjson")
    frame.write_csv(tmp_path / "c.data")
    frame.write_excel(tmp_path / "d.xlsx")
    pyreadstat.write_xport(frame, tmp_path / "e.xpt")
    for name, levels in (("f.sav", {1: "a", 2: "b"}), ("g.sav", {2: "a", 1: "b"})):
        codes = frame.with_columns(label=pl.Series(list(levels)))
        pyreadstat.write_sav(codes, tmp_path / name, variable_value_labels={"label": levels})
    skipped = {"README": "Sales", "_old.csv": "x\n1", "empty.csv": "", "model.json": "{\n}"}
    for name, text in (skipped | {"_SUCCESS": ""}).items():
        (tmp_path / name).write_text(text)
    tables, notes = TableReader(ReadOptions()).read_partitions(tmp_path, mode)
    assert pl.concat(tables.collect(lambda table: table.frame)).rows() == frame.rows() * 7
    assert notes[0].endswith(", ".join(map(repr, skipped)) + ".")
