"""Weighted metrics of any model's predictions. An undefined value is NaN, with a warning."""

from lineal.metrics.classification import (
    accuracy,
    balanced_accuracy,
    confusion_matrix,
    error_rate,
    f1,
    fbeta,
    mcc,
    precision,
    recall,
    specificity,
)
from lineal.metrics.probability import (
    brier,
    calibration_curve,
    calibration_error,
    log_loss,
    top_k_accuracy,
)
from lineal.metrics.ranking import average_precision, pr_curve, roc_auc, roc_curve
from lineal.metrics.regression import deviance, mae, mse, pinball, r2, rmse

__all__ = [
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "brier",
    "calibration_curve",
    "calibration_error",
    "confusion_matrix",
    "deviance",
    "error_rate",
    "f1",
    "fbeta",
    "log_loss",
    "mae",
    "mcc",
    "mse",
    "pinball",
    "pr_curve",
    "precision",
    "r2",
    "recall",
    "rmse",
    "roc_auc",
    "roc_curve",
    "specificity",
    "top_k_accuracy",
]
