"""A fit without an intercept whose columns span a constant, so that its null model has one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lineal._utils.types import Floats, Indices
from lineal.inference.information import Whitening, compute_information_weights
from lineal.objective import Problem


@dataclass(frozen=True, eq=False)
class ImplicitIntercept:
    """A constant column of X, or a combination such as a full set of one-hot columns."""

    problem: Problem  # with an explicit intercept too
    columns: Indices  # of the design, that the combination uses

    @staticmethod
    def find(problem: Problem, theta: Floats, whitening: Whitening) -> ImplicitIntercept | None:
        """Return None if the design has an intercept, or if adding one raises its rank."""
        design = problem.design
        if design.has_intercept:
            return None
        mean = np.append(1.0, design.mean[1:])
        augmented = replace(design, scale=np.append(1.0, design.scale[1:]), mean=mean)
        covariance = augmented.cached_covariance = design.covariance.copy()
        covariance[0] = covariance[:, 0] = mean
        problem = problem.copy_with(design=augmented)
        with_intercept = Whitening.from_fit(problem, theta, None)
        if with_intercept.factor.shape[1] > whitening.factor.shape[1]:
            return None
        columns = np.setdiff1d(with_intercept.aliased_columns, whitening.aliased_columns)
        return ImplicitIntercept(problem, columns)

    def center_vif(self, vif: Floats, problem: Problem, theta: Floats) -> Floats:
        """Center the VIF of each column whose regression on the others has the constant."""
        if not (problem.loss.is_quadratic or problem.is_multinomial):
            problem = problem.reweight(
                lambda rows: compute_information_weights(rows, rows.predict_raw(theta))
            )
        variance_fraction = np.append(1.0, problem.design.std * problem.design.scale[1:]) ** 2
        variance_fraction[self.columns] = 1.0
        return np.asarray(vif * variance_fraction)
