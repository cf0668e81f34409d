"""K-fold cross-validation of least squares with an L1 term, from one pass for all alphas."""

import numpy as np

from lineal._utils.parallel import parallel_map
from lineal._utils.types import Floats
from lineal.model_selection.cross_validation import LossEstimate, average_folds
from lineal.model_selection.splitters import Fold
from lineal.objective import Problem
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.proximal.coordinate_descent import gather_coordinates
from lineal.solvers.proximal.quadratic_model import build_model_from_hessian
from lineal.solvers.proximal.subproblem import Subproblem
from lineal.solvers.selection import should_use_covariance

_KKT_TOLERANCE = 1e-3  # relative to the L1 weight; a smaller violation does not affect tuning


def supports_gram_cv(spec: FitSpec) -> bool:
    problem, design, penalty = spec.problem, spec.problem.design, spec.problem.penalty
    is_least_squares = problem.loss.is_quadratic and problem.n_outputs == 1 and design.has_intercept
    has_l1_term = spec.penalty.is_convex and bool(penalty.lasso.any())
    is_elementwise = penalty.groups is None and not penalty.has_bounds
    return is_least_squares and has_l1_term and is_elementwise and should_use_covariance(design)


def _compute_augmented_gram(partition: Problem, residual: Floats, weight: Floats) -> Floats:
    """Return the weighted sum of z z', where z is a design row followed by its residual."""
    design, rows, weighted_residual = partition.design, np.flatnonzero(weight), weight * residual
    gram = np.zeros((design.n_columns + 1, design.n_columns + 1))
    if rows.size:
        gram[:-1, :-1] = design.compute_gram(np.sqrt(weight[rows, None]), rows)
        gram[-1, :-1] = gram[:-1, -1] = design.multiply_transposed(weighted_residual[:, None])[0]
        gram[-1, -1] = weighted_residual @ residual
    return gram


def _compute_fold_grams(
    partition: Problem, folds: list[Fold], intercept: float
) -> tuple[list[Floats], list[Floats]]:
    """Return the augmented Gram matrices of the folds' training sets and validation sets."""
    y = partition.y if partition.offset is None else partition.y - partition.offset
    residual, row_weights = intercept - y[:, 0], partition.design.row_weights
    train_weights = [fold.compute_train_weights(partition) for fold in folds]
    validation_weights = [fold.compute_validation_weights(partition) for fold in folds]
    grams = [_compute_augmented_gram(partition, residual, weight) for weight in validation_weights]
    if np.array_equal(sum(validation_weights), row_weights) and all(
        np.array_equal(train + validation, row_weights)
        for train, validation in zip(train_weights, validation_weights, strict=True)
    ):
        # Sum the other folds: subtracting one from the total would cancel next to an outlier.
        complements = [grams[:index] + grams[index + 1 :] for index in range(len(grams))]
        return [sum(others[1:], others[0]) for others in complements], grams
    return [_compute_augmented_gram(partition, residual, weight) for weight in train_weights], grams


class _FoldPath:
    """One fold's fits, in the coordinates of the full design. No duality gap is computed."""

    def __init__(self, spec: FitSpec, gram: Floats) -> None:
        gram = gram / gram[0, 0]
        mean_square = gram.diagonal()[:-1]
        is_nonconstant = mean_square - gram[0, :-1] ** 2 > 1e-12 * mean_square
        outputs, columns, penalty = gather_coordinates(spec.problem.penalty, is_nonconstant[None])
        model = build_model_from_hessian(gram[:-1, :-1], 1, outputs, columns)
        is_standardized = spec.penalty_spec.is_standardized[columns - 1]
        scale = np.where(is_standardized, np.sqrt(model.diagonal), 1.0)
        self._penalty = penalty._replace(
            metric=model.diagonal, lasso=penalty.lasso * scale, ridge=penalty.ridge * scale**2
        )
        self._model, self._columns, self._size = model, columns, len(gram)
        self._mean_residual = gram[-1, 0]
        self._gradient = gram[-1, columns] - model.intercept_coupling[:, 0] * self._mean_residual
        self._max_gradient = float(np.abs(self._gradient).max(initial=0.0))
        self._min_l1_weight = float(self._penalty.lasso[penalty.lasso > 0].min(initial=np.inf))
        self._coef_by_alpha = {np.inf: np.zeros(len(outputs))}

    def solve(self, alpha: float) -> Floats:
        """Return the vector whose product with an augmented row is its residual at `alpha`."""
        coef = self._coef_by_alpha[min(solved for solved in self._coef_by_alpha if solved >= alpha)]
        if coef.size:
            lasso, ridge = alpha * self._penalty.lasso, alpha * self._penalty.ridge
            penalty = self._penalty._replace(lasso=lasso, ridge=ridge)
            gradient = self._gradient + self._model.compute_state(coef)
            tolerance = _KKT_TOLERANCE * min(alpha * self._min_l1_weight, self._max_gradient)
            tolerance = max(tolerance, 1e-13 * self._max_gradient)
            coef = Subproblem(self._model, penalty, gradient, coef).solve(tolerance)
            self._coef_by_alpha[alpha] = coef
        vector = np.zeros(self._size)
        vector[self._columns], vector[-1] = coef, 1.0
        vector[0] = -self._mean_residual - coef @ self._model.intercept_coupling[:, 0]
        return vector


class GramCV:
    """Fits and scores every fold from its Gram matrices, without reading the rows again."""

    def __init__(self, spec: FitSpec, folds: list[Fold]) -> None:
        intercept = float(spec.problem.null_model.theta[0, 0])
        train_grams, self._validation_grams = spec.problem.sum_over_partitions(
            lambda partition: _compute_fold_grams(partition, folds, intercept)
        )
        self._paths = [_FoldPath(spec, gram) for gram in train_grams]
        self._work = 10 * train_grams[0].size

    def estimate_loss(self, alpha: float) -> LossEstimate:
        vectors = parallel_map(lambda path: path.solve(alpha), self._paths, self._work)
        scores = [
            (gram[0, 0], max(vector @ gram @ vector, 1e-15 * gram[-1, -1]) / (2 * gram[0, 0]))
            for gram, vector in zip(self._validation_grams, vectors, strict=True)
        ]
        return average_folds(scores)
