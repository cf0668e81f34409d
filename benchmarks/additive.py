"""`expand="auto"` beside tuned LightGBM: validation loss, and CPU time on one thread.

    python benchmarks/additive.py tables DIRECTORY [--only TABLE...] [--peers ebm bam]
    python benchmarks/additive.py scaling
    python benchmarks/additive.py simulation

DIRECTORY holds TABLE.parquet for each table below that is not bundled. The loss is squared error
or log loss on a quarter of the rows, and on each quarter in turn for a small table. LightGBM's
leaf count (6 or 31) and tree count are chosen by three folds at a learning rate of 0.05.
"""

import argparse
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import lineal

TARGETS = {
    "adult": "income",
    "ames": "Sale_Price",
    "bikeshare": "bikers",
    "churn": "churn",
    "concrete": "compressive_strength",
    "flights": "arr_delay",
    "lending_club": "Class",
    "mammography": "class",
    "shuttle": "Class",
    "khan": "tumour_type",
    "breast_cancer": "diagnosis",
    "penguins": "species",
}
BUNDLED = ("concrete", "breast_cancer", "penguins")
FLIGHT_COLUMNS = "month|day|sched_.*|dep_delay|carrier|origin|dest|distance|arr_delay"
ALL_QUARTERS_MAX_ROWS = 12_000


def load_table(directory, name, seed):
    if name in BUNDLED:
        table = lineal.read_table(f"example:{name}")
    else:
        table = pl.read_parquet(directory / f"{name}.parquet").drop_nulls(TARGETS[name])
    if name == "flights":
        table = table.select(f"^({FLIGHT_COLUMNS})$").sample(100_000, seed=seed)
    table = table.sample(fraction=1.0, shuffle=True, seed=seed)
    X, y = table.drop(TARGETS[name]), table[TARGETS[name]].to_numpy()
    if y.dtype.kind in "if" and len(np.unique(y)) > 20:
        return X, y.astype(float), 0
    classes, codes = np.unique(y, return_inverse=True)
    return X, codes, len(classes)


def to_pandas(X):
    return X.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()


def predict_lineal(X, y, n_classes, is_test, expand="auto"):
    estimator_class = lineal.LinearClassifier if n_classes else lineal.LinearRegressor
    model = estimator_class(expand=expand, n_jobs=1).fit(X.filter(~is_test), y[~is_test])
    return (model.predict_proba if n_classes else model.predict)(X.filter(is_test))


def predict_plain(X, y, n_classes, is_test):
    return predict_lineal(X, y, n_classes, is_test, None)


