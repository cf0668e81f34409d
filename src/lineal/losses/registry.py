"""The one list of built-in losses. To register a loss, import it and add it to `__all__`."""

from lineal.losses.base import Loss, Task
from lineal.losses.classification import Hinge, Logistic, Probit, Softmax, SquaredHinge, ZeroOne
from lineal.losses.counts import Binomial, NegativeBinomial
from lineal.losses.ordinal import Ordinal
from lineal.losses.regression import Absolute, Gamma, Huber, Poisson, Quantile, Squared, Tweedie

__all__ = [
    "Absolute",
    "Binomial",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Probit",
    "Quantile",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "Tweedie",
    "ZeroOne",
]

# By the name in parameters, flags and model files. Each class needs no arguments.
LOSSES: dict[str, type[Loss]] = {globals()[name].name: globals()[name] for name in __all__}


def list_loss_names(task: Task) -> list[str]:
    """Return the names to suggest for `task`. "logistic" stands for its multinomial form too."""
    losses = [loss_class() for loss_class in LOSSES.values()]
    fittable = [loss for loss in losses if not (loss.unfittable_reason or loss.is_multinomial)]
    return [loss.name for loss in fittable if task in loss.tasks]
