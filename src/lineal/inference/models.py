"""The argument of functions that take several fitted models."""

from collections.abc import Mapping
from typing import Protocol

from lineal.exceptions import InputTypeError
from lineal.model import Model


class FittedEstimator(Protocol):
    model_: Model


ModelLike = Model | FittedEstimator


def name_models(models: object) -> dict[str, object]:
    """Return each item under its key in a mapping, or else under "(1)", "(2)" and so on."""
    if isinstance(models, Mapping):
        return {str(name): item for name, item in models.items()}
    items = models if isinstance(models, list | tuple) else [models]
    return {f"({index})": item for index, item in enumerate(items, 1)}


def get_model(name: str, item: object) -> Model:
    if not isinstance(model := getattr(item, "model_", item), Model):
        raise InputTypeError(
            f"Model {name} is a {type(item).__name__} that has no fitted model. Pass a fitted "
            "lineal estimator."
        )
    return model
