"""Each command gives, streamed or on a cluster, what it gives in memory."""

import errno
import os
import re
import tempfile
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import lineal
from lineal.io import byte_ranges, discovery
from lineal.workflows import predict


@pytest.fixture
def force_streaming(monkeypatch):
    """From this call on, every table is large."""

    def patch_thresholds():
        monkeypatch.setattr(discovery, "STREAMING_MIN_BYTES", 0)
        monkeypatch.setattr(byte_ranges, "PARTITION_BYTES", 2_500)

    return patch_thresholds


def assert_same_model(first, second):
    one, other = lineal.load(first), lineal.load(second)
    assert one.model_.encoder.feature_names == other.model_.encoder.feature_names
    assert one.model_.roles == other.model_.roles
    assert_allclose(one.coef_, other.coef_, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        ("t.csv", "--target default --drop cost --weight debt --group id"),
        ("t.parquet", "--target cost --offset debt --test new.csv"),
    ],
)
def test_fit(run_cli, force_streaming, loans, data, flags):
    row = pl.int_range(pl.len())
    target = pl.when(row > 290).then(pl.lit("late")).when(row % 50 == 0).then(pl.lit("Yes "))
    table = loans.with_columns(
        default=target.when(row > 90).then("default"), cost=pl.when(row > 90).then("cost")
    )
    table.write_csv("t.csv")
    table.write_parquet("t.parquet")
    command = f"fit {data} {flags} --alpha 0.01 --tol 1e-10 --json --out"
    expected = run_cli(command, "memory.json")
    force_streaming()
    actual = run_cli(command, "streamed.json")
    assert "cannot be streamed" not in actual.err
    assert "and are left out" in actual.err
    for key in ("task", "why", "rows", "columns", "features", "positive"):
        assert actual.json["fit"][key] == expected.json["fit"][key]
    assert_same_model("streamed.json", "memory.json")


def extract_verdict(result):
    """A report's first two lines, less the intervals, which only memory allows to be resampled."""
    return re.sub(r"\(.*? to .*?\)", "", "\n".join(result.out.splitlines()[:2]))


def test_evaluate_and_compare(run_cli, force_streaming):
    Path("other.json").write_bytes(Path("cost.json").read_bytes())
    commands = ["evaluate cost.json new.csv", "compare cost.json other.json --data new.csv"]
    expected = [extract_verdict(run_cli(command)) for command in commands]
    force_streaming()
    assert [extract_verdict(run_cli(command)) for command in commands] == expected


@pytest.mark.parametrize("out", ["", "--json", "--out s.csv", "--out s.parquet", "--out s.xlsx"])
def test_predict(run_cli, force_streaming, new_loans, out):
    def score_table():
        result = run_cli(f"predict default.json t.csv --keep id --explain {out}")
        if "--out" in out:
            return lineal.read_table(out.split()[1]), result.err
        return pl.DataFrame(
            result.json, infer_schema_length=None
        ) if out else result.frame, result.err

    new_loans[-1, "region"] = "east"
    new_loans.write_csv("t.csv")
    expected, notes = score_table()
    force_streaming()
    actual, streamed_notes = score_table()
    assert_frame_equal(actual, expected, rel_tol=1e-12)
    assert streamed_notes == notes
    assert "flagged 1 of 200" in streamed_notes


def test_the_scale_is_checked_on_the_whole_table(run_cli, force_streaming, new_loans):
    force_streaming()
    new_loans.with_columns(pl.col("income") * 1000).write_csv("cents.csv")
    assert "another scale" in run_cli("predict default.json cents.csv --out s.csv", status=1).err
    assert not Path("s.csv").exists()
    assert len(run_cli("predict default.json cents.csv --force").frame) == 200
    new_loans.with_columns(pl.col("income") * 1000).head(70).vstack(
        pl.concat([new_loans] * 5)
    ).write_csv("few.csv")
    assert "flagged 70 of" in run_cli("predict default.json few.csv").err


@pytest.mark.parametrize("flags", ["--time debt", "--loss hinge --alpha 0.1"])
def test_what_cannot_stream_needs_the_data_to_fit(run_cli, force_streaming, monkeypatch, flags):
    force_streaming()
    command = f"fit loans.csv --target default --drop cost {flags}"
    assert "read into memory" in run_cli(command).err
    monkeypatch.setattr(discovery, "_PEAK_MEMORY_RATIO", 1e12)
    assert "too large for memory" in run_cli(command, status=1).err


@pytest.mark.parametrize("out", ["s.csv", "s.parquet"])
def test_ctrl_c_leaves_the_old_output(run_cli, force_streaming, monkeypatch, out):
    def raise_after_first_partition(self, X, offset, first_row, total_rows):
        if first_row:
            raise KeyboardInterrupt
        return score(self, X, offset, first_row, total_rows)

    force_streaming()
    score = predict._TableScorer._score_rows
    monkeypatch.setattr(predict._TableScorer, "_score_rows", raise_after_first_partition)
    monkeypatch.setattr(tempfile, "tempdir", ".")
    Path(out).write_text("old")
    before = sorted(os.listdir())
    run_cli(f"predict default.json loans.csv --out {out}", status=130)
    assert (sorted(os.listdir()), Path(out).read_text()) == (before, "old")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_reported(run_cli, force_streaming, monkeypatch):
    force_streaming()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "wb", 0))  # noqa: SIM115
    result = run_cli("predict default.json loans.csv --out s.csv", status=1)
    assert os.strerror(errno.ENOSPC) in result.err
    assert "TMPDIR" in result.err
    assert not [*Path().glob("s.csv"), *Path().glob(".s.*")]


def test_a_file_of_a_directory_is_not_overwritten(run_cli, loans):
    Path("data").mkdir()
    loans.write_csv("data/a.csv")
    assert "is an input" in run_cli("predict default.json data --out data/a.csv", status=1).err
    assert "No file matches" in run_cli("predict default.json data/*.parquet", status=1).err


def test_a_cluster_gives_the_same(run_cli, force_streaming, new_loans):
    new_loans.with_columns(pl.col("income") * 1000).write_csv("cents.csv")
    distributed = pytest.importorskip("distributed")
    fit = "fit loans.csv --target cost --drop default --alpha 0.01 --out"
    others = ["evaluate cost.json new.csv", "predict cost.json new.csv --keep id --json"]
    run_cli(fit, "memory.json")
    report, scores = (run_cli(command) for command in others)
    force_streaming()
    options = {"processes": False, "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", **options) as cluster:
        flag = "--scheduler", cluster.scheduler_address
        run_cli(fit, "cluster.json", *flag)
        assert extract_verdict(run_cli(others[0], *flag)) == extract_verdict(report)
        assert_frame_equal(pl.DataFrame(run_cli(others[1], *flag).json), pl.DataFrame(scores.json))
        run_cli("evaluate cost.json cents.csv --force", *flag)
    assert_same_model("cluster.json", "memory.json")


def test_predict_on_a_directory_where_one_file_has_no_rows(run_cli, force_streaming):
    Path("some").mkdir()
    table = pl.read_csv("new.csv")
    table.clear().write_csv("some/a.csv")
    table.write_csv("some/b.csv")
    run_cli("predict cost.json new.csv --out memory.csv")
    force_streaming()
    run_cli("predict cost.json some --out streamed.csv")
    assert_frame_equal(pl.read_csv("streamed.csv"), pl.read_csv("memory.csv"))
