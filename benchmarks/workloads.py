"""Synthetic problems of the shapes that lineal is built for, and their objectives."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, xlogy


@dataclass
class Workload:
    X: object
    y: np.ndarray
    loss: str
    penalty: str
    alpha: object  # a number, or an array of them for a path
    intercept: bool = True
    weight: object = None
    frame: object = None  # X as the user holds it, if that is not an array

    def compute_objective(self, coef, intercept, alpha=None):
        """Mean loss plus the penalty, on coefficients in X's own units."""
        coef, y = np.atleast_2d(coef).astype(float), self.y
        z = self.X @ coef.T + intercept
        if self.loss == "softmax":
            losses = logsumexp(z, axis=1) - z[np.arange(len(y)), y]
        else:
            losses = POINTWISE_LOSSES[self.loss](y, z[:, 0])
        penalty = np.abs(coef).sum() if self.penalty == "l1" else (coef**2).sum() / 2
        return (
            np.average(losses, weights=self.weight)
            + (self.alpha if alpha is None else alpha) * penalty
        )


DELTA, QUANTILE = 1.35, 0.8
POINTWISE_LOSSES = {
    "squared": lambda y, z: (y - z) ** 2 / 2,
    "logistic": lambda y, z: np.logaddexp(0, (1 - 2 * y) * z),
    "hinge": lambda y, z: np.maximum(0, 1 + (1 - 2 * y) * z),
    "poisson": lambda y, z: np.exp(z) - y * z + xlogy(y, y) - y,
    "huber": lambda y, z: (abs(y - z) ** 2 - np.maximum(abs(y - z) - DELTA, 0) ** 2) / 2,
    "quantile": lambda y, z: np.maximum(QUANTILE * (y - z), (QUANTILE - 1) * (y - z)),
}


def make_correlated_features(rng, n, d, rho=0.8):
    X = rng.standard_normal((d, n))
    for j in range(1, d):
        X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    return np.ascontiguousarray(X.T)


def make_text_features(rng, n, d, per_row=60):
    """Rows of unit length, over words of Zipf frequency."""
    frequency = 1 / (np.arange(d) + 10.0)
    words = rng.choice(d, n * per_row, p=frequency / frequency.sum()).astype(np.int32)
    starts = np.arange(n + 1, dtype=np.int32) * per_row
    X = sparse.csr_matrix((rng.uniform(0.5, 1.5, n * per_row), words, starts), (n, d))
    X.sum_duplicates()
    X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1).A1), np.diff(X.indptr))
    return X


def make_signal(rng, X, std, n_active=None):
    w = rng.standard_normal(X.shape[1])
    if n_active:
        w *= np.isin(
            np.arange(len(w)), rng.choice(min(len(w), 20 * n_active), n_active, replace=False)
        )
    z = X @ w
    return std * (z - z.mean()) / z.std()


def draw_binary_labels(rng, z):
    return (rng.random(len(z)) < expit(z)).astype(np.int64)


def load_fashion_mnist():
    """From Debian's dataset-fashion-mnist."""

    def read_array(name, header):
        path = Path("/usr/share/datasets/fashion-mnist", f"train-{name}-ubyte.gz")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    return read_array("images-idx3", 16).reshape(-1, 784) / 255, read_array(
        "labels-idx1", 8
    ).astype(int)


def draw_class_labels(rng, X, count, std, n_active=None):
    z = np.column_stack([make_signal(rng, X, std, n_active) for _ in range(count)])
    return (z + rng.gumbel(size=z.shape)).argmax(axis=1)


def _sort_by_target(w):
    order = np.argsort(w.y, kind="stable")
    return replace(w, X=w.X[order], y=w.y[order])


def _add_frame(w, library):
    frame = __import__(library).DataFrame({f"x{j}": column for j, column in enumerate(w.X.T)})
    return replace(w, frame=frame)


def _add_weights(w):
    weight = np.random.default_rng(1).lognormal(size=len(w.y))
    return replace(w, weight=weight / weight.mean())


VARIANTS = {
    "fortran": lambda w: replace(w, X=np.asfortranarray(w.X)),
    "c": lambda w: replace(w, X=np.ascontiguousarray(w.X)),
    "float32": lambda w: replace(w, X=w.X.astype(np.float32)),
    "csr": lambda w: replace(w, X=w.X.tocsr()),
    "csc": lambda w: replace(w, X=w.X.tocsc()),
    "pandas": lambda w: _add_frame(w, "pandas"),
    "polars": lambda w: _add_frame(w, "polars"),
    "weighted": _add_weights,
    "sorted": _sort_by_target,
    "weak": lambda w: replace(w, alpha=w.alpha / (3 if w.penalty == "l1" else 100)),
    "strong": lambda w: replace(w, alpha=w.alpha * (10 if w.penalty == "l1" else 1000)),
    "small": lambda w: replace(w, X=w.X[:5000, :30].copy(), y=w.y[:5000]),
}


