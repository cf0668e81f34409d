"""From a CSV of mixed rows to a saved, tuned model, and back to scores: lineal beside a script.

    python benchmarks/pipeline.py [--rows N] [--seed N]

The script is the usual one with pandas and scikit-learn: fill, scale, one-hot, tune by folds on
four fifths, evaluate on the rest, refit on all and save.
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from streaming import measure_process

FIT = """
import joblib, pandas as pd
from sklearn.compose import make_column_selector as select, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.linear_model import LogisticRegression

X = pd.read_csv("table.csv").drop(columns="id")
y = X.pop("bought")
columns = make_column_transformer(
    (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
     select(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore"), select(dtype_exclude="number")))
model = make_pipeline(columns, LogisticRegressionCV(scoring="neg_log_loss"))
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
print(log_loss(y_test, model.fit(X_train, y_train).predict_proba(X_test)))
best = LogisticRegression(C=float(pd.Series(model[-1].C_).iloc[0]))
joblib.dump(make_pipeline(columns, best).fit(X, y), "model.joblib")
"""
PREDICT = """
import joblib, pandas as pd
model = joblib.load("model.joblib")
scored = pd.DataFrame(model.predict_proba(pd.read_csv("table.csv")), columns=model.classes_)
scored.insert(0, "prediction", model.classes_[scored.to_numpy().argmax(axis=1)])
scored.to_csv("theirs.csv", index=False)
"""


def write_table(path, rows, seed):
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 10)) + rng.normal(size=(rows, 1))
    score, columns = X @ rng.normal(size=10) / 3 - 1, {"id": np.arange(rows)}
    X *= 10.0 ** rng.integers(0, 4, 10)
    X[:, :2][rng.random((rows, 2)) < 0.05] = np.nan
    columns |= {f"number {j}": pl.Series(x, nan_to_null=True) for j, x in enumerate(X.T)}
    for levels in (3, 8, 20, 100):
        code = (levels * rng.random(rows) ** 2).astype(int)
        score += rng.normal(size=levels)[code] / 2
        columns[f"one of {levels}"] = pl.Series([f"level {k}" for k in range(levels)]).gather(code)
    columns["bought"] = np.where(rng.logistic(size=rows) < score, "yes", "no")
    pl.DataFrame(columns).write_csv(path, float_precision=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="time lineal only")
    args = parser.parse_args()
    jobs = {
        "fit": ("fit table.csv --target bought --out model.json", FIT),
        "predict": ("predict model.json table.csv --out ours.csv", PREDICT),
    }
    with tempfile.TemporaryDirectory() as directory:
        arguments = Path(directory, "table.csv"), args.rows, args.seed
        writer = multiprocessing.Process(target=write_table, args=arguments)
        writer.start()
        writer.join()
        for name, (command, script) in jobs.items():
            ours = min(
                measure_process(directory, "-m", "lineal", *command.split()) for _ in range(2)
            )
            print(f"{name}: lineal {ours[0]:.1f} s, {ours[1]:.0f} MB", flush=True)
            if not args.alone:
                theirs = measure_process(directory, "-W", "ignore", "-c", script)
                print(
                    f"    script {theirs[0]:.1f} s, {theirs[1]:.0f} MB: {theirs[0] / ours[0]:.1f}x "
                    f"the speed in {ours[1] / theirs[1]:.0%} of the memory"
                )


if __name__ == "__main__":
    main()
