"""How near the main kernels come to the machine's memory bandwidth and arithmetic peak.

    python benchmarks/kernels.py

The bandwidth is that of BLAS's matrix-vector product, and the peak that of its matrix product.
"""

import timeit

import numpy as np
import workloads

from lineal import losses
from lineal._utils.parallel import limit_threads, parallel_for
from lineal.losses.compile import get_kernel_address
from lineal.matrix import Design


def time_best_run(work):
    return min(timeit.repeat(work, number=1, repeat=30))


def multiply_in_parallel(A, B):
    return parallel_for(lambda start, stop: A[start:stop] @ B, len(A), A.size)


def time_loss_pass(name, loss, scores=1):
    """Seconds for the loss, its gradient and its curvature, and the matrix that they read."""
    work = workloads.make_workload(name)
    design = Design.from_matrix(work.X)
    y = (work.y if scores > 1 else 2 * work.y - 1).astype(float)[:, None]
    arguments = (
        np.full((scores, design.n_columns), 1e-3),
        get_kernel_address(loss),
        np.zeros(4),
        y,
        None,
    )
    return time_best_run(lambda: design.evaluate_loss(*arguments)), work.X


def main():
    X, square = workloads.make_workload("ridge").X, np.ones((2000, 2000))
    bandwidth = X.nbytes / time_best_run(lambda: multiply_in_parallel(X, X[0]))
    peak = 2 * 2000**3 / time_best_run(lambda: multiply_in_parallel(square, square))
    print(f"machine: {bandwidth / 1e9:.0f} GB/s, {peak / 1e9:.0f} GFLOP/s")

    def print_row(name, seconds, size, operations):
        bytes_per_second, flops = size / seconds, operations / seconds
        print(
            f"{name:22}{1e3 * seconds:6.1f} ms, "
            f"{bytes_per_second / 1e9:.0f} GB/s ({bytes_per_second / bandwidth:.0%}), "
            f"{flops / 1e9:.0f} GFLOP/s ({flops / peak:.0%})"
        )

    design, sqrt_weight = Design.from_matrix(X), np.ones((len(X), 1))
    print_row(
        "Gram matrix",
        time_best_run(lambda: design.compute_gram(sqrt_weight)),
        X.nbytes,
        X.size * design.n_columns,
    )
    seconds, X = time_loss_pass("logistic", losses.Logistic())
    print_row("logistic pass", seconds, X.nbytes, 4 * X.size)
    seconds, X = time_loss_pass("softmax", losses.Softmax(), 10)
    print_row("softmax pass", seconds, X.nbytes, 40 * X.size)
    seconds, X = time_loss_pass("logistic_sparse", losses.Logistic())
    print_row("sparse logistic pass", seconds, X.data.nbytes + X.indices.nbytes, 4 * X.nnz)


if __name__ == "__main__":
    with limit_threads():
        main()
