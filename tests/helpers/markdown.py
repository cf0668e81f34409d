"""Run the examples on a Markdown page."""

import os
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path


def run_examples(page, directory, monkeypatch):
    """Run the page's `python` and `sh` blocks in order, beside copies of the bundled tables."""
    for table in Path(files("lineal") / "data").glob("*.csv"):
        shutil.copy(table, directory)
    monkeypatch.chdir(directory)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {}
    text = page.read_text(encoding="utf-8")
    for language, code in re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", text):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        else:
            process = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
