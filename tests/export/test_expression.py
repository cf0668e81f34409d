"""The operations of the expression builders, including where they are undefined."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from lineal.model import Model

X = np.array([-2.5, 0.0, 0.5, 1.0, 30.0])


def test_operations_match_numpy(engine, monkeypatch):
    def build_scores(builder):
        x = builder.read_raw("x0")
        log = builder.call("log", x)
        scores = [builder.call(name, x) for name in ("abs", "cos", "exp", "floor", "sqrt")]
        scores += [builder.apply(operator, log, 0) for operator in ("<", "<=", ">", ">=", "=")]
        scores.append(builder.apply("/", builder.apply(">", x, 0), builder.apply("+", x, 1)))
        scores.append(builder.lookup(builder.find_interval(log, np.arange(2.0)), np.arange(3.0)))
        return list(map(builder.store, scores))

    for module in ("sql", "onnx"):
        monkeypatch.setattr(f"lineal.export.{module}.build_scores", build_scores)
    with np.errstate(invalid="ignore"):
        expected = [np.abs(X), np.cos(X), np.exp(X), np.floor(X), np.sqrt(X)]
    expected += [np.where(X > 0, x, np.nan) for x in (X < 1, X <= 1, X > 1, X >= 1, X == 1)]
    expected += [(X > 0) / (X + 1), [np.nan, np.nan, 0, 1, 2]]
    model = Model(np.ones((len(expected), 1)), np.zeros(len(expected)), "identity", flat=False)
    actual = engine(model, pl.DataFrame({"x0": X}))
    assert_allclose(np.array(list(actual.values()), float), expected, atol=1e-14)
