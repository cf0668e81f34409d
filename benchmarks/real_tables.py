"""Tuned fits on real tables beside a peer: CPU time on one thread, and held-out loss.

    python benchmarks/real_tables.py DIRECTORY [--only CASE...] [--rows N] [--no-peer]

DIRECTORY holds TABLE.parquet for each case below. The loss is log loss or mean squared error.
Times include encoding the table, except for glmnet, which needs R and gets the encoded matrix.
Each fit follows a smaller one, which loads the compiled kernels.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.io import mmwrite
from scipy.sparse import coo_array
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import lineal

_CV_GLMNET = """
suppressMessages(library(glmnet)); a <- commandArgs(TRUE); setwd(a[1]); set.seed(0)
X <- as(readMM("train.mtx"), "CsparseMatrix"); y <- scan("y.txt", quiet = TRUE)
seconds <- system.time(fit <- cv.glmnet(X, y, family = a[2], nfolds = 5))
test <- as(readMM("test.mtx"), "CsparseMatrix")
cat(sum(seconds[1:2]), predict(fit, test, s = "lambda.min", type = "response"))
"""


def time_fit(model, X, y, X_test):
    """Return the CPU seconds of `fit`, and the predictions or probabilities for `X_test`."""
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    return seconds, getattr(model, "predict_proba", model.predict)(X_test)


def make_table_encoder(X):
    categories = [name for name, dtype in X.schema.items() if dtype == pl.String]
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categories),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )


def fit_tfidf_logistic(X, y, X_test):
    vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2)
    model = make_pipeline(vectorizer, LogisticRegressionCV(scoring="neg_log_loss"))
    return time_fit(model, X["text"].to_list(), y, X_test["text"].to_list())


def fit_ridge_grid(X, y, X_test):
    search = GridSearchCV(Ridge(), {"alpha": np.logspace(0, 4, 5)}, cv=3)
    X, X_test = X.drop("time_hour"), X_test.drop("time_hour")
    model = make_pipeline(make_table_encoder(X), search)
    return time_fit(model, X.to_pandas(), y, X_test.to_pandas())


def fit_cv_glmnet(X, y, X_test):
    encoder = make_table_encoder(X).fit(X.to_pandas())
    family = "gaussian" if y.dtype.kind == "f" else "binomial"
    with tempfile.TemporaryDirectory() as directory:
        for name, table in (("train", X), ("test", X_test)):
            mmwrite(Path(directory, f"{name}.mtx"), coo_array(encoder.transform(table.to_pandas())))
        np.savetxt(Path(directory, "y.txt"), y)
        Path(directory, "fit.R").write_text(_CV_GLMNET)
        command = ["Rscript", str(Path(directory, "fit.R")), directory, family]
        values = np.array(subprocess.check_output(command, text=True).split(), float)
    return values[0], values[1:]


class Case(NamedTuple):
    table: str
    target: str
    train_rows: int
    fit_peer: Callable
    penalty: str = "l2"
    dropped: tuple[str, ...] = ()
    is_shuffled: bool = True


CASES = {
    "newsgroups": Case("newsgroups20", "newsgroup", 11_013, fit_tfidf_logistic, is_shuffled=False),
    "movie_reviews": Case("movie_reviews", "sentiment", 1500, fit_tfidf_logistic),
    "flights": Case(
        "flights", "arr_delay", 320_000, fit_ridge_grid, "l2", ("arr_time", "air_time")
    ),
    "adult_l1": Case("adult", "income", 32_561, fit_cv_glmnet, "l1", is_shuffled=False),
    "lending_club_l1": Case("lending_club", "Class", 7400, fit_cv_glmnet, "l1"),
    "bikeshare_l1": Case(
        "bikeshare", "bikers", 7000, fit_cv_glmnet, "l1", ("casual", "registered")
    ),
}


def load_case(directory, case, max_rows):
    """Return X and y for training, then for testing. y holds floats or class indices."""
    table = pl.read_parquet(directory / f"{case.table}.parquet").drop_nulls(case.target)
    table = table.drop(case.dropped, strict=False)
    if case.is_shuffled:
        table = table.sample(fraction=1.0, shuffle=True, seed=0)
    X, y = table.drop(case.target), table[case.target].to_numpy()
    y = y.astype(float) if y.dtype.kind in "if" else np.unique(y, return_inverse=True)[1]
    stop = min(case.train_rows, max_rows or case.train_rows)
    return X[:stop], y[:stop], X[case.train_rows :], y[case.train_rows :]


def fit_lineal(X, y, X_test, penalty):
    estimator_class = lineal.LinearRegressor if y.dtype.kind == "f" else lineal.LinearClassifier
    estimator_class(penalty=penalty, n_jobs=1).fit(X[::4], y[::4])
    return time_fit(estimator_class(penalty=penalty, n_jobs=1), X, y, X_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rows", type=int, help="train on at most this many rows")
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.only:
        case = CASES[name]
        X, y, X_test, y_test = load_case(args.directory, case, args.rows)
        compute_loss = mean_squared_error if y.dtype.kind == "f" else log_loss
        seconds, prediction = fit_lineal(X, y, X_test, case.penalty)
        loss = compute_loss(y_test, prediction)
        print(f"{name}, {len(y):,} rows: lineal {seconds:.2f} s, loss {loss:.5g}", flush=True)
        if not args.no_peer:
            peer_seconds, prediction = case.fit_peer(X, y, X_test)
            loss, ratio = compute_loss(y_test, prediction), peer_seconds / seconds
            peer = case.fit_peer.__name__.removeprefix("fit_")
            print(f"    {peer} {peer_seconds:.2f} s, loss {loss:.5g}: {ratio:.1f}x", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
