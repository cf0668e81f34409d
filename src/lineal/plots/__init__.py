"""Matplotlib plots. Each takes `ax=` and returns the axes it drew on."""

from lineal.plots.classification import calibration, confusion, precision_recall, roc, threshold
from lineal.plots.diagnostics import leverage, qq, scale_location
from lineal.plots.model import coefficients, loss_history, path, surrogate_losses, weight_images
from lineal.plots.regions import decision_boundary
from lineal.plots.regression import predicted, residuals
from lineal.plots.term_effects import effects

__all__ = [
    "calibration",
    "coefficients",
    "confusion",
    "decision_boundary",
    "effects",
    "leverage",
    "loss_history",
    "path",
    "precision_recall",
    "predicted",
    "qq",
    "residuals",
    "roc",
    "scale_location",
    "surrogate_losses",
    "threshold",
    "weight_images",
]
