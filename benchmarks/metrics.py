"""Time each metric against scikit-learn's, and a full binary report.

Run as: python benchmarks/metrics.py [ROWS] [--weighted]
"""

import argparse
import timeit
from functools import partial

import numpy as np
from sklearn import calibration
from sklearn import metrics as peer
from sklearn.linear_model import LogisticRegression

import lineal
from lineal import metrics

GOALS = {"roc_auc": 8, "average_precision": 5, "f1": 8}


def list_cases(n):
    """Each metric's name, its peer, and the arguments that both take."""
    rng = np.random.default_rng(0)
    proba = rng.random(n)
    y, y_pred = (rng.random(n) < proba).astype(np.int64), (proba > 0.5).astype(np.int64)
    mean = rng.gamma(5, size=n)
    amount = rng.poisson(mean).astype(float)
    three = rng.integers(3, size=n), rng.dirichlet(np.ones(3), n)
    return [
        ("mse", peer.mean_squared_error, (amount, mean), ()),
        ("rmse", peer.root_mean_squared_error, (amount, mean), ()),
        ("mae", peer.mean_absolute_error, (amount, mean), ()),
        ("r2", peer.r2_score, (amount, mean), ()),
        ("deviance", peer.mean_poisson_deviance, (amount, mean), ()),
        ("pinball", peer.mean_pinball_loss, (amount, mean), ()),
        ("accuracy", peer.accuracy_score, (y, y_pred), ()),
        ("error_rate", peer.zero_one_loss, (y, y_pred), ()),
        ("balanced_accuracy", peer.balanced_accuracy_score, (y, y_pred), ()),
        ("confusion_matrix", peer.confusion_matrix, (y, y_pred), ()),
        ("precision", peer.precision_score, (y, y_pred), ()),
        ("recall", peer.recall_score, (y, y_pred), ()),
        ("specificity", partial(peer.recall_score, pos_label=0), (y, y_pred), ()),
        ("f1", peer.f1_score, (y, y_pred), ()),
        ("fbeta", partial(peer.fbeta_score, beta=2), (y, y_pred), (2,)),
        ("mcc", peer.matthews_corrcoef, (y, y_pred), ()),
        ("log_loss", peer.log_loss, (y, proba), ()),
        ("brier", peer.brier_score_loss, (y, proba), ()),
        ("top_k_accuracy", partial(peer.top_k_accuracy_score, k=2), three, (2,)),
        ("roc_auc", peer.roc_auc_score, (y, proba), ()),
        ("average_precision", peer.average_precision_score, (y, proba), ()),
        ("roc_curve", partial(peer.roc_curve, drop_intermediate=False), (y, proba), ()),
        ("pr_curve", peer.precision_recall_curve, (y, proba), ()),
        ("calibration_curve", compute_quantile_calibration, (y, proba), ()),
    ]


def compute_quantile_calibration(y, proba):
    return calibration.calibration_curve(y, proba, n_bins=10, strategy="quantile")


def time_best_run(call, repeat):
    return min(timeit.repeat(call, number=1, repeat=repeat))


def time_report(n, repeat):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    y = X[:, 0] + rng.logistic(size=n) > 1
    model = LogisticRegression().fit(X[:5000], y[:5000])
    return time_best_run(lambda: str(lineal.evaluate(model, X, y)), repeat)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=10**7)
    parser.add_argument("--weighted", action="store_true")
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args()
    weight = np.random.default_rng(1).uniform(0.5, 2, args.rows)
    options = {"sample_weight": weight} if args.weighted else {}
    print("| Metric | lineal, s | scikit-learn, s | Ratio | Goal |\n|---|---|---|---|---|")
    for name, other, data, extra in list_cases(args.rows):
        if args.weighted and other is compute_quantile_calibration:  # the peer takes no weights
            continue
        ours = time_best_run(partial(getattr(metrics, name), *data, *extra, **options), args.repeat)
        theirs = time_best_run(partial(other, *data, **options), args.repeat)
        goal = GOALS.get(name, 2)
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f}x | {goal}x |")
    rows = args.rows // 10
    print(f"\nA binary report on {rows:,} rows: {time_report(rows, args.repeat):.2f} s")


if __name__ == "__main__":
    main()
