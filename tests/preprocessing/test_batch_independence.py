"""A row scores the same alone and in any batch, or its batch is rejected."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import workflows
from lineal.tables import Encoder

CELLS = {
    "price": ["1,234", "1.234", "2,5", "2.5", "1.234,5", "$7", "12%", "0.5%", "900", "3 kg", None],
    "day": ["03/04/2023", "25/04/2023", "04/25/2023", "2023-04-03", "3/4/38", "Mar 4, 2023", None],
}
DAYS = pl.date_range(pl.date(2023, 1, 1), pl.date(2023, 4, 10), eager=True)
PRICES = np.random.default_rng(0).uniform(0.1, 5000, 100)
TRAINING_COLUMNS = [
    pl.Series("price", PRICES),
    pl.Series("price", PRICES / 10_000),
    pl.Series("price", [f"{x:,.2f}" for x in PRICES]),
    pl.Series("price", [f"{x:.2f}".replace(".", ",") for x in PRICES]),
    DAYS.alias("day"),
    *(DAYS.dt.strftime(x).alias("day") for x in ("%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d")),
]


@pytest.mark.parametrize("training", TRAINING_COLUMNS)
def test_row_has_the_same_features_in_every_batch(training):
    encoder, rng = Encoder.learn(training.to_frame()), np.random.default_rng(0)

    def transform(cells):
        try:
            return encoder.transform(pl.Series(training.name, cells, pl.String).to_frame()).tolist()
        except lineal.exceptions.RowError as error:
            assert repr(cells[error.row]) in str(error)
            return None

    alone = {cell: transform([cell]) for cell in CELLS[training.name]}
    assert sum(row is not None for row in alone.values()) > 3
    for _ in range(20):
        cells = rng.choice(CELLS[training.name], 3).tolist()
        if (rows := transform(cells)) is not None:
            assert [[row] for row in rows] == [alone[cell] for cell in cells]


def test_strings_are_scored_in_the_formats_of_the_training_file(tmp_path):
    prices = [f"{x:.2f} kg".replace(".", ",") for x in PRICES]
    y = PRICES + np.arange(100)
    frame = pl.DataFrame({"price": prices, "day": DAYS.dt.strftime("%d/%m/%Y"), "y": y})
    frame.write_csv(tmp_path / "train.csv", separator=";")
    model = workflows.fit_table(tmp_path / "train.csv", "y", alpha=1e-6).estimator
    expected = model.predict(pl.DataFrame({"price": [1234.0], "day": ["2023-04-03"]}))
    row = pl.DataFrame({"price": ["1.234"], "day": ["03/04/2023"]})
    assert_allclose(model.predict(row), expected)
    for name, cell in [("price", "2.5"), ("price", "3 lb"), ("day", "04/25/2023")]:
        with pytest.raises(ValueError, match=f"{name}.*{cell}"):
            model.predict(row.with_columns(pl.lit(cell).alias(name)))
