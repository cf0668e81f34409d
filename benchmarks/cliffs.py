"""Find fits on tiny data that take far longer than similar ones.

Run as `python benchmarks/cliffs.py [TIMEOUT [LOSS...]]`, on POSIX. It prints the CPU seconds of
each loss and penalty, on each shape, tuned and at a weak penalty. An asterisk marks a fit that
fails, or that takes over 20 times the median of its row and column.
"""

import signal
import sys
import time
from itertools import product

import numpy as np

import lineal
from lineal._utils.progress import COMPILING_TASK, use_progress_callback
from lineal.penalties import L0, GroupLasso

REGRESSION_LOSSES = ["squared", "poisson", "huber", "absolute"]
CLASSIFICATION_LOSSES = ["logistic", "squared_hinge", "hinge"]
PENALTIES = ["l2", "l1", "elastic_net", "group_lasso", "mcp", "l0"]
SHAPES = [(300, 12), (30, 100)]
ALPHAS = [1e-6, "auto"]
MAX_RATIO = 20


def make_workload(loss, penalty, shape, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    score = X[:, :4] @ [0.6, -0.6, 0.4, -0.2]
    if penalty == "group_lasso":
        penalty = GroupLasso(groups=np.arange(shape[1]) // 4)
    elif penalty == "l0":
        penalty = L0() if alpha == "auto" else L0(k=4)
    params = {"loss": loss, "penalty": penalty, "alpha": alpha, "n_jobs": 1}
    if loss in CLASSIFICATION_LOSSES:
        return lineal.LinearClassifier(**params), X, 2 * score > rng.logistic(size=len(X))
    y = rng.poisson(np.exp(score)) if loss == "poisson" else score + rng.standard_t(3, len(X))
    return lineal.LinearRegressor(**params), X, y


def raise_timeout(*_):
    raise TimeoutError


def time_fit(estimator, X, y, timeout):
    """Return the CPU seconds without compilation: infinity on a timeout, and NaN on an error."""
    has_compiled = False

    def cancel_timeout_if_compiling(task, *_):
        nonlocal has_compiled
        if task == COMPILING_TASK:
            has_compiled = True
            signal.setitimer(signal.ITIMER_PROF, 0)

    signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, timeout)
    start = time.process_time()
    try:
        with use_progress_callback(cancel_timeout_if_compiling):
            estimator.fit(X, y)
    except TimeoutError:
        return np.inf
    except lineal.ConvergenceError:
        return np.nan
    except lineal.SeparationError:  # the correct outcome where a penalty stops shrinking
        pass
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time_fit(estimator, X, y, timeout) if has_compiled else time.process_time() - start


def main(timeout="10", *losses):
    losses = losses or REGRESSION_LOSSES + CLASSIFICATION_LOSSES
    time_fit(*make_workload("squared", "l1", SHAPES[0], "auto"), 0)  # imports
    for shape, alpha in product(SHAPES, ALPHAS):
        workloads = (make_workload(*pair, shape, alpha) for pair in product(losses, PENALTIES))
        seconds = np.reshape([time_fit(*x, float(timeout)) for x in workloads], (len(losses), -1))
        print(f"\n{shape}, alpha={alpha}\n{'':14}" + "".join(f"{x:>13}" for x in PENALTIES))
        for loss, row in zip(losses, seconds, strict=True):
            medians = [np.nanmedian([*row, *column]) for column in seconds.T]
            is_typical = np.isfinite(row) & (row <= MAX_RATIO * np.array(medians))
            cells = (
                f"{x:12.3f}{' ' if ok else '*'}" for x, ok in zip(row, is_typical, strict=True)
            )
            print(f"{loss:15}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
