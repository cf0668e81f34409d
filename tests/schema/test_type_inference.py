"""File reading and the encoder infer the same column types."""

import polars as pl
import pytest

from lineal.exceptions import RowError
from lineal.preprocessing.encoder import Encoder
from lineal.schema.cells import AmbiguousFormatError, ParseContext, describe_frame_row
from lineal.schema.column_parser import parse_column, parse_columns
from lineal.schema.parse_format import ParseFormat


def parse_frame(frame, strict_names=(), trained=None):
    columns = [(series, describe_frame_row) for series in frame]
    context = ParseContext(separator=";")
    return parse_columns(
        columns, context, kinds={}, trained=trained or {}, strict_names=strict_names
    )


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pl.Series("v", ["$1,200.50", "($3)", "n/a"]), "number"),
        (pl.Series("v", ["25/03/2024", "02/01/2024"]), "date"),
        (pl.Series("v", ["7", "12", "7"]), "category"),
        (pl.Series("v", ["red", "blue", "red"]), "category"),
        (pl.Series("v", [f"the box {i} came late and was open" for i in range(30)]), "text"),
        (pl.Series("v", [f"k{i}x" for i in range(30)]), "identifier"),
        (pl.Series("user_id", range(30)), "identifier"),
        (pl.Series("age", range(30)), "number"),
        (pl.Series("v", [None, None], pl.String), "empty"),
    ],
)
def test_typed_file_and_encoder_infer_the_same_type(series, expected):
    assert parse_column(series, ParseContext(is_typed=True)).kind == expected
    encoder = Encoder.learn(series.to_frame().with_columns(other=1.5))
    kinds = {column.name: column.KIND for column in encoder.columns}
    assert kinds.get(series.name) == (None if expected in ("identifier", "empty") else expected)


def test_later_column_resolves_an_ambiguous_decimal_separator():
    frame = pl.DataFrame({"a": ["1.234", "2.345"], "b": ["1,5", "2,25"]})
    assert parse_frame(frame)[0].series.to_list() == [1234, 2345]
    assert parse_frame(frame[["a"]])[0].kind == "unreadable"
    with pytest.raises(AmbiguousFormatError, match="decimal=','"):
        parse_frame(frame[["a"]], strict_names={"a"})


def test_trained_format_resolves_an_ambiguous_date():
    trained = {"day": ParseFormat("date", date_order="mdy")}
    (parsed,) = parse_frame(pl.DataFrame({"day": ["01/02/2024"]}), trained=trained)
    assert parsed.series.dt.month().item() == 1


def test_ambiguous_date_is_reported_when_a_tied_order_cannot_parse_it():
    series = pl.Series("day", ["01/02/2024", "32-01-02"])
    with pytest.raises(AmbiguousFormatError, match="'01/02/2024' may be"):
        parse_column(series, ParseContext(), kind="date")


def test_invalid_cell_error_has_its_row():
    with pytest.raises(RowError, match="'1O' is not a number") as caught:
        Encoder.learn(pl.DataFrame({"x": ["1.5", "1.5", "2.5", "3.5", "1O"]}))
    assert caught.value.row == 4
