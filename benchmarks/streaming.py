"""Time and peak memory of `lineal fit` and `lineal predict` on tables larger than memory.

python benchmarks/streaming.py --gigabytes 0.3 3 --directory DIRECTORY

The directory needs about five times the largest size free, temporary files included.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NUMBERS, BATCH = 20, 100_000
ROW_BYTES = {"parquet": 163, "csv": 172}
TARGETS = ("amount", "bought")


def write_table(path: Path, rows: int, row_group: int | None) -> None:
    """Correlated numbers, a category, a date, missing values, and both kinds of target."""
    import numpy as np
    import polars as pl
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    coef, regions = rng.normal(size=NUMBERS) / 4, pl.Series(["north", "south", "east", "west"])

    def make_batch() -> pl.DataFrame:
        X = rng.normal(size=(BATCH, NUMBERS)) + rng.normal(size=(BATCH, 1))
        region = rng.integers(0, 4, BATCH)
        score = X @ coef + region / 2 - 2
        X[rng.random(BATCH) < 0.02, 0] = np.nan
        return pl.DataFrame(X, nan_to_null=True).with_columns(
            region=regions.gather(region),
            day=pl.Series(rng.integers(19_000, 19_020, BATCH), dtype=pl.Int32).cast(pl.Date),
            amount=score + rng.normal(size=BATCH),
            bought=(rng.logistic(size=BATCH) < score).astype(np.int8),
        )

    batches = (make_batch() for _ in range(rows // BATCH))
    with path.open("wb") as file:
        if path.suffix == ".csv":
            for number, frame in enumerate(batches):
                frame.write_csv(file, include_header=not number, float_precision=4)
        elif row_group:
            pl.concat(batches).write_parquet(file, row_group_size=row_group)
        else:
            with pq.ParquetWriter(
                file, make_batch().to_arrow().schema, use_dictionary=False
            ) as writer:
                for frame in batches:
                    writer.write_table(frame.to_arrow())


def measure_process(directory: str, *arguments: str) -> tuple[float, float]:
    """The seconds and peak megabytes of Python with these arguments."""
    start, environment = time.perf_counter(), os.environ | {"TMPDIR": directory}
    command = [sys.executable, *arguments]
    with subprocess.Popen(
        command, cwd=directory, env=environment, stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: python {' '.join(arguments)}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 977)


def measure_command(directory: str, *arguments: str) -> str:
    seconds, peak = measure_process(directory, "-m", "lineal", *arguments)
    return f"{seconds:8.1f} {peak:8.0f}  lineal {' '.join(arguments)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[0.3, 3])
    parser.add_argument("--formats", nargs="+", choices=ROW_BYTES, default=list(ROW_BYTES))
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--row-group", type=int, help="rows in a Parquet row group")
    parser.add_argument("--directory")
    args = parser.parse_args()
    print("    GB        rows  seconds  peak MB  command")
    for size in args.gigabytes:
        for suffix in args.formats:
            with tempfile.TemporaryDirectory(dir=args.directory) as directory:
                path = Path(directory, f"table.{suffix}")
                rows = max(1, round(size * 1e9 / ROW_BYTES[suffix] / BATCH)) * BATCH
                # A child starts from its parent's peak memory, so this process must stay small.
                writer = multiprocessing.Process(
                    target=write_table, args=(path, rows, args.row_group)
                )
                writer.start()
                writer.join()
                commands = [
                    f"fit {path.name} --target {target} --drop {other} --out model.json"
                    for target, other in (TARGETS, TARGETS[::-1])
                    if target in args.targets
                ]
                for command in [*commands, f"predict model.json {path.name} --out scored.{suffix}"]:
                    result = measure_command(os.path.abspath(directory), *command.split())
                    print(f"{path.stat().st_size / 1e9:6.2f} {rows:11,} {result}", flush=True)


if __name__ == "__main__":
    main()
