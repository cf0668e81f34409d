"""The encoder's record in the model file is validated, and cannot be larger than it looks."""

import copy

import polars as pl
import pytest

from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.serialization import InvalidRecordError

FRAME = pl.DataFrame({"size": [1.5, 2.5, None, 0.5], "zone": ["a", "b", "a", "c"]})
RECORD = Encoder.learn(FRAME).to_dict()
LINE, _, LEVELS = RECORD["terms"]
SPLINE = {"kind": "linear_spline", "variable": LINE["variable"], "knots": list(range(100))}


def make_interaction(*factors):
    return {"kind": "interaction", "factors": list(factors)}


def test_record_is_rewritten_unchanged():
    assert Encoder.from_dict(copy.deepcopy(RECORD)).to_dict() == RECORD


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        ({"kind": "number"}, "encoder.terms is of an unknown kind"),
        (LINE | {"variable": LEVELS["variable"]}, "terms.variable is of an unknown kind"),
        (LINE | {"variable": {"kind": "number", "column": "zone"}}, "does not name a column"),
        (LINE | {"variable": {"kind": "number", "column": "other"}}, "does not name a column"),
        (LINE | {"lower": 2, "upper": 1}, "(linear) is inconsistent"),
        (LINE | {"extra": 1}, "must have the fields"),
        (LEVELS | {"levels": [0, 3]}, "(one_hot) is inconsistent"),
        (LEVELS | {"levels": [-1]}, "(one_hot) is inconsistent"),
        (LEVELS | {"levels": [1, 1]}, "(one_hot) is inconsistent"),
        (SPLINE | {"knots": [1, 1]}, "(linear_spline) is inconsistent"),
        (SPLINE | {"knots": [-1e308, 1e308]}, "(linear_spline) is inconsistent"),
        (make_interaction(LINE, make_interaction(LINE, LINE)), "factors is of an unknown kind"),
        (make_interaction(*[LINE] * 11), "(interaction) is inconsistent"),
        (make_interaction(*[SPLINE] * 10), "encoder has too many features"),
    ],
    ids=range(14),
)
def test_invalid_term_is_rejected_with_its_reason(term, reason):
    with pytest.raises(InvalidRecordError) as caught:
        Encoder.from_dict(RECORD | {"terms": [term]})
    assert reason in caught.value.reason
