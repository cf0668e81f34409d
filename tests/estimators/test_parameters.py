"""The constructors' parameters: their documentation, suggested names and serialization."""

import ast
import inspect
import re
from typing import get_args

import numpy as np
import pytest

import lineal
from lineal import LinearClassifier, LinearRegressor, penalties, solvers
from lineal.estimators import classifier, params, registry, regressor
from lineal.exceptions import InputTypeError, ParameterError
from lineal.losses.registry import list_loss_names

X = np.random.default_rng(0).normal(size=(40, 2))
Y = X @ [1.0, -1.0]


def parse_parameter_docs(estimator_class):
    section = inspect.getdoc(estimator_class).split("----------\n")[1].split("\n\nAttributes")[0]
    return {entry.split(" : ")[0]: entry for entry in re.split(r"\n(?=\w+ : )", section)}


@pytest.mark.parametrize("estimator_class", [LinearRegressor, LinearClassifier])
def test_docstring_gives_every_parameter_in_order_with_its_default(estimator_class):
    entries = parse_parameter_docs(estimator_class)
    parameters = inspect.signature(estimator_class).parameters
    assert list(entries) == list(parameters)
    for name, parameter in parameters.items():
        default = entries[name].splitlines()[0].split("default=")[1]
        assert ast.literal_eval(default) == parameter.default


def test_shared_parameters_have_the_same_documentation():
    # The text is repeated, because editors and mkdocstrings read docstrings without running code.
    expected, actual = map(parse_parameter_docs, (LinearRegressor, LinearClassifier))
    assert [name for name in expected if actual[name] != expected[name]] == ["loss"]


@pytest.mark.parametrize(
    ("literal", "registered"),
    [
        (regressor.LossName, list_loss_names("regression")),
        (classifier.LossName, list_loss_names("classification")),
        (classifier.RuleName, registry.THRESHOLD_RULES),
        (params.PenaltyName, penalties.PENALTIES),
        (params.ExpansionName, registry.EXPANSIONS),
    ],
)
def test_suggested_names_are_registered(literal, registered):
    assert set(get_args(literal)) <= set(registered)


@pytest.mark.parametrize("name", registry.CLASSES)
def test_file_keys_cover_the_constructor(name):
    parameters = inspect.signature(registry.CLASSES[name]).parameters
    assert set(registry.FILE_KEYS[name]) == set(parameters)


@pytest.mark.parametrize(
    "value",
    [solvers.SGD(0.1, batch_size=8), penalties.L0(3, upper={"a": 1.0}), lineal.Auto("1se", "mae")],
)
def test_parameter_object_survives_serialization(value):
    assert registry.from_json(registry.to_json(value)) == value


def test_model_with_a_custom_penalty_is_saved_and_loaded(tmp_path):
    class MostlyL1(penalties.Penalty):
        l1_ratio = 0.9

    model = LinearRegressor(penalty=MostlyL1(), alpha=0.1).fit(X, Y)
    model.save(tmp_path / "model.json")
    loaded = lineal.load(tmp_path / "model.json")
    assert loaded.penalty == "custom"
    assert np.array_equal(loaded.predict(X), model.predict(X))


def test_extra_argument_in_a_name_raises():
    with pytest.raises(InputTypeError, match=r"loss='huber\(1, 2\)' is invalid"):
        LinearRegressor(loss="huber(1, 2)").fit(X, Y)


@pytest.mark.parametrize("cv", [1, 41, "five", [([0, 1], [99])]])
def test_invalid_cv_raises_parameter_error(cv):
    with pytest.raises(ParameterError, match="cv cannot split the rows"):
        LinearRegressor(cv=cv).fit(X, Y)
