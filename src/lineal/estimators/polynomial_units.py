"""Conversion of a fit on standardized polynomial features to the columns' own units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import eye_array

from lineal._utils.types import Floats, SparseMatrix
from lineal.estimators.prepare import FitInputs
from lineal.estimators.target_fit import TargetFit
from lineal.inference.profile import compute_profiles
from lineal.model import Model
from lineal.model.fit_info import FitStatistics, LikelihoodStatistics
from lineal.objective import Problem

if TYPE_CHECKING:  # it imports Polars
    from lineal.preprocessing.encoder import Encoder

_BLOCK_ENTRIES = 1 << 20  # of the design, copied at a time


@dataclass(frozen=True)
class UnitConversion:
    """Both matrices have a first row and column for the intercept."""

    encoder: Encoder  # with the features in original units
    coef_map: SparseMatrix  # converted coefficients = coef_map @ fitted ones
    feature_map: SparseMatrix  # converted features = fitted ones @ feature_map

    @staticmethod
    def find(inputs: FitInputs, keep_centers: bool = False) -> UnitConversion | None:
        """Return None if the features are in original units already."""
        if (fitted := inputs.model.encoder) is None or inputs.params.expand is None:
            return None
        from lineal.preprocessing.polynomial import compute_basis_change, convert_to_original_units

        if (encoder := convert_to_original_units(fitted, keep_centers)) is None:
            return None
        coef_map = compute_basis_change(fitted, encoder)
        return UnitConversion(encoder, coef_map, compute_basis_change(encoder, fitted))

    def convert_coefficients(self, coef: Floats) -> Floats:
        """Convert an array whose last axis has the intercept and the coefficients."""
        return np.reshape((self.coef_map @ coef.reshape(-1, coef.shape[-1]).T).T, coef.shape)

    def _convert_features(self, row: Floats) -> Floats:
        return np.asarray(np.append(1.0, row) @ self.feature_map)[1:]

    def compute_feature_stds(self, problem: Problem) -> Floats:
        """Return the standard deviation of each converted feature, in one pass."""
        design = problem.design
        changed = np.flatnonzero(abs(self.feature_map - eye_array(design.n_columns)).sum(axis=0))
        inverse_scale = 1 / np.where(design.scale > 0, design.scale, np.inf)
        inverse_scale[0] = 0.0  # a constant adds no variance
        mapping = (self.feature_map[:, changed] * inverse_scale[:, None]).tocsc()
        mean, step = design.mean @ mapping, max(256, _BLOCK_ENTRIES // design.n_columns)

        def sum_squares(partition: Problem) -> Floats:
            weights, total = partition.design.row_weights, np.zeros(len(changed))
            for start in range(0, len(weights), step):
                rows = np.arange(start, min(start + step, len(weights)))
                values = partition.design.copy_rows(rows) @ mapping
                values = values if isinstance(values, np.ndarray) else values.toarray()
                total += weights[rows] @ np.square(values - mean)
            return total

        stds = design.std.copy()
        stds[changed - 1] = np.sqrt(problem.sum_over_partitions(sum_squares) / design.weight_sum)
        return stds

    def convert_model(self, model: Model, fit: TargetFit) -> Model:
        """Return the model with the same scores. `fit` is that of its first target."""
        coef = self.convert_coefficients(np.column_stack([model.intercept, model.coef]))
        info, statistics = model.get_training_info(), model.inference_info
        means = self._convert_features(info.feature_means)
        info = replace(
            info, feature_means=means, feature_stds=self.compute_feature_stds(fit.problem)
        )
        if isinstance(statistics, FitStatistics):
            statistics = self._convert_statistics(statistics, fit)
        return replace(
            model,
            coef=coef[:, 1:],
            intercept=coef[:, 0],
            encoder=self.encoder,
            training_info=info,
            inference_info=statistics,
        )

    def _convert_statistics(self, statistics: FitStatistics, fit: TargetFit) -> FitStatistics:
        """The shift is converted as a row of features, which leaves the shifted intercept as is."""

        def convert_slopes(directions: Floats) -> Floats:
            converted = self.convert_coefficients(directions)
            converted[..., 0] = directions[..., 0]
            return converted

        def convert(likelihood: LikelihoodStatistics) -> LikelihoodStatistics:
            factor = convert_slopes(likelihood.inverse_factor.swapaxes(1, 2)).swapaxes(1, 2)
            profiles, theta = likelihood.profiles, fit.result.theta
            if profiles:
                profiles = compute_profiles(
                    fit.problem, theta, statistics.weight_sum, self.coef_map
                )
            # A raw power is not identified if a product that contributes to it is not.
            null_space = likelihood.null_space
            bound = abs(self.coef_map) @ np.abs(null_space).T
            is_aliased = (np.abs(self.coef_map @ null_space.T) > 1e-7 * bound).any(axis=1)
            aliased = {*likelihood.aliased_terms, *(np.flatnonzero(is_aliased[1:]) + 1).tolist()}
            return replace(
                likelihood,
                aliased_terms=sorted(aliased),
                inverse_factor=np.ascontiguousarray(factor),
                null_space=np.ascontiguousarray(convert_slopes(null_space)),
                profiles=profiles,
            )

        shift = self._convert_features(statistics.feature_shift)
        likelihoods = list(map(convert, statistics.likelihoods))
        checksums = statistics.checksums and replace(statistics.checksums, features=None)
        return replace(
            statistics, feature_shift=shift, likelihoods=likelihoods, checksums=checksums
        )
