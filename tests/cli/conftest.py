import io
import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from lineal.cli import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def frame(self):
        return pl.read_csv(io.StringIO(self.out))


def make_loans(n=300, seed=0):
    rng = np.random.default_rng(seed)
    income, debt = rng.normal(50, 10, n).round(2), rng.uniform(1, 9, n).round(2)
    region = rng.choice(["north", "south", "west"], n)
    score = (50 - income) / 6 + (debt - 6) / 2 + (region == "south")
    return pl.DataFrame(
        {
            "id": [f"{seed:02}{i:04}" for i in range(n)],
            "income": income,
            "debt": debt,
            "region": region,
            "default": np.where(rng.logistic(size=n) < score, "yes", "no"),
            "cost": (3 * score + rng.normal(size=n)).round(3),
        }
    )


@pytest.fixture
def loans():
    return make_loans()


@pytest.fixture
def new_loans():
    return make_loans(200, seed=1)


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    """A directory with a tuned classifier of `default`, and a classical regressor of `cost`."""
    directory = tmp_path_factory.mktemp("model_directory")
    make_loans().write_csv(data := directory / "loans.csv")
    for target, flags in {"default": "--drop cost", "cost": "--drop default --alpha 0"}.items():
        out = str(directory / f"{target}.json")
        assert main(["fit", str(data), "--target", target, "--out", out, *flags.split()]) == 0
    return directory


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys, model_directory, loans, new_loans):
    """Run the command in a directory that holds loans.csv, new.csv, default.json and cost.json."""
    monkeypatch.chdir(tmp_path)
    loans.write_csv("loans.csv")
    new_loans.write_csv("new.csv")
    for model in model_directory.glob("*.json"):
        (tmp_path / model.name).write_bytes(model.read_bytes())

    def run_command(command, *arguments, status=0):
        capsys.readouterr()
        result = CommandResult(main([*command.split(), *arguments]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run_command
