"""The uncertainty of effects: from the covariance of an unpenalized fit, or from a posterior."""

import numpy as np

from lineal._utils.types import Floats
from lineal.effects.components import Component
from lineal.exceptions import format_parameter
from lineal.inference.availability import Reason, explain_missing_statistics
from lineal.inference.covariance import Covariance
from lineal.model import Model
from lineal.preprocessing.blocks import BlockMatrix


def compute_confidence_band(
    component: Component, covariances: list[Covariance], level: float
) -> Floats:
    """Return the half-width for each output and point; NaN where the effect is not estimable."""
    if component.features.max() >= len(covariances[0].statistics.feature_shift):  # it is absorbed
        return np.full((1, component.basis.shape[0]), np.nan)
    contrasts, terms = component.basis.toarray() - component.center, component.features + 1
    half_widths = []
    for covariance in covariances:
        whitened = contrasts @ covariance.fit.inverse_factor[:, terms]
        if len(whitened) > 1:  # softmax: from each class against the first, to against their mean
            whitened = np.concatenate([0 * whitened[:1], whitened])
            whitened -= whitened.mean(axis=0)
        std_errors = np.sqrt(covariance.compute_variance(whitened))
        if covariance.fit.null_space.size:
            rows = np.zeros((len(contrasts), len(covariance.intercept_row)))
            rows[:, terms] = contrasts
            std_errors[:, ~covariance.is_estimable(rows)] = np.nan
        half_widths.append(covariance.compute_critical_value(level) * std_errors)
    return np.concatenate(half_widths)


def compute_posterior_band(component: Component, std_errors: Floats, level: float) -> Floats:
    """Return the half-width for each output and point, from each coefficient's `std_errors`.

    A term with several features is centered already, and has one of them at each point. The two
    coefficients of a two-level term are perfectly anticorrelated, so their errors add.
    """
    from statistics import NormalDist

    basis, variances = component.basis, []
    for block, start, stop in zip(basis.blocks, basis.starts, basis.starts[1:], strict=False):
        matrix, errors = BlockMatrix([block]), std_errors[:, component.features[start:stop]].T
        center = component.center[start:stop]
        if center.any() and (stop - start == 1 or component.reference is not None):
            matrix = BlockMatrix([np.abs(matrix.toarray() - center)])
        variances.append(np.square(matrix @ errors))
    return np.asarray(NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(np.sum(variances, axis=0)).T)


def explain_missing_bands(model: Model) -> str:
    reason = explain_missing_statistics(model)
    if reason.startswith(Reason.PENALIZED.value.partition("{")[0]):
        options = f"{format_parameter('alpha', 0)} or {format_parameter('expand', 'auto')}"
        reason = f"A penalty shrinks the estimates by an unknown amount. For bands, use {options}."
    return f"There are no bands. {reason}"
