import copy
import json
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import date, timedelta
from importlib.resources import files

import jsonschema
import numpy as np
import polars as pl
import pytest

from lineal import LinearClassifier, LinearRegressor
from lineal.exceptions import LinealError
from lineal.inference import summarize
from lineal.model import Model
from lineal.model.serialization import MAX_BYTES
from lineal.model.validation import KEY_TYPES, OPTIONAL_KEYS
from lineal.tables import RBF, Encoder

SCHEMA = json.loads(files("lineal.model").joinpath("schema.json").read_text(encoding="utf-8"))
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "size": [None, *RNG.normal(size=39).tolist()],
        "kind": RNG.choice(["a", "b'", "Éc"], 40),
        "day": [date(2020, 1, 1) + timedelta(20 * i) for i in range(40)],
        "note": [" ".join(RNG.choice(["red", "old", "big", "wet"], 8)) for _ in range(40)],
    }
)


def make_model(expand=None):
    encoder = Encoder.learn(FRAME, expand=expand)
    coef = np.random.default_rng(1).normal(size=(1, len(encoder.feature_names)))
    classes, roles = np.array(["no", "yes"]), {"target": ["y"], "weight": None}
    return Model(coef, np.ones(1) / 3, "logit", encoder, classes, 1, 0.1, roles=roles)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("expand", [None, "polynomial", "splines", RBF(components=4)])
def test_a_round_trip_is_exact_and_meets_the_schema(path, expand):
    model = make_model(expand)
    model.save(path)
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)
    loaded = Model.load(path)
    assert loaded.scores(FRAME).tobytes() == model.scores(FRAME).tobytes()
    assert (loaded.encoder, loaded.threshold, loaded.roles) == (model.encoder, 0.1, model.roles)


def test_every_float_keeps_its_bits(path):
    values = np.random.default_rng(0).integers(0, 1 << 64, 5000, np.uint64).view(np.float64)
    coef = np.r_[values[np.isfinite(values)], -0.0, 5e-324][None]
    Model(coef, np.zeros(1), "identity").save(path)
    assert Model.load(path).coef.tobytes() == coef.tobytes()


@pytest.mark.parametrize(
    "labels",
    [[False, True], [0, 1], [0.0, 1.0], ["0", "1"], ["a", "a\0"], [-1, 2**63 + 1], ["é", "\ud800"]],
)
def test_labels_keep_their_type(path, labels):
    Model(np.ones((1, 1)), np.zeros(1), "logit", classes=np.array(labels, object)).save(path)
    assert repr(Model.load(path).classes.tolist()) == repr(labels)


def test_nonfinite_values_survive_in_strict_json(path):
    settings = {"a": np.array([[np.nan, np.inf]]), "b": (np.float32("-inf"), np.int8(3))}
    Model(np.ones((1, 1)), np.zeros(1), "identity", settings=settings).save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert repr(Model.load(path).settings) == "{'a': [[nan, inf]], 'b': [-inf, 3]}"


def test_a_model_that_could_not_be_loaded_is_not_saved(path):
    path.write_text("old")
    with pytest.raises(ValueError, match="finite"):
        Model(np.full((1, 1), np.nan), np.zeros(1), "identity").save(path)
    with pytest.raises(TypeError, match="cannot hold the function"):
        Model(np.ones((1, 1)), np.zeros(1), "identity", settings={"cv": make_model}).save(path)
    assert path.read_text() == "old"


def test_a_kill_during_the_write_leaves_the_old_file(path):
    path.write_text("old")
    script = (
        "import os, sys, numpy; from lineal.model import Model\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "Model(numpy.ones((1, 1)), numpy.zeros(1), 'identity').save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not JSON"),
        (pickle.dumps([1]), "not JSON"),
        (b"[1]", "not a lineal model"),
        (b'{"format": 1, "lineal": "0.1", "coef": [[1', "truncated"),
        (b'{"format": 3, "lineal": "9.0"}', "newer.*Upgrade"),
        (b'{"format": 1, "lineal": "0.1"}', "'coef' is missing"),
        (b'{"coef": NaN}', "holds NaN"),
        (b"[" * 100_000, "nested"),
        (b"[" * 40 + b"]" * 40, "nested"),
    ],
    ids=range(10),
)
def test_an_invalid_file_is_named_with_the_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"model\.json: .*{cause}"):
        Model.load(path)


def test_a_huge_file_is_rejected_without_reading(path):
    with path.open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 512 MB"):
        Model.load(path)


