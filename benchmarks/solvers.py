"""Time to (F - F*) / F* <= 1e-6, for lineal at its default `tol` and each peer at its best.

    sh benchmarks/peers.sh          # once: the peers that need an environment of their own
    python benchmarks/solvers.py [WORKLOAD ...] [--seed N] [--size FACTOR] [--breadth] [--alone]

A peer's tolerance is tightened until it reaches the target, and only that run counts. Each
library runs in a process of its own, warm, and the best of three runs is reported.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import workloads
from peers import FIT_FUNCTIONS

SK = "scikit-learn "
PEERS = {
    "ridge": [SK + "cholesky", SK + "lsqr", "intelex"],
    "logistic": [SK + "newton-cholesky", SK + "lbfgs", "glum", "intelex"],
    "logistic_unscaled": [SK + "newton-cholesky", "glum"],
    "softmax": [SK + "newton-cg", SK + "lbfgs", "intelex"],
    "logistic_sparse": [SK + "newton-cg", SK + "lbfgs", "snapml"],
    "lasso": ["adelie", "skglm", SK + "cd", "glmnet"],
    "l1_logistic": ["adelie", "skglm", "glmnet"],
    "hinge": [SK + "liblinear"],
    "hinge_intercept": [SK + "liblinear"],
    "lasso_path": ["adelie", "glmnet"],
    "l1_logistic_path": ["adelie", "glmnet"],
    "poisson": ["glum", SK + "newton-cholesky"],
    "huber": ["skglm", "statsmodels"],
    "quantile": ["statsmodels", SK + "highs-ipm"],
}
BREADTH = {
    **{f"ridge:{form}": [SK + "cholesky", "intelex"] for form in ("fortran", "float32", "small")},
    **{f"ridge:{form}": [SK + "cholesky"] for form in ("weighted", "pandas", "polars")},
    **{
        f"logistic:{form}": [SK + "newton-cholesky", SK + "lbfgs"]
        for form in "fortran float32 pandas polars weighted sorted weak strong small".split()  # noqa: SIM905
    },
    **{f"logistic_sparse:{form}": [SK + "newton-cg"] for form in ("csc", "strong")},
    **{f"lasso:{form}": ["adelie", "skglm"] for form in ("c", "weak", "strong")},
    **{f"l1_logistic:{form}": ["adelie"] for form in ("weak", "strong")},
    **{f"softmax_{form}": [SK + "newton-cg", SK + "lbfgs"] for form in ("images", "text", "100")},
    **{f"softmax_{count}": [SK + "newton-cholesky", SK + "lbfgs"] for count in (3, 26)},
}
TARGET, TIMEOUT = 1e-6, 20  # seconds that a peer may take in all
ENVIRONMENTS = Path(os.environ.get("LINEAL_PEERS", Path(__file__).parents[1] / ".venv-peers"))


def time_fit(name, workload, tol):
    time.sleep(0.1)  # BLAS threads spin for a while after the last check of the objective
    start = time.perf_counter()
    coef, intercept, *reported_seconds = FIT_FUNCTIONS[name](workload, tol)
    seconds = reported_seconds[0] if reported_seconds else time.perf_counter() - start
    if np.ndim(workload.alpha):
        fits = zip(coef, intercept, workload.alpha, strict=True)
        return seconds, np.array([workload.compute_objective(*fit) for fit in fits])
    return seconds, workload.compute_objective(coef, intercept)


def run_child(name, arguments, optimum):
    """In the child process: print the best time, or why there is none."""
    warnings.simplefilter("ignore")
    workload = workloads.make_workload(*arguments)
    tolerances = [TARGET] if name == "lineal" else 10 ** -np.arange(1, 10, 0.5)
    for tol in tolerances:
        seconds, objective = time_fit(name, workload, tol)
        if (relative_gap := np.max(objective / optimum - 1)) <= TARGET:
            print(f"{seconds:.4f}", flush=True)
            for _ in range(2 + 3 * (seconds < 1)):
                seconds = min(seconds, time_fit(name, workload, tol)[0])
                print(f"{seconds:.4f}", flush=True)
            return
        print(f"only {relative_gap:.0e} in {seconds:.2f} s", flush=True)


def time_in_subprocess(name, arguments, optimum):
    python = ENVIRONMENTS / name / "bin" / "python"
    with tempfile.TemporaryDirectory() as directory:
        job_path = Path(directory, "order")
        job_path.write_bytes(pickle.dumps((name, arguments, np.asarray(optimum).tolist())))
        command = [python if python.exists() else sys.executable, __file__, "--child", job_path]
        try:
            process = subprocess.run(command, capture_output=True, timeout=TIMEOUT)
            output = process.stdout or process.stderr
        except subprocess.TimeoutExpired as timeout:
            output = timeout.stdout or f"no fit in {TIMEOUT} s".encode()
    last = output.decode().strip().splitlines()[-1]
    return float(last) if last[0].isdigit() else last


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PEERS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=float, default=1.0)
    parser.add_argument("--breadth", action="store_true", help="other storage, shapes and alphas")
    parser.add_argument("--alone", action="store_true", help="time lineal only")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return run_child(*pickle.loads(args.child.read_bytes()))
    for name in BREADTH if args.breadth else args.names:
        arguments = name, args.seed, args.size
        optimum = time_fit("lineal", workloads.make_workload(*arguments), 1e-9)[1]
        lineal_seconds = time_in_subprocess("lineal", arguments, optimum)
        print(f"{name}: lineal {lineal_seconds} s", flush=True)
        for peer in [] if args.alone else BREADTH.get(name) or PEERS[name.partition(":")[0]]:
            peer_seconds = time_in_subprocess(peer, arguments, optimum)
            timed = isinstance(peer_seconds, float)
            print(
                f"    {peer}:",
                f"{peer_seconds} s, {peer_seconds / lineal_seconds:.1f}x"
                if timed
                else peer_seconds,
                flush=True,
            )


if __name__ == "__main__":
    main()
