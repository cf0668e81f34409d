"""The parameters of tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lineal._utils.validation import check_number
from lineal.exceptions import ParameterError, make_unknown_option_error
from lineal.model_selection.scorers import METRIC_SIGNS, MetricFunction, MetricName

SelectionRule = Literal["min", "1se"]


@dataclass(frozen=True)
class Auto:
    """How `alpha` is tuned by cross-validation. ``alpha="auto"`` means ``alpha=Auto()``.

    Parameters
    ----------
    rule : {"min", "1se"}, default="min"
        "min" selects the `alpha` with the lowest validation loss. "1se" selects the largest
        `alpha` within one standard error of that. Ties go to the larger value.
    metric : str, callable or None, default=None
        What to optimize on the validation rows. None is the estimator's own loss. For
        regression: "mse", "rmse", "mae" or "r2". For classification: "accuracy", "error_rate",
        "balanced_accuracy", "f1", "mcc", "roc_auc", "average_precision", "log_loss" or "brier".
        A callable takes ``(y, prediction, sample_weight)``, and lower must be better. A callable
        is not stored in a saved model.
    values : sequence of float or None, default=None
        The only values of `alpha` to try, all positive. None searches a grid that is derived
        from the loss and the scales of the columns.

    Raises
    ------
    ValueError
        If `rule` or `metric` is unknown, or `values` is empty or not positive.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> auto = lineal.Auto(values=[0.01, 1.0, 100.0])
    >>> lineal.LinearRegressor(alpha=auto).fit(X, X @ [2.0, -1.0]).alpha_
    0.01
    """

    rule: SelectionRule = "min"
    metric: MetricName | MetricFunction | None = None
    values: Sequence[float] | None = None
    name = "auto"

    def __post_init__(self) -> None:
        if self.rule not in ("min", "1se"):
            raise make_unknown_option_error("rule", self.rule, ("min", "1se"))
        if not (self.metric is None or callable(self.metric) or self.metric in METRIC_SIGNS):
            raise make_unknown_option_error("metric", self.metric, METRIC_SIGNS)
        if self.values is not None:
            for value in self.values:
                check_number("Each of values", value, "a positive number", lambda x: x > 0)
            if not len(self.values):
                message = "values is empty. Give at least one alpha, or omit it."
                raise ParameterError(message, "values", self.values)
            object.__setattr__(self, "values", tuple(map(float, self.values)))
