"""A quick estimate of how much curves and pairs would lower the loss of a plain fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineal.additive.screening import PAIR_CELLS, Residuals, select_discoveries
from lineal.additive.search import ENTRY_RATE
from lineal.additive.space import SearchSpace
from lineal.objective import Problem

_MAX_TERMS = 20  # of each type
_MAX_CLASS_STEP = 2.0  # in log-odds, beyond which the loss is far from quadratic


class NonlinearityEstimate(NamedTuple):
    loss_reduction: float  # as a fraction of the loss
    curves: list[str]  # the significant ones, the strongest first
    pairs: list[str]


def estimate_nonlinearity(
    space: SearchSpace, problem: Problem, theta: np.ndarray
) -> NonlinearityEstimate:
    """Fit the cell means of each significant term in turn, to the residuals that are left."""
    iterate = problem.evaluate(theta)
    df = min(problem.design.n_columns, len(space.weight) / 2)
    residuals = Residuals.from_iterate(problem, iterate, df, problem.rounding_error + 1e-300)
    effects = space.compute_design_effects(residuals)
    indices, tests = space.screen_curves(residuals, effects)
    curves = [indices[j] for j in select_discoveries(tests.p_values, ENTRY_RATE, len(indices))]
    sizes = np.square(theta[:, 1:]).sum(axis=0)
    importances = np.add.reduceat(sizes, np.cumsum([0, *(t.width for t in space.terms[:-1])]))
    candidates, tests, _ = space.screen_pairs(residuals, effects, importances)
    selected = select_discoveries(tests.p_values, ENTRY_RATE, space.n_possible_pairs)
    curves, pairs = curves[:_MAX_TERMS], [candidates[j] for j in selected[:_MAX_TERMS]]
    grids = [space.stack_cells([index], space.n_curve_cells)[0] for index in curves]
    grids += [np.array([PAIR_CELLS, 1]) @ space.stack_cells(pair, PAIR_CELLS) for pair in pairs]

    offset, loss = problem.predict_raw(theta), iterate.loss
    rest, null_theta, optimism = problem.drop_all_features(), np.zeros((len(theta), 2)), 0.0
    for cells in grids:
        sums = np.array([np.bincount(cells, row) for row in residuals.values])
        hessians = np.array([np.bincount(cells, row) for row in residuals.hessians])
        # Each cell's mean is shrunk by as much as the spread of all of them suggests.
        noise = residuals.dispersion[:, None]
        weights = (hessians + hessians.mean(axis=1, keepdims=True) / 4) ** -2
        variance = np.vecdot(weights, sums**2 - noise * hessians) / np.vecdot(weights, hessians**2)
        information = hessians + noise / variance.clip(1e-12 * noise[:, 0])[:, None]
        steps = sums / information
        if not problem.loss.is_quadratic:
            steps = steps.clip(-_MAX_CLASS_STEP, _MAX_CLASS_STEP)
        trial = rest.with_offset(offset + steps.T[cells])
        trial_iterate = trial.evaluate(null_theta)
        cost = optimism + float(np.sum(noise * hessians / information)) / len(offset) / 2
        if trial_iterate.loss + cost < loss:
            offset, loss, optimism = offset + steps.T[cells], trial_iterate.loss + cost, cost
            residuals = Residuals.from_iterate(trial, trial_iterate, df)
    names = [term.name for term in space.terms]
    return NonlinearityEstimate(
        max(0.0, 1 - loss / iterate.loss) if iterate.loss > problem.rounding_error else 0.0,
        [names[index] for index in curves],
        [f"{names[first]} × {names[second]}" for first, second in pairs],
    )