def predict_lightgbm(X, y, n_classes, is_test):
    import lightgbm

    frame, candidates = to_pandas(X), []
    params = {"objective": "l2" if not n_classes else "binary" if n_classes == 2 else "multiclass"}
    params |= {"learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    if n_classes > 2:  # without the ridge, its steps diverge on a rare class
        params |= {"num_class": n_classes, "lambda_l2": 1.0}
    for n_leaves in (6, 31):
        history = lightgbm.cv(
            params | {"num_leaves": n_leaves},
            lightgbm.Dataset(frame[~is_test], y[~is_test]),
            num_boost_round=2000,
            nfold=3,
            stratified=bool(n_classes),
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        losses = next(values for key, values in history.items() if key.endswith("mean"))
        candidates.append((losses[-1], n_leaves, len(losses)))
    _, n_leaves, n_trees = min(candidates)
    data = lightgbm.Dataset(frame[~is_test], y[~is_test])
    return lightgbm.train(params | {"num_leaves": n_leaves}, data, n_trees).predict(frame[is_test])


def predict_ebm(X, y, n_classes, is_test):
    from interpret import glassbox

    frame = to_pandas(X)
    kind = "Classifier" if n_classes else "Regressor"
    model = getattr(glassbox, f"ExplainableBoosting{kind}")(n_jobs=1)
    model.fit(frame[~is_test], y[~is_test])
    return (model.predict_proba if n_classes else model.predict)(frame[is_test])


_BAM = """
suppressMessages(library(mgcv)); a <- commandArgs(TRUE); setwd(a[1])
d <- read.csv("table.csv", stringsAsFactors = TRUE); train <- d[d$is_test == "false", ]
make_term <- function(name) {
  k <- length(unique(train[[name]]))
  if (is.factor(d[[name]])) sprintf("s(%s, bs='re')", name)
  else if (k < 5) name else sprintf("s(%s, bs='cr', k=%d)", name, min(k, 10)) }
terms <- sapply(setdiff(names(d), c("y", "is_test")), make_term)
fit <- bam(reformulate(terms, "y"), a[2], train, discrete = TRUE, drop.unused.levels = FALSE)
writeBin(as.vector(predict(fit, d[d$is_test == "true", ], type = "response")), "out")
"""


def predict_bam(X, y, n_classes, is_test):
    """A smooth for each number and a random effect for each category, without pairs."""
    with tempfile.TemporaryDirectory() as directory:
        X.with_columns(y=y, is_test=is_test).write_csv(Path(directory, "table.csv"))
        Path(directory, "fit.R").write_text(_BAM)
        family = "binomial" if n_classes else "gaussian"
        subprocess.run(["Rscript", Path(directory, "fit.R"), directory, family], check=True)
        return np.fromfile(Path(directory, "out"))


def measure_model(predict, X, y, n_classes, n_folds):
    """Return the mean validation loss, and the mean CPU seconds of a fit and its predictions."""

    def get_cpu_seconds():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    losses, start = [], get_cpu_seconds()
    for fold in range(n_folds):
        is_test = np.arange(len(y)) % 4 == fold
        predictions = predict(X, y, n_classes, is_test)
        if not n_classes:
            losses.append(np.mean((predictions - y[is_test]) ** 2))
            continue
        if predictions.ndim == 1:
            predictions = np.column_stack([1 - predictions, predictions])
        true_class = np.take_along_axis(predictions, y[is_test, None], axis=1)
        losses.append(-np.mean(np.log(true_class.clip(1e-15))))
    return np.mean(losses), (get_cpu_seconds() - start) / n_folds


def compare_on_tables(args):
    names = ["lightgbm", "plain", "lineal", *args.peers]
    predict_lineal(*load_table(None, "penguins", 0), np.arange(344) < 9)  # loads the kernels
    print("table: loss over LightGBM's (CPU seconds) of", ", ".join(names))
    results = []
    for table in args.only:
        X, y, n_classes = load_table(args.directory, table, args.seed)
        n_folds = args.folds or (4 if len(y) < ALL_QUARTERS_MAX_ROWS else 1)
        row = [measure_model(globals()[f"predict_{n}"], X, y, n_classes, n_folds) for n in names]
        results.append([(loss / row[0][0], seconds) for loss, seconds in row])
        print(f"{table:14}", *(f"{x:8.3f} ({s:5.1f})" for x, s in results[-1]), flush=True)
    ratios, seconds = np.transpose(results)
    pairs = zip(np.exp(np.log(ratios).mean(axis=1)), seconds.sum(axis=1), strict=True)
    print(f"{'mean (total)':14}", *(f"{ratio:8.3f} ({total:5.1f})" for ratio, total in pairs))


def make_table(rng, n_rows, n_numbers, n_categories=0):
    """Return a frame, and a score with two curves, a line, a pair and effects of levels."""
    X = rng.normal(size=(n_numbers, n_rows)) + rng.normal(size=n_rows) / 2
    score = np.sin(2 * X[0]) + np.abs(X[1]) + X[2] / 2 + X[3] * X[4] / 2
    frame = pl.DataFrame({f"x{j}": column for j, column in enumerate(X)})
    for n_levels in (4, 12, 50, 1000)[:n_categories]:
        codes = (n_levels * rng.random(n_rows) ** 2).astype(int)
        labels = pl.Series([f"level {k}" for k in range(n_levels)])
        frame = frame.with_columns(labels.gather(codes).alias(f"one of {n_levels}"))
        score += rng.normal(size=n_levels)[codes] / 2 + (n_levels == 4) * (codes == 0) * X[5]
    return frame, score


def time_scaling(args):
    rng = np.random.default_rng(args.seed)
    shapes = [
        (2000, 6, 1),
        (1_000_000, 10, 4),
        (10_000, 10, 0),
        (10_000, 100, 0),
        (10_000, 1000, 0),
    ]
    for shape in shapes:
        X, score = make_table(rng, *shape)
        y, start = score + rng.logistic(size=len(score)) > 1, time.perf_counter()
        lineal.LinearClassifier(expand="auto").fit(X, y)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{X.shape}: {time.perf_counter() - start:.1f} s, peak {peak:.2f} GB", flush=True)


def simulate_recovery(args):
    truths = {"x0": lambda x: np.sin(2 * x), "x1": np.abs}
    for is_classifier in (False, True):
        estimator = (lineal.LinearClassifier if is_classifier else lineal.LinearRegressor)()
        estimator.set_params(expand="auto")
        n_found, n_false, coverage = 0, 0, []
        for run in range(args.runs):
            rng = np.random.default_rng([args.seed, run])
            X, score = make_table(rng, 3000, 8)
            noise = rng.logistic(size=len(score))
            for has_pair in (True, False):
                y = score + noise - (not has_pair) * (X["x3"] * X["x4"] / 2).to_numpy()
                effects = estimator.fit(X, y > 1 if is_classifier else y).compute_term_effects()
                pairs = {name for name in effects["term"] if "×" in name}
                n_found += has_pair and "x3 × x4" in pairs
                n_false += not has_pair and bool(pairs)
            for name, truth in truths.items():
                curve = effects.filter(term=name)
                expected = truth(curve["value"].to_numpy()) - truth(X[name].to_numpy()).mean()
                is_covered = (curve["lower"] <= expected) & (curve["upper"] >= expected)
                coverage.append(np.average(is_covered, weights=curve["share"]))
        print(
            f"{type(estimator).__name__}, {args.runs} runs: the planted pair in {n_found}, a pair "
            f"where there is none in {n_false}; 95% bands cover {np.mean(coverage):.1%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["tables", "scaling", "simulation"])
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--peers", nargs="+", choices=["ebm", "bam"], default=[])
    parser.add_argument("--folds", type=int, help="how many quarters to validate on")
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        modes = {"tables": compare_on_tables, "scaling": time_scaling}
        modes.get(args.mode, simulate_recovery)(args)


if __name__ == "__main__":
    main()
