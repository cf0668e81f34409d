from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lineal.model import Model, largest_contributions
from lineal.model.fit_info import ConvergenceInfo, TrainingInfo
from lineal.tables import Encoder


def make_training_info(means):
    convergence = ConvergenceInfo("newton", "converged", 0.0, 1.0, [0.0], [])
    stds, baseline = np.ones_like(means), np.zeros(1)
    return TrainingInfo(
        [0.0], None, [True], None, ["custom"], 50, baseline, means, stds, convergence
    )


@pytest.mark.parametrize("sparse", [False, True])
def test_contributions_are_by_column_and_add_up_to_the_score(sparse):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"size": rng.normal(9, 2, 50), "town": rng.choice(list("pqrs"), 50)})
    encoder = replace(Encoder.learn(frame), sparse=sparse)
    means = encoder.transform(frame, dense=True).mean(axis=0)
    model = Model(
        rng.normal(size=(1, 5)),
        np.ones(1),
        "identity",
        encoder,
        training_info=make_training_info(means),
    )
    scores = model.scores(frame)
    names, which, amount = largest_contributions(model, model.features(frame), scores)
    assert names == ["size", "town"]
    assert_allclose(amount.sum(axis=1), scores[:, 0] - scores.mean(), atol=1e-12)
    assert_allclose(amount[which == 0], model.coef[0, 0] * (frame["size"].to_numpy() - means[0]))
    assert (np.abs(amount[:, 0]) >= np.abs(amount[:, 1])).all()


@pytest.mark.parametrize(
    ("coef", "link", "expected"),
    [
        ([[1, 1]], "logit", [[3, -1], [3, 1]]),
        ([[4, 1], [1, 1], [1, 4]], "softmax", [[6, 1], [3, 1]]),
    ],
)
def test_a_positive_amount_favors_the_predicted_class(coef, link, expected):
    classes = np.arange(max(2, len(coef)))
    model = Model(
        coef,
        np.zeros(len(coef)),
        link,
        classes=classes,
        training_info=make_training_info(np.zeros(2)),
    )
    X = np.array([[3.0, -1.0], [-3.0, -1.0]])
    assert_array_equal(largest_contributions(model, X, model.scores(X)).amount, expected)


@pytest.mark.filterwarnings("ignore:The model was fitted on an array")
def test_arrays_and_numeric_frames_are_interchangeable():
    frame = pl.DataFrame({"b": [1.5, 2.0, 4.0], "a": [3, 1, 1]})
    named = Model([[1, 10]], [0], "identity", Encoder.learn(frame))
    positional = Model([[1, 10]], [0], "identity")
    assert_array_equal(named.scores(frame.to_numpy()), [[31.5], [12], [14]])
    assert_array_equal(positional.scores(frame), [[31.5], [12], [14]])
    with pytest.raises(ValueError, match="Column 'a' holds String"):
        positional.scores(frame.cast({"a": pl.String}))
