"""Programs written against release 0.1.0 keep working.

`release_0_1_0/` holds that release's public names and its manual's examples. Never edit them.
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from helpers.markdown import run_examples

RELEASE_DIRECTORY = Path(__file__).parent / "release_0_1_0"
PAGES = sorted((RELEASE_DIRECTORY / "examples").glob("*.md"))
PUBLIC_NAMES = (RELEASE_DIRECTORY / "api.txt").read_text(encoding="utf-8").splitlines()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_unchanged(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


def list_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, p.default) for p in parameters if p.name != "self"]


@pytest.mark.parametrize("entry", PUBLIC_NAMES, ids=lambda entry: entry.partition("(")[0])
def test_public_name_accepts_its_released_signature(entry):
    owner_name, name, signature = re.fullmatch(r"([\w.]+)\.(\w+)(\(.*\))?", entry).groups()
    owner = resolve_name(owner_name)
    if signature is None:
        fields = [inspect.get_annotations(base) for base in getattr(owner, "__mro__", ())]
        assert hasattr(owner, name) or any(name in annotations for annotations in fields)
        return
    released = list_parameters(eval(f"lambda {signature[1:-1]}: 0"))
    current = list_parameters(getattr(owner, name))
    required = {name for name, _, default in released if default is inspect.Parameter.empty}
    current = [  # a required parameter may become optional
        (name, kind, inspect.Parameter.empty if name in required else default)
        for name, kind, default in current
    ]
    positional = [p for p in released if p[1] is inspect.Parameter.POSITIONAL_OR_KEYWORD]
    assert current[: len(positional)] == positional
    assert all(parameter in current for parameter in released)
    added = [default for name, _, default in current if name not in {p[0] for p in released}]
    assert inspect.Parameter.empty not in added
