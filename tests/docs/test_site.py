"""The manual builds strictly, and the site loads nothing from the network."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_site_builds_and_stands_alone(tmp_path):
    pytest.importorskip("mkdocs")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for page in tmp_path.rglob("*.html"):
        text = page.read_text(encoding="utf-8")
        assert not re.findall(r'<(?:script|link|img)\b[^>]*="(?:https?:)?//', text), page


def test_the_picture_of_the_layers_is_current():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    picture = (ROOT / "docs/images/architecture.svg").read_text(encoding="utf-8")
    drawn = re.findall(r'font-weight="bold">([a-z_, ]+)<', picture)
    assert drawn == [layer.replace(" |", ",") for layer in layers]
