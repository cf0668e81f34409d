"""The bundled data sets, which have names such as `example:penguins`."""

import os
from pathlib import Path

from lineal._utils.types import FilePath
from lineal.exceptions import make_unknown_option_error

_DATA_DIRECTORY = Path(__file__).parent.parent / "data"


def resolve_example_path(path: FilePath) -> str:
    """Return the file of a bundled data set. Any other path, or an existing one, is unchanged."""
    name = os.fspath(path)
    if not name.startswith("example:") or os.path.exists(name):
        return name
    examples = {f"example:{file.stem}": file for file in sorted(_DATA_DIRECTORY.glob("*.csv"))}
    if name not in examples:
        raise make_unknown_option_error("example table", name, examples)
    return str(examples[name])
