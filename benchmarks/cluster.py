"""Ridge and logistic regression on partitioned data: lineal on Dask, Dask-ML and Spark MLlib.

    sh benchmarks/peers.sh
    python benchmarks/cluster.py [--rows N] [--columns N] [--seed N]

Each holds the data in memory before the clock starts, and has two cores. A peer's tolerance is
tightened until (F - F*) / F* <= 1e-6. For lineal it also prints what crossed the client's socket.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from solvers import ENVIRONMENTS, TARGET
from workloads import Workload, draw_binary_labels, make_correlated_features, make_signal

N_PARTITIONS, ALPHA, TIMEOUT = 8, 1e-4, 150


def iter_workloads(args):
    rng = np.random.default_rng(args.seed)
    X = make_correlated_features(rng, args.rows, args.columns)
    z = make_signal(rng, X, 2)
    yield Workload(X, z + rng.standard_normal(len(z)), "squared", "l2", ALPHA)
    yield Workload(X, draw_binary_labels(rng, z), "logistic", "l2", ALPHA)


def scatter_to_dask(workload):
    import dask.array as da
    from distributed import Client, default_client, wait

    try:
        client = default_client()
    except ValueError:
        options = {"dashboard_address": None, "memory_limit": None, "silence_logs": 50}
        client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options)
    arrays = []
    for values in (workload.X, workload.y):
        blocks = np.array_split(values, N_PARTITIONS)
        workers = list(client.nthreads())
        futures = [client.scatter(b, [workers[i % 2]], hash=False) for i, b in enumerate(blocks)]
        pairs = zip(futures, blocks, strict=True)
        arrays.append(da.concatenate([da.from_delayed(h, b.shape, b.dtype) for h, b in pairs]))
    arrays = client.persist(arrays)
    wait(arrays)
    return arrays


def prepare_lineal(workload):
    from distributed.comm.tcp import TCP

    import lineal
    from lineal.partitions import DaskPartitions

    X, y = scatter_to_dask(workload)
    estimator_class = (
        lineal.LinearRegressor if workload.loss == "squared" else lineal.LinearClassifier
    )

    def fit(tol, alpha=ALPHA):
        model = estimator_class(alpha=alpha, standardize=False).fit(X, y)
        return model.coef_, model.intercept_

    def patch_with_counter(owner, name, counts, size):
        original = getattr(owner, name)

        def call_and_count(*arguments, **options):
            counts.append(size(*arguments))
            return original(*arguments, **options)

        setattr(owner, name, call_and_count)
        return lambda: setattr(owner, name, original)

    import distributed.comm.tcp as tcp

    for alpha in (ALPHA, "auto"):
        trips, received, sent = [], [], []
        write = TCP.write

        async def write_and_count(*arguments, write=write, sent=sent, **options):
            sent.append(await write(*arguments, **options))
            return sent[-1]

        TCP.write = write_and_count
        undo = [
            patch_with_counter(DaskPartitions, "reduce", trips, lambda *_: 1),
            patch_with_counter(tcp, "from_frames", received, lambda frames: sum(map(len, frames))),
        ]
        fit(0, alpha)
        TCP.write = write
        for restore in undo:
            restore()
        print(
            f"    alpha={alpha}: {len(trips)} round trips, "
            f"{sum(sent) / 1e3:.0f} kB sent, {sum(received) / 1e3:.0f} kB received"
        )
    return {"lineal": fit}


def prepare_dask_ml(workload):
    from dask_ml.linear_model import LinearRegression, LogisticRegression

    X, y = scatter_to_dask(workload)
    estimator_class = LinearRegression if workload.loss == "squared" else LogisticRegression
    summed = (
        ALPHA * len(workload.y) * (2 if workload.loss == "squared" else 1)
    )  # its squares are not halved

    def fit(solver, tol):
        model = estimator_class(
            C=1 / summed, solver=solver, tol=tol * len(workload.y), max_iter=500
        ).fit(X, y)
        return model.coef_, model.intercept_

    return {"Dask-ML lbfgs": lambda tol: fit("lbfgs", tol)}


def prepare_spark(workload):
    import pandas as pd
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[2]").config("spark.driver.memory", "8g")
    builder = builder.config(map={"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False})
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    session, names = builder.getOrCreate(), [f"x{j}" for j in range(workload.X.shape[1])]
    with tempfile.TemporaryDirectory() as directory:
        table = pd.DataFrame(workload.X, columns=names).assign(label=workload.y.astype(float))
        for index, rows in enumerate(np.array_split(np.arange(len(table)), N_PARTITIONS)):
            table.iloc[rows].to_parquet(Path(directory, f"{index}.parquet"), index=False)
        assembler = VectorAssembler(inputCols=names, outputCol="features")
        frame = assembler.transform(session.read.parquet(directory)).select("features", "label")
        frame.cache().count()

    def fit(tol):
        options = {"standardization": False, "tol": tol, "maxIter": 500}
        if workload.loss == "squared":  # it divides the penalty by the deviation of y
            model = LinearRegression(regParam=ALPHA * workload.y.std(), solver="normal", **options)
        else:
            model = LogisticRegression(regParam=ALPHA, **options)
        result = model.fit(frame)
        return result.coefficients.toArray(), result.intercept

    return {"Spark MLlib": fit}


def run_child(name, args):
    """In the child process."""
    warnings.simplefilter("ignore")
    prepare = {"lineal": prepare_lineal, "dask-ml": prepare_dask_ml, "spark": prepare_spark}[name]
    for workload, optimum in zip(iter_workloads(args), args.optimum, strict=True):
        for label, fit in prepare(workload).items():
            times = []
            for tol in 10 ** -np.arange(2.0, 11):
                start = time.perf_counter()
                result = fit(tol)
                times.append(time.perf_counter() - start)
                relative_gap = workload.compute_objective(*result) / optimum - 1
                if relative_gap <= TARGET or sum(times) > TIMEOUT:
                    break
            seconds = times[-1]
            for _ in range(3 if seconds < 10 else 0):
                start = time.perf_counter()
                fit(tol)
                seconds = min(seconds, time.perf_counter() - start)
            print(
                f"{workload.loss}: {label} {seconds:.2f} s, {relative_gap:.0e} from the optimum",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["lineal", "dask-ml", "spark"])
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--optimum", type=float, nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.optimum:
        return run_child(args.names[0], args)
    from peers import fit_lineal

    optimum = [
        str(workload.compute_objective(*fit_lineal(workload, 1e-10)))
        for workload in iter_workloads(args)
    ]
    shape = [f"--{name}={getattr(args, name)}" for name in ("rows", "columns", "seed")]
    for name in args.names:
        python = ENVIRONMENTS / name / "bin" / "python"
        python = python if python.exists() else sys.executable
        subprocess.run([python, __file__, name, *shape, "--optimum", *optimum], check=False)


if __name__ == "__main__":
    main()
