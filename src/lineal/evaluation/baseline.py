"""The baseline, or null model: the best constant, combined with the offset if there is one."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax

from lineal._utils.types import Array, Floats
from lineal.losses import Loss
from lineal.metrics.averages import average_over_rows
from lineal.metrics.binning import bin_scores
from lineal.metrics.regression import check_deviance_domain, compute_unit_deviance
from lineal.partitions import Dataset, Partitions


@dataclass(frozen=True)
class PrimaryMetric:
    """The metric that a regressor's loss minimizes, which also determines its baseline.

    A deviance is Tweedie's of the given `power`, unless a user's `likelihood` defines it.
    """

    name: str = "rmse"  # or "mae", "pinball" or "deviance"
    quantile: float = 0.5
    power: float = 0.0
    likelihood: Loss | None = field(default=None, compare=False)
    likelihood_key: object = None  # compared in its place, since a user's class may lack __eq__

    @property
    def is_multiplicative(self) -> bool:
        """Whether the model has a log link."""
        if self.likelihood is not None:
            return self.likelihood.link_function.is_multiplicative
        return self.name == "deviance"

    @property
    def estimates_mean(self) -> bool:
        return self.name in ("rmse", "deviance")

    def compute_deviance(self, y: Floats, y_pred: Floats) -> Array:
        """Return each row's deviance."""
        if self.likelihood is not None:
            self.likelihood.check(y)
            return self.likelihood.compute_deviance(y, y_pred)
        check_deviance_domain(y, "y", self.power, allow_zero=self.power < 2)
        deviance = compute_unit_deviance(y, y_pred, self.power)
        return np.where(y_pred > 0, deviance, np.where(y == y_pred, 0, np.inf))


def fit_constant(data: Partitions[Dataset], metric: PrimaryMetric) -> float:
    """Return the baseline's prediction at an offset of 0."""
    data = data.map(lambda d: d._replace(X=np.zeros(len(d.y)) if d.offset is None else d.offset))
    if (loss := metric.likelihood) is not None:
        from scipy.optimize import minimize_scalar

        optimum = minimize_scalar(
            lambda b: average_over_rows(lambda y, offset: loss.value(y, offset + b), data)
        )
        return float(loss.link_function.inverse(np.array(optimum.x)))
    if metric.name == "deviance":
        total = average_over_rows(lambda y, offset: y * np.exp((1 - metric.power) * offset), data)
        exposure = average_over_rows(lambda _, offset: np.exp((2 - metric.power) * offset), data)
        return float(total / exposure)
    if metric.name == "rmse":
        return float(average_over_rows(np.subtract, data))
    residuals = data.map(lambda d: Dataset(d.y - d.X, np.zeros(len(d.y), bool), d.sample_weight))
    values, _, weights, *_ = bin_scores(residuals)
    return float(np.quantile(values, metric.quantile, weights=weights, method="inverted_cdf"))


def predict_constant(
    constant: float, metric: PrimaryMetric, offset: Floats | None, n_rows: int
) -> Floats:
    """Return the baseline's predictions, with the offset added on the scale of the link."""
    if offset is None:
        return np.full(n_rows, constant)
    if metric.likelihood is not None:
        link = metric.likelihood.link_function
        return link.inverse(link.link(np.array(constant)) + offset)
    return constant * np.exp(offset) if metric.name == "deviance" else constant + offset


def compute_class_proportions(data: Partitions[Dataset], n_classes: int) -> Floats:
    counts = data.reduce(lambda d: np.bincount(d.y, d.sample_weight, n_classes))
    return np.asarray(counts / counts.sum())


def fit_class_intercepts(data: Partitions[Dataset], proportions: Floats) -> Floats:
    """Return the intercepts that minimize log loss, given offsets with a column per class."""
    from scipy.optimize import minimize

    data, present = data.map(lambda d: d._replace(X=d.offset)), proportions > 0
    column_indices, priors = present.cumsum() - 1, proportions[present]

    def compute_loss_and_gradient(intercepts: Floats) -> tuple[float, Floats]:
        def compute_pointwise(y: Floats, offset: Floats) -> Floats:
            logs = log_softmax(offset[:, present] + intercepts, axis=1)
            return np.column_stack([-logs[np.arange(len(y)), column_indices[y]], np.exp(logs)])

        means = np.asarray(average_over_rows(compute_pointwise, data))
        return means[0], means[1:] - priors

    start = np.log(priors) - np.asarray(average_over_rows(lambda _, offset: offset, data))[present]
    result = np.full(len(proportions), -np.inf)
    result[present] = minimize(compute_loss_and_gradient, start, jac=True, tol=1e-7 * min(priors)).x
    return result