def iter_entries(node):
    """Yield every (container, key), but only the first few of a long list."""
    keys = node if isinstance(node, dict) else range(min(len(node), 4))
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iter_entries(node[key])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("expand", ["polynomial", "splines", RBF(components=4)])
def test_a_damaged_document_scores_or_is_rejected(path, expand):
    invalid_values = [
        None,
        True,
        -1,
        0,
        2,
        10**400,
        1e308,
        "",
        "x",
        [],
        [[]],
        [0],
        {},
        {"$float": "nan"},
    ]
    rng, outcomes = np.random.default_rng(0), set()
    make_model(expand).save(path)
    original = json.loads(path.read_text())
    for _ in range(400):
        document = copy.deepcopy(original)
        options = list(iter_entries(document))
        node, key = options[rng.integers(len(options))]
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = invalid_values[rng.integers(len(invalid_values))]
        path.write_text(json.dumps(document))
        try:
            model = Model.load(path)
            VALIDATOR.validate(document)  # the published schema allows all that the loader does
            assert len(model.predictions(model.scores(FRAME))) == len(FRAME)
            outcomes.add("scored")
        except LinealError:
            outcomes.add("rejected")
    assert outcomes == {"scored", "rejected"}


def test_damaged_bytes_load_or_are_rejected(path):
    rng, rejected = np.random.default_rng(0), 0
    make_model().save(path)
    original = path.read_bytes()
    for _ in range(300):
        index = rng.integers(len(original) - 2)
        path.write_bytes(original[:index])
        with pytest.raises(ValueError, match="Cannot load"):
            Model.load(path)
        path.write_bytes(original[:index] + rng.bytes(1) + original[index + 1 :])
        try:
            Model.load(path)
        except ValueError as error:
            assert "Cannot load" in str(error)
            rejected += 1
    assert rejected > 200


def test_the_schema_has_the_keys_and_types_that_the_loader_checks():
    keys = ["format", "lineal", *KEY_TYPES]
    assert list(SCHEMA["properties"]) == keys
    assert SCHEMA["required"] == [key for key in keys if key not in OPTIONAL_KEYS]
    for key, types in KEY_TYPES.items():
        validator = VALIDATOR.evolve(schema=SCHEMA["properties"][key] | {"$defs": SCHEMA["$defs"]})
        for value in (None, True, 1, 0.5, "log", [], {}):
            assert type(value) in types or not validator.is_valid(value), (key, value)


def fit_unpenalized(case):
    X, y = FRAME["size", "kind"], np.arange(len(FRAME)) % 7
    if case == "firth":
        return LinearClassifier(firth=True).fit(X[1:], y[1:] > 3).model_
    if case == "softmax":
        return LinearClassifier(alpha=0).fit(X[1:], y[1:] % 3).model_
    return LinearRegressor(alpha=0).fit(X, np.c_[y, y**2], groups=np.arange(len(y)) // 4).model_


@pytest.mark.parametrize("case", ["targets", "softmax", "firth"])
def test_records_survive_a_round_trip_under_the_file_keys(path, case):
    model = fit_unpenalized(case)
    model.save(path)
    text, loaded = path.read_text(), Model.load(path)
    assert loaded.training == model.training == json.loads(text)["training"]
    assert loaded.statistics == model.statistics == json.loads(text)["statistics"]
    assert summarize(loaded).to_dict() == summarize(model).to_dict()
    loaded.save(path)
    assert path.read_text() == text


@pytest.mark.parametrize("case", ["targets", "softmax", "firth"])
def test_damaged_records_give_a_summary_or_are_rejected(path, case):
    fit_unpenalized(case).save(path)
    document, rng = json.loads(path.read_text()), np.random.default_rng(0)
    invalid_values = [None, -1, 0, 10**400, "x", [], [[]], [0], {}, {"$float": "nan"}]
    entries = [*iter_entries(document["training"]), *iter_entries(document["statistics"])]
    for node, key in entries:
        original, node[key] = node[key], invalid_values[rng.integers(len(invalid_values))]
        path.write_text(json.dumps(document))
        with suppress(LinealError):
            str(summarize(Model.load(path)))
        node[key] = original


def test_unknown_keys_in_records_are_ignored(path):
    fit_unpenalized("targets").save(path)
    document = json.loads(path.read_text())
    document["training"]["added_later"] = document["statistics"]["added_later"] = 1
    path.write_text(json.dumps(document))
    assert summarize(Model.load(path)).cov == "cluster"
