"""The API reference lists every public name, and each has a complete numpydoc docstring."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
from sklearn.base import BaseEstimator

import lineal

ROOT = Path(__file__).parents[2]
ENTRY = r"(?m)^::: (\S+)\n(?:    options:\n      members: \[(.*)\])?"
MEMBERS = dict(re.findall(ENTRY, (ROOT / "docs/api.md").read_text(encoding="utf-8")))
METHODS = [f"{name}.{member}" for name in MEMBERS for member in re.findall(r"\w+", MEMBERS[name])]
MODULES = [f"lineal.{name}" for name in lineal.__all__ if inspect.ismodule(getattr(lineal, name))]


def is_documented(name):
    target = resolve_name(name)
    return inspect.ismodule(target) or any(resolve_name(entry) is target for entry in MEMBERS)


@pytest.mark.parametrize("name", [*MEMBERS, *METHODS])
def test_docstring_describes_every_parameter(name):
    target = resolve_name(name)
    docstring = inspect.getdoc(target)
    assert docstring
    if inspect.isclass(target) and issubclass(target, BaseException):
        return
    entries = " ".join(re.findall(r"(?m)^([\w*, ]+?) : ", docstring))
    expected = set(inspect.signature(target).parameters) - {"self"}
    assert expected <= set(re.findall(r"\w+", entries))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [*MEMBERS, *METHODS])
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(resolve_name(name)), {}, name, "", 0)
    assert test.examples or name in METHODS
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(test).failed == 0


@pytest.mark.parametrize("module_name", ["lineal", "lineal.tables", *MODULES])
def test_every_name_of_a_public_module_is_listed(module_name):
    names = import_module(module_name).__all__
    assert [name for name in names if not is_documented(f"{module_name}.{name}")] == []


@pytest.mark.parametrize("name", ["lineal.LinearRegressor", "lineal.LinearClassifier"])
def test_every_member_of_an_estimator_is_listed(name):
    estimator_class = resolve_name(name)
    members = set(dir(estimator_class)) - set(dir(BaseEstimator))
    public = {member for member in members if not re.fullmatch(r"_.*|set_\w+_request", member)}
    attributes = re.findall(r"\w+_\b", inspect.getdoc(estimator_class).split("Attributes\n")[1])
    assert public <= {*MEMBERS[name].split(", "), *attributes}


def test_every_name_that_the_manual_imports_is_listed():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        text = page.read_text(encoding="utf-8")
        for module_name, names in re.findall(r"(?m)^from (lineal\S*) import (.*)", text):
            for name in names.split(", "):
                assert is_documented(f"{module_name}.{name}"), (page, name)
