"""The options of `lineal fit` that become the estimator's parameters."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import lineal
from lineal.cli.options import Label, split_pair
from lineal.exceptions import InputError, format_parameter


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    loss: str | None = None
    """Such as huber, quantile, poisson or hinge. Parameters go in parentheses: "huber(delta=2)"."""
    penalty: str | None = None
    """l2 (the default), l1, elastic_net, group_lasso, mcp or l0: "l1(lower=0)"."""
    alpha: str = "auto"
    "The regularization strength; 0 is the unpenalized fit, with p-values."
    rule: Literal["min", "1se"] | None = None
    "1se takes the strongest penalty within one standard error of the best."
    metric: str | None = None
    "The metric that cross-validation optimizes, in place of the loss."
    cv: int | None = None
    "The number of cross-validation folds for tuning."
    formula: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The terms, in R's notation: "log(price) ~ area + age * zone"."""
    expand: str | None = None
    """polynomial, splines or rbf: "polynomial(degree=3)"."""
    standardize: Annotated[bool | None, Parameter(negative="--no-standardize")] = None
    "Whether the penalty applies to standardized coefficients."
    fit_intercept: Annotated[bool | None, Parameter(negative="--no-fit-intercept")] = None
    "There is an intercept by default."
    solver: str | None = None
    """Chosen from the data by default: "sgd(batch_size=64)"."""
    tol: float | None = None
    "The relative distance from the optimal objective to stop at."
    max_iter: int | None = None
    "Stop after this many iterations, with a note if the fit has not converged."
    n_jobs: int | None = None
    "The number of threads."
    random_state: int | None = None
    "The random seed."

    def to_params(self) -> dict[str, Any]:
        params = {name: value for name, value in vars(self).items() if value is not None}
        tuning = {name: params.pop(name) for name in ("rule", "metric") if name in params}
        if self.alpha == "auto":
            return params | {"alpha": lineal.Auto(**tuning)} if tuning else params
        if tuning:
            raise InputError("--rule and --metric choose alpha. Leave them or --alpha out.")
        return params | {"alpha": _parse_number(self.alpha, "--alpha takes auto or a number")}


@Parameter(name="*", group="Classes")
@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    pos_label: Label = None
    "The positive class. By default yes, true or 1, or else the minority class."
    class_weight: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    "balanced, or CLASS=WEIGHT. Repeat for more."
    firth: Annotated[bool | None, Parameter(negative="--no-firth", show_default=False)] = None
    "Firth's estimates, which are finite even if the classes are separable."
    threshold: float | None = None
    "Predict the positive class when its probability is at least this."
    min_recall: float | None = None
    "Choose the highest threshold that guarantees this recall."
    min_precision: float | None = None
    "Choose a low threshold that guarantees this precision."
    confidence: float | None = None
    "The confidence level of either guarantee; 0.9 by default."
    best_f1: Annotated[bool | None, Parameter(show_default=False)] = None
    "Choose the threshold with the highest F1."
    min_cost: tuple[float, float] | None = None
    "Choose the threshold of lowest cost, from the costs of a false positive and a false negative."

    def to_params(self) -> dict[str, Any]:
        params = {"pos_label": self.pos_label, "class_weight": self._parse_class_weight()}
        return params | {"firth": bool(self.firth), "threshold": self._make_threshold()}

    def _parse_class_weight(self) -> str | dict[str, float] | None:
        if self.class_weight == ["balanced"]:
            return "balanced"
        usage = "--class-weight takes balanced or CLASS=WEIGHT"
        pairs = (split_pair(text, usage) for text in self.class_weight or ())
        return {label: _parse_number(weight, usage) for label, weight in pairs} or None

    def _make_threshold(self) -> object:
        from lineal.thresholds import BestF1, MinCost, MinPrecision, MinRecall

        names = ("threshold", "min_recall", "min_precision", "best_f1", "min_cost")
        flags = [format_parameter(name) for name in names if getattr(self, name) is not None]
        if len(flags) > 1:
            raise InputError(f"{' and '.join(flags)} each set the threshold. Give one.")
        confidence = {} if self.confidence is None else {"confidence": self.confidence}
        if self.min_recall is not None:
            return MinRecall(self.min_recall, **confidence)
        if self.min_precision is not None:
            return MinPrecision(self.min_precision, **confidence)
        if confidence:
            raise InputError("--confidence goes with --min-recall or --min-precision. Add one.")
        if self.min_cost is not None:
            return MinCost(*self.min_cost)
        return BestF1() if self.best_f1 else self.threshold


DEFAULT_MODEL, DEFAULT_CLASSES = ModelOptions(), ClassOptions()


def _parse_number(text: str, usage: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{usage}, not {text!r}.") from None
