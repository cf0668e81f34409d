"""Every example in the README and the manual runs, and every link resolves."""

import re
from pathlib import Path

import pytest
from helpers.markdown import run_examples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    for link in re.findall(r"\]\((?!\w+:)([^)#]+)", prose):
        assert (page.parent / link).exists(), link
    run_examples(page, tmp_path, monkeypatch)