def make_workload(name, seed=0, size=1.0):
    """`name` may end in variants, as in logistic:fortran:weighted."""
    name, *variants = name.split(":")
    workload = _make_base_workload(name, np.random.default_rng(seed), size)
    for variant in variants:
        workload = VARIANTS[variant](workload)
    return workload


def _make_base_workload(name, rng, size):
    def scale_rows(n):
        return int(n * size)

    if name == "softmax_images":
        X, y = load_fashion_mnist()
        return Workload(X[: scale_rows(30_000)], y[: scale_rows(30_000)], "softmax", "l2", 1e-3)
    if name == "softmax_text":
        X = make_text_features(rng, scale_rows(20_000), 50_000, 100)
        return Workload(
            X, draw_class_labels(rng, X, 20, 3, 2000), "softmax", "l2", 0.1 / X.shape[0]
        )
    if name in ("softmax_3", "softmax_26", "softmax_100"):
        X = make_correlated_features(
            rng, scale_rows(300_000 if name == "softmax_3" else 30_000), 16
        )
        return Workload(X, draw_class_labels(rng, X, int(name[8:]), 3), "softmax", "l2", 1e-4)
    if name in ("ridge", "logistic", "poisson", "huber"):
        X = make_correlated_features(
            rng, scale_rows(500_000), 100 if name in ("ridge", "logistic") else 50
        )
        z = make_signal(rng, X, 0.7 if name == "poisson" else 2)
        if name == "logistic":
            return Workload(X, draw_binary_labels(rng, z), name, "l2", 1e-5)
        if name == "poisson":
            return Workload(X, rng.poisson(np.exp(z)).astype(float), name, "l2", 1e-5)
        if name == "huber":
            return Workload(X, z + rng.standard_t(2, len(z)), name, "l2", 0.0)
        return Workload(X, z + rng.standard_normal(len(z)), "squared", "l2", 1e-4)
    if name == "logistic_unscaled":
        X = make_correlated_features(rng, scale_rows(500_000), 50)
        y = draw_binary_labels(rng, make_signal(rng, X, 1.5) - 5)
        X = (X + rng.normal(0, 3, 50)) * 10 ** rng.uniform(-2, 4, 50)
        return Workload(X, y, "logistic", "l2", 1e-5)
    if name == "softmax":
        X = make_correlated_features(rng, scale_rows(100_000), 200)
        return Workload(X, draw_class_labels(rng, X, 10, 1.5), name, "l2", 1e-4)
    if name in ("quantile", "hinge_dense"):
        X = make_correlated_features(rng, scale_rows(100_000), 30)
        z = make_signal(rng, X, 2)
        if name == "quantile":
            return Workload(X, z + rng.standard_t(3, len(z)), name, "l2", 0.0)
        return Workload(X, draw_binary_labels(rng, z), "hinge", "l2", 1e-4)
    if name.startswith("lasso"):
        X = np.asfortranarray(make_correlated_features(rng, scale_rows(1000), 10_000, 0.6))
        y = make_signal(rng, X, 3, 100) + rng.standard_normal(len(X))
        alpha_max = np.abs(X.T @ (y - y.mean())).max() / len(y)
        alpha = alpha_max * (np.geomspace(1, 0.01, 100) if "path" in name else 0.02)
        return Workload(X, y, "squared", "l1", alpha)
    X = make_text_features(rng, scale_rows(100_000), scale_rows(100_000))
    y = draw_binary_labels(rng, make_signal(rng, X, 3, 2000))
    if name == "logistic_sparse":
        return Workload(X, y, "logistic", "l2", 0.1 / len(y))
    if name in ("hinge", "hinge_intercept"):
        return Workload(X, y, "hinge", "l2", 1 / len(y), intercept=name != "hinge")
    alpha_max = np.abs(X.T @ (y - y.mean())).max() / len(y)
    alpha = alpha_max * (np.geomspace(1, 0.001, 100) if "path" in name else 0.001)
    return Workload(X.tocsc(), y, "logistic", "l1", alpha)
