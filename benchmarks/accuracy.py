"""Held-out loss of lineal with no options, beside a tuned scikit-learn pipeline.

Usage: python benchmarks/accuracy.py DIRECTORY [--expand] [--only TABLE...]

DIRECTORY holds TABLE.parquet for each table below. The loss is log loss for classes and mean
squared error for regression, on a quarter of the rows; both models get the same rows.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import lineal

TABLES = {  # the target, and how many splits are averaged
    "adult": ("income", 1),
    "ames": ("Sale_Price", 10),
    "lending_club": ("Class", 3),
    "mammography": ("class", 5),
    "shuttle": ("Class", 1),
    "khan": ("tumour_type", 5),
    "movie_reviews": ("sentiment", 3),
}
REGRESSION_TABLES, TEXT = {"ames"}, "text"
EXPANSIONS = ("polynomial", "splines", "rbf")


def build_pipeline(X, is_regression):
    """Numbers standardized, categories one-hot, text as tf-idf; the penalty cross-validated."""
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=5, sublinear_tf=True)
    encode = make_column_transformer(
        (StandardScaler(), list(X.select_dtypes("number"))),
        *([(words, TEXT)] if TEXT in X else []),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=float(TEXT in X),
    )
    if is_regression:
        return make_pipeline(encode, RidgeCV(np.logspace(-3, 5, 33)))
    solver = "newton-cg" if TEXT in X or X.shape[1] > len(X) else "newton-cholesky"
    search = GridSearchCV(
        LogisticRegression(solver=solver, tol=1e-7, max_iter=200),
        {"C": np.logspace(-3, 5, 17)},
        scoring="neg_log_loss",
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
    )
    return make_pipeline(encode, search)


def compute_loss(model, X, y, train, test):
    model.fit(X.iloc[train], y[train])
    if hasattr(model, "classes_"):
        return log_loss(y[test], model.predict_proba(X.iloc[test]), labels=model.classes_)
    return mean_squared_error(y[test], model.predict(X.iloc[test]))


def measure_table(directory, name, expansions):
    (target, repeats), is_regression = TABLES[name], name in REGRESSION_TABLES
    table = pl.read_parquet(directory / f"{name}.parquet")
    X, y = table.drop(target).to_pandas(), table[target].to_numpy()
    splits = [
        train_test_split(
            np.arange(len(y)), random_state=seed, stratify=None if is_regression else y
        )
        for seed in range(repeats)
    ]

    def compute_mean_loss(model):
        return np.mean([compute_loss(model, X, y, *split) for split in splits])

    peer = compute_mean_loss(build_pipeline(X, is_regression))
    print(f"{name}, {repeats} split(s)\n  {'scikit-learn':20}{peer:.5g}", flush=True)
    estimator = lineal.LinearRegressor if is_regression else lineal.LinearClassifier
    for expand in (None, *expansions):
        try:
            ours = compute_mean_loss(estimator(expand=expand))
            result = f"{ours:<12.5g}{ours / peer - 1:+.1%}"
        except (ValueError, lineal.ConvergenceError) as error:
            result = str(error)
        print(f"  {'lineal ' + (expand or ''):20}{result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--expand", action="store_true", help="also fit with each expansion")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    args = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn 1.10 renames C
    for name in args.only:
        measure_table(args.directory, name, EXPANSIONS if args.expand else ())
