"""Why a fit has no standard errors, as the model file stores it and as a user reads it."""

from enum import Enum

from lineal.exceptions import NO_VALUE, format_parameter, format_python_parameter
from lineal.model import Model
from lineal.model.fit_info import NoStatistics


class Reason(Enum):
    """Format 1 identifies a reason by its text, with Python's parameters, so the text is fixed."""

    PENALIZED = (
        "A penalty shrinks or selects the estimates, so the usual tests would mislead. For valid "
        "ones, fit with {zero_alpha} on columns that were chosen without these rows."
    )
    NOT_A_LIKELIHOOD = "The {loss_name} loss is not a likelihood here. Use {default_loss}."
    BOUNDED = "Bounded estimates are not normally distributed. Fit without bounds."
    NOT_CONVERGED = (
        "The fit may have stopped short of the optimum. Use {solver}, and no {max_iter}."
    )
    FIRTH = "Firth's intervals need independent rows without class weights. Use {no_firth}."
    TOO_MANY_TERMS = "A covariance is kept for at most 1,500 coefficients. Use fewer."
    ONE_GROUP = "All rows are in one group, and errors need several. Leave {groups} out."
    NO_RESIDUAL_DF = "No residual degrees of freedom are left. Use more rows than features."
    TIED_RESIDUALS = (
        "Half the residuals are equal, so their density cannot be estimated. Use {default_loss}."
    )

    def format(self, loss_name: str, is_classifier: bool, for_display: bool = False) -> str:
        formatter = format_parameter if for_display else format_python_parameter
        return self.value.format(
            loss_name=loss_name,
            default_loss=formatter("loss", "logistic" if is_classifier else "squared"),
            zero_alpha=formatter("alpha", 0),
            solver=formatter("solver", "auto"),
            max_iter=formatter("max_iter", NO_VALUE),
            no_firth=formatter("firth", False),
            groups=formatter("groups", NO_VALUE),
        )


def explain_missing_statistics(model: Model) -> str:
    """Return the stored reason, with parameters spelled for the current interface."""
    if not isinstance(model.inference_info, NoStatistics):
        return "The model was not fitted on all its rows at once."
    stored = model.inference_info.reason
    loss_name = model.training_info.loss_name if model.training_info else "custom"
    for reason in Reason:
        if reason.format(loss_name, model.classes is not None) == stored:
            return reason.format(loss_name, model.classes is not None, for_display=True)
    return stored  # written by another release
