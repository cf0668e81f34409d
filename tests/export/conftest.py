"""Engines that run an export on a Polars frame, and return a dict of result columns."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lineal import export

SESSION_ZONE = "America/St_Johns"  # no result may depend on it


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


def run_onnx(model, frame):
    import onnx
    import onnxruntime

    graph = export.to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())

    def make_tensor(graph_input):
        if graph_input.name == "X":
            return frame.select(pl.col("^x.*$")).to_numpy()
        column = frame[graph_input.name]
        if graph_input.type == "tensor(string)":
            return column.cast(pl.String).fill_null("").to_numpy()
        if column.dtype == pl.String:  # parsing text is the caller's part
            return next(x for x in model.encoder.columns if x.name == column.name).parse(column)
        if column.dtype == pl.Time:
            return (column.to_physical() / 1e9).to_numpy()
        if column.dtype.is_temporal():
            column = column.cast(pl.Datetime("us")).to_physical() / 1e6
        return column.cast(pl.Float64).to_numpy()

    outputs = session.run(
        None, {graph_input.name: make_tensor(graph_input) for graph_input in session.get_inputs()}
    )
    columns = [column for output in outputs for column in np.atleast_2d(output.T)]
    return dict(zip(model.prediction_names + model.probability_names, columns, strict=True))


def fetch_in_order(model, frame, fetch):
    sql = export.to_sql(model, "new rows", keep=["row"])
    names, rows = fetch(sql, frame.with_row_index("row"))
    return dict(list(zip(names, zip(*sorted(rows), strict=True), strict=True))[1:])


def fetch_sqlite(sql, frame):
    frame = frame.with_columns(pl.selectors.temporal().cast(pl.String))
    database = sqlite3.connect(":memory:")
    database.execute(f'CREATE TABLE "new rows" ({", ".join(map(quote_name, frame.columns))})')
    placeholders = ", ".join("?" * frame.width)
    database.executemany(f'INSERT INTO "new rows" VALUES ({placeholders})', frame.rows())
    try:
        cursor = database.execute(sql)
        return [column[0] for column in cursor.description], cursor.fetchall()
    finally:
        database.close()


def fetch_duckdb(sql, frame):
    import duckdb

    with duckdb.connect() as database:
        database.execute(f"SET TimeZone = '{SESSION_ZONE}'")
        cursor = database.register("new rows", frame.to_arrow()).execute(sql)
        return [column[0] for column in cursor.description], cursor.fetchall()


@pytest.fixture(scope="session")
def fetch_postgres():
    """A server of the tests' own, in a temporary directory, on a free loopback port."""
    candidates = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not any(candidates):
        pytest.skip("PostgreSQL is not installed")
    bin_directory = Path(next(filter(None, candidates))).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # the server will not run as root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def call(tool, *arguments, script=None):
            process = subprocess.run(
                [bin_directory / tool, *arguments],
                input=script,
                capture_output=True,
                encoding="utf-8",
                user=user,
                cwd=directory,
                env={"PGCLIENTENCODING": "UTF8", "PGTZ": SESSION_ZONE},
            )
            assert process.returncode == 0, process.stderr
            return process.stdout

        def fetch(sql, frame):
            sql_types = {
                pl.String: "text",
                pl.Float64: "float8",
                pl.Boolean: "bool",
                pl.Date: "date",
            }
            sql_types |= {pl.Datetime: "timestamp", pl.Time: "time", pl.Categorical: "text"}
            columns = [
                f"{quote_name(name)} {sql_types.get(dtype.base_type(), 'bigint')}"
                + ("tz" if getattr(dtype, "time_zone", None) else "")
                for name, dtype in frame.schema.items()
            ]
            script = (
                f'CREATE TEMP TABLE "new rows" ({", ".join(columns)});\n'
                f'COPY "new rows" FROM STDIN CSV;\n{frame.write_csv(include_header=False)}\\.\n'
                f"SELECT json_agg(scored) FROM ({sql}) AS scored;"
            )
            server = ["-h", "127.0.0.1", "-p", port, "-U", "tester", "postgres"]
            rows = json.loads(call("psql", "-XqAt", "-vON_ERROR_STOP=1", *server, script=script))
            return list(rows[0]), [tuple(row.values()) for row in rows]

        call("initdb", "-D", "db", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync")
        settings = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off -c jit=off"
        call("pg_ctl", "-D", "db", "-o", settings, "-l", "log", "-w", "start")
        try:
            yield fetch
        finally:
            call("pg_ctl", "-D", "db", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    return make_runner(request)


@pytest.fixture(params=["onnx", "sqlite", "duckdb", "postgres"])
def engine(request):
    return make_runner(request)


def make_runner(request):
    if request.param == "onnx":
        return run_onnx
    embedded = {"sqlite": fetch_sqlite, "duckdb": fetch_duckdb}
    fetch = embedded.get(request.param) or request.getfixturevalue("fetch_postgres")
    return lambda model, frame: fetch_in_order(model, frame, fetch)
