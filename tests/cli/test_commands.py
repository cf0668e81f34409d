import contextlib
import os
import pty
import sqlite3
import subprocess
import sys
import warnings
from pathlib import Path
from unittest.mock import Mock

import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics

import lineal
from lineal._utils import progress
from lineal.cli import terminal
from lineal.workflows import paths


def run_python(script, *arguments, **options):
    return subprocess.run([sys.executable, "-c", script, *arguments], text=True, **options)


@pytest.mark.parametrize(
    ("command", "forbidden"),
    [
        ("--help", {"numpy", "polars"}),
        ("fit --help", {"numpy", "polars"}),
        ("predict default.json new.csv --explain", {"numba", "sklearn", "scipy", "rich"}),
        ("show cost.json", {"numba", "sklearn"}),
    ],
)
def test_a_command_loads_only_what_it_needs(run_cli, command, forbidden):
    script = "import sys; from lineal.cli import main; assert main() == 0; print(*sys.modules)"
    result = run_python(script, *command.split(), capture_output=True, check=True)
    assert not forbidden.intersection(result.stdout.splitlines()[-1].split())


def test_show_matches_statsmodels(run_cli, loans):
    reference = smf.ols("cost ~ income + debt + region", loans.to_pandas()).fit(cov_type="HC3")
    assert f" {reference.bse['income']:.5g} " in run_cli("show cost.json --cov HC3").out
    assert run_cli("show cost.json --json").json["measures"][0]["r2"] == pytest.approx(
        reference.rsquared
    )
    assert "region = south" in run_cli("show default.json").out


def test_inspect_shows_a_column_that_cannot_be_read(run_cli):
    Path("t.csv").write_text("a,b\n" + "".join(f"{i}.5,x\n" for i in range(30)) + "1o,y\n")
    first, second = run_cli("inspect t.csv --json").json["columns"]
    assert (first["kind"], second["kind"], second["examples"]) == (
        "unreadable",
        "category",
        ["x", "y"],
    )
    assert "'1o'" in run_cli("inspect t.csv").out
    assert run_cli("inspect t.csv --missing 1o --json").json["columns"][0]["missing"] == 1


def test_evaluate_reads_labels_in_another_spelling(run_cli, new_loans):
    new_loans.with_columns(pl.col("default").str.to_uppercase()).write_csv("new.csv")
    estimates = run_cli("evaluate default.json new.csv --json --report r.html").json["metrics"]
    probability = lineal.load("default.json").predict_proba(new_loans)[:, 1]
    expected = metrics.roc_auc_score(new_loans["default"] == "yes", probability)
    assert estimates["roc_auc"]["value"] == pytest.approx(expected, rel=1e-12)
    assert Path("r.html").exists()


def test_compare_models_of_different_columns(run_cli):
    run_cli("fit loans.csv --target default --drop cost --drop income --out weak.json")
    verdict = run_cli("compare weak.json default.json --data new.csv --json").json["verdict"]
    assert verdict.index("default.json") < verdict.index("weak.json")
    assert (
        "differ in their target"
        in run_cli("compare cost.json weak.json --data new.csv", status=1).err
    )
    assert "two or more" in run_cli("compare weak.json --data new.csv", status=1).err


def test_export(run_cli, new_loans):
    run_cli("export cost.json --out m.sql --table loans --keep id")
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        new_loans.to_pandas().to_sql("loans", database)
        scored = dict(database.execute(Path("m.sql").read_text()))
    assert_allclose(
        [scored[key] for key in new_loans["id"]], lineal.load("cost.json").predict(new_loans)
    )
    run_cli("export default.json --out m.onnx")
    assert (
        Path("m.onnx").read_bytes()
        == lineal.export.to_onnx(lineal.load("default.json")).SerializeToString()
    )


def test_control_characters_and_markup_stay_text(run_cli, loans):
    name = "[bold]a\x1b]0;title\x07"
    labels = pl.col("default").replace({"yes": "\x1b[2Jyes"})
    loans.rename({"income": name}).with_columns(labels).write_csv("t.csv")
    commands = ["inspect t.csv", "fit t.csv --target default --drop cost --out m.json"]
    for command in [*commands, "show m.json", "predict m.json t.csv --explain"]:
        result = run_cli(command)
        assert "[bold]a\\x1b]0;title\\x07" in result.out
        assert "\x1b" not in result.out + result.err
    assert "\\x1b" in run_cli("predict m.json new.csv", status=1).err


