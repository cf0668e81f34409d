"""Errors of additive models name only remedies that these models accept."""

import numpy as np
import polars as pl
import pytest

from lineal import LinearClassifier
from lineal.exceptions import ParameterError, SeparationError

X = pl.DataFrame({"x": np.linspace(-1, 1, 60), "z": np.random.default_rng(0).normal(size=60)})
Y = X["x"].to_numpy() > 0


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"penalty": "l2(lower=0)"}, "needs penalty='l2', without bounds or weights"),
        ({"firth": True}, "needs firth=False. Use that, or .*expand='splines'"),
    ],
)
def test_conflict_names_the_requirement(params, expected):
    with pytest.raises(ParameterError, match=expected):
        LinearClassifier(expand="auto", **params).fit(X, Y)


@pytest.mark.parametrize("expand", [None, "auto"])
def test_separation_suggests_firth_only_where_it_is_accepted(expand):
    with pytest.raises(SeparationError) as error:
        LinearClassifier(expand=expand, alpha=0).fit(X, Y)
    assert ("firth" in str(error.value)) == (expand is None)
