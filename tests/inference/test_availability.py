import numpy as np
import pytest

from lineal import LinearClassifier, LinearRegressor
from lineal.exceptions import use_parameter_formatter
from lineal.inference import summarize
from lineal.model import Model
from lineal.model.fit_info import NoStatistics

X = np.random.default_rng(0).normal(size=(40, 2))
Y = np.arange(40) % 2


def format_flag(name, value):
    return f"--{name} {value}"


@pytest.mark.parametrize(
    ("estimator", "stored", "flag"),
    [
        (
            LinearRegressor(alpha=1),
            "A penalty shrinks or selects the estimates, so the usual tests would mislead. For "
            "valid ones, fit with alpha=0 on columns that were chosen without these rows.",
            "--alpha 0",
        ),
        (
            LinearClassifier("squared_hinge", alpha=0),
            "The squared_hinge loss is not a likelihood here. Use loss='logistic'.",
            "--loss logistic",
        ),
        (
            LinearRegressor(alpha=0, solver="gd"),
            "The fit may have stopped short of the optimum. Use solver='auto', and no max_iter.",
            "--solver auto",
        ),
    ],
    ids=["penalized", "not a likelihood", "not converged"],
)
def test_the_reason_follows_the_reader_and_not_the_writer(tmp_path, estimator, stored, flag):
    with use_parameter_formatter(format_flag):
        estimator.fit(X, Y).save(tmp_path / "m.json")
    model = Model.load(tmp_path / "m.json")
    assert model.statistics == {"reason": stored}
    assert summarize(model).notes[0].endswith(stored)
    with use_parameter_formatter(format_flag):
        assert flag in summarize(model).notes[0]


def test_an_unknown_reason_is_printed_as_stored():
    model = Model([[1.0]], [0.0], "identity", inference_info=NoStatistics("A {new} reason."))
    assert summarize(model).notes[0].endswith("A {new} reason.")