@pytest.mark.parametrize(
    ("error", "status", "expected"),
    [
        (KeyboardInterrupt(), 130, "Stopped.\n"),
        (MemoryError(), 1, "Error: Out of memory."),
        (OSError(28, "No space left on device"), 1, "Error: No space left on device.\n"),
        (lineal.ConvergenceError("It stalled."), 1, "Error: It stalled.\n"),
    ],
)
def test_failures_give_no_traceback(run_cli, monkeypatch, error, status, expected):
    def raise_error(_):
        raise error

    monkeypatch.setattr(paths, "resolve_path", raise_error)
    assert run_cli("inspect loans.csv", status=status).err.startswith(expected)


@pytest.mark.parametrize("error", [ValueError("x"), TypeError("x"), KeyError("x")])
def test_any_other_exception_is_an_internal_error(run_cli, monkeypatch, error):
    monkeypatch.setattr(paths, "resolve_path", Mock(side_effect=error))
    message = run_cli("inspect loans.csv", status=70).err
    assert message.startswith(f"Internal error: {type(error).__name__}")
    assert "--debug" in message
    assert "Traceback" not in message
    assert "Traceback" in run_cli("inspect loans.csv --debug", status=70).err


@pytest.mark.parametrize(
    "command",
    [
        "fit absent.csv --target y",
        "predict cost.json absent.csv",
        "show absent.json",
        "inspect absent.csv",
        "evaluate cost.json absent.csv",
        "compare cost.json absent.json --data new.csv",
        "export absent.json --out m.sql",
    ],
)
def test_debug_adds_the_traceback_in_every_command(run_cli, command):
    message = run_cli(command, status=1).err
    assert message.startswith("Error: ")
    debug_message = run_cli(command, "--debug", status=1).err
    assert debug_message.startswith("Traceback")
    assert debug_message.endswith(message)


def test_an_unknown_flag_suggests_the_nearest_one(run_cli):
    assert "--explain" in run_cli("predict cost.json new.csv --explian", status=2).err


def test_piped_output_is_utf8_in_any_locale(run_cli):
    Path("t.csv").write_text("name,income,debt,region\nZoë,50,5,west\n", encoding="utf-8")
    command = [sys.executable, "-m", "lineal", "predict", "cost.json", "t.csv", "--keep", "name"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "Zoë".encode() in printed


@pytest.mark.parametrize("arguments", ["predict cost.json loans.csv", "--help", "fit --help"])
def test_a_closed_pipe_is_quiet(run_cli, arguments):
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "lineal", *arguments.split()]
    result = subprocess.run(command, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (result.returncode, result.stderr) == (141, b"")


def test_warnings_and_compiling_are_reported_once(capsys):
    with terminal.configure_output(), terminal.show_progress():
        warnings.simplefilter("always")
        for _ in range(2):
            warnings.warn("Mind this.", stacklevel=1)
            progress.report_progress(progress.COMPILING_TASK)
            progress.report_progress("Tuning", 1, 2)
    assert capsys.readouterr() == ("", f"Note: Mind this.\n{progress.COMPILING_TASK}.\n")


def test_a_terminal_gets_a_progress_bar():
    script = (
        "from lineal._utils import progress; from lineal.cli import terminal\n"
        "with terminal.show_progress():\n"
        "    progress.report_progress('Reading'); progress.report_progress('Tuning [a]', 1, 4)"
    )
    screen, device = pty.openpty()
    run_python(script, stderr=device, check=True, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(device)
    assert "Tuning [a]" in shown
    assert "25%" in shown


def test_a_feature_may_also_group_or_weight_the_evaluated_rows(run_cli, new_loans):
    report = run_cli("evaluate cost.json new.csv --group REGION --weight debt --json").json
    predicted = lineal.load("cost.json").predict(new_loans)
    expected = metrics.mean_absolute_error(
        new_loans["cost"], predicted, sample_weight=new_loans["debt"]
    )
    assert report["metrics"]["mae"]["value"] == pytest.approx(expected)


def test_one_models_offset_may_be_anothers_feature(run_cli):
    run_cli("fit loans.csv --target cost --drop default --offset debt --alpha 0 --out offset.json")
    both = run_cli("compare cost.json offset.json --data new.csv --json").json["models"]
    for name, estimates in both.items():
        single = run_cli(f"evaluate {name} new.csv --json").json["metrics"]
        assert estimates["rmse"]["value"] == pytest.approx(single["rmse"]["value"])


def test_each_note_is_printed_once(run_cli, loans):
    loans.with_columns(loans["cost"].scatter(0, None), constant=1).write_csv("gaps.csv")
    result = run_cli("fit gaps.csv --target cost --alpha 1")
    assert (result.out + result.err).count("are left out") == 1
    assert (result.out + result.err).count("'id'") == 1
