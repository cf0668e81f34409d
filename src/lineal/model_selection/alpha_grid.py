"""Grids of candidate values, and a search that evaluates few of their points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lineal._utils.progress import report_progress
from lineal.model_selection.auto import SelectionRule
from lineal.model_selection.cross_validation import LossEstimate
from lineal.objective import Problem
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.path_solver import PathSolver

_L1_POINTS_PER_DECADE = 20
_L2_POINTS_PER_DECADE = 8
# With this many rows for each column, a nearly unpenalized fit is cheap enough to try before the
# search stops. benchmarks/everyday.py: tuned fits of 5,000 by 50 do, and of 300 by 2,000 do not.
MIN_ROWS_PER_COLUMN_TO_PROBE = 2
# The outlier check copies 15 rows as a dense array, which is skipped above this many columns.
MAX_OUTLIER_CHECK_COLUMNS = 2000


@dataclass(frozen=True)
class Grid:
    """Candidate values, from the strongest penalty to the weakest."""

    values: list[float]
    start: int = 0
    stride: int = 1
    min_stop_index: int = 0  # before it, some coefficient is near zero only because of its units
    probes_weakest: bool = False  # whether the last value is tried before the search stops
    is_coarse: bool = False  # whether fits are so expensive that about 0.2% of the loss is conceded


def _compute_alpha_max(spec: FitSpec) -> float:
    """Return the smallest alpha at which the L1 term keeps every penalized coefficient at zero."""
    problem, penalty, null = spec.problem, spec.problem.penalty, spec.problem.null_model
    null_ratios = penalty.compute_kkt_ratios(null.theta, problem.evaluate(null.theta).gradient)
    max_ratio = np.sqrt(null.loss * null.mean_hessian) / penalty.lasso[penalty.lasso > 0].min()
    large_alpha = 100 * max(null_ratios.max(), max_ratio, 1e-100)
    result = PathSolver(replace(spec, solver="auto")).solve_convex(large_alpha)
    if result.dual is None:
        gradient = (result.iterate or problem.evaluate(result.theta)).gradient
    else:
        gradient = problem.compute_subgradient(result.dual)
    return float(penalty.compute_kkt_ratios(result.theta, gradient).max() * (1 + 1e-9)) or 1.0


def _estimate_outlier_decades(problem: Problem) -> float:
    """Return by how many decades a few outliers, such as 999999, inflate a column's std."""

    def find_min_typical_magnitude(partition: Problem) -> float:
        design = partition.design
        if design.n_columns > MAX_OUTLIER_CHECK_COLUMNS:
            return 1.0
        rows = np.linspace(0, design.n_rows - 1, 15).astype(np.intp)
        typical = np.sort(np.abs(design.copy_rows(rows, dense=True)), axis=0)[-3]
        return float(typical[typical > 0].min(initial=1.0))

    magnitude = problem.sum_over_partitions(find_min_typical_magnitude, min)
    return float(min(max(np.floor(-np.log10(magnitude)) - 1, 0.0), 12.0))


def build_alpha_grid(spec: FitSpec) -> Grid:
    """Return a grid whose range follows the loss's Hessian and the scales of the columns."""
    problem, design, penalty = spec.problem, spec.problem.design, spec.problem.penalty
    is_penalized, has_l1_term = (penalty.lasso > 0) | (penalty.ridge > 0), penalty.lasso.any()
    if not is_penalized.any():
        return Grid([1.0])
    # Each column's penalty weight in decades, overall and on the rows where it is not zero.
    # A column that is only sparse does not extend the search, but one in small units does.
    log_weight = np.log10((penalty.lasso if has_l1_term else np.sqrt(penalty.ridge))[is_penalized])
    density = np.ones(len(is_penalized))
    if not spec.penalty_spec.is_standardized.all():
        density[1:] = np.where(spec.penalty_spec.is_standardized, 1.0, design.column_density)
    log_nonzero_weight = log_weight + np.log10(density[is_penalized].clip(1 / design.n_rows)) / 2
    probes_weakest = design.n_rows >= MIN_ROWS_PER_COLUMN_TO_PROBE * design.n_columns
    outlier_decades = 0.0
    if probes_weakest and problem.loss.link_function.gives_probabilities:
        outlier_decades = _estimate_outlier_decades(problem)
    if has_l1_term:
        # The L1 term's alpha has the units of y and the L2 term's has none, so in an elastic net
        # the L2 term may keep every coefficient near zero for `l2_decades` below alpha_max.
        alpha_max, resolution = _compute_alpha_max(spec), _L1_POINTS_PER_DECADE
        l2_decades = np.log10(compute_l2_dominance(problem, alpha_max))
        steps = np.arange(-4, resolution * (6 + np.ptp(log_weight) + l2_decades + outlier_decades))
        weight_decades = np.ptp(log_nonzero_weight)
        min_decades = max(weight_decades + min(weight_decades / 2, 1.0), l2_decades - 2)
        values = list(alpha_max * 10 ** (-steps / resolution))
        return Grid(values, 4, 4, int(resolution * min_decades), probes_weakest)
    log_hessian, resolution = np.log10(problem.null_model.mean_hessian), _L2_POINTS_PER_DECADE
    log_alphas = log_hessian - 2 * log_weight  # each halves an uncorrelated column's coefficient
    median = np.sort(log_alphas)[(len(log_alphas) - 1) // 2]
    maximum = log_alphas.max() + np.log10(len(log_alphas)) + 4
    steps = np.arange(
        -resolution * np.ceil(maximum - median - 1e-6),
        resolution * (median - log_alphas.min() + 10 + 2 * outlier_decades) + 0.5,
    )
    min_decades = median - log_hessian + 2 * log_nonzero_weight.max()
    values, start = list(10 ** (median - steps / resolution)), int(-steps[0])
    return Grid(values, start, resolution, int(resolution * min_decades - steps[0]), probes_weakest)


def compute_l2_dominance(problem: Problem, alpha: float) -> float:
    """Return the ratio of the L2 term's second derivative at `alpha` to the loss's, at least 1."""
    return float(max(alpha * problem.penalty.ridge.max() / problem.null_model.mean_hessian, 1.0))


def drop_values_before_start(grid: Grid) -> Grid:
    """Remove the values that shrink a coefficient to less than half."""
    values, min_stop_index = grid.values[grid.start :], grid.min_stop_index - grid.start
    return replace(grid, values=values, start=0, min_stop_index=min_stop_index)


def start_at_noise_level(grid: Grid, problem: Problem) -> Grid:
    """Start near the best alpha that sampling noise implies. The search can still go higher."""
    design, l1_weights, null = problem.design, problem.penalty.lasso, problem.null_model
    if l1_weights.any():
        noise = np.sqrt(2 * null.loss * null.mean_hessian / design.n_rows)
        guess = 3 * noise / np.median(l1_weights[l1_weights > 0])
    else:
        guess = grid.values[grid.start] * 30 * design.n_columns / design.n_rows
    indices = range(grid.start, len(grid.values), grid.stride)
    return replace(grid, start=next((i for i in indices if grid.values[i] <= guess), indices[-1]))


def build_subset_size_grid(max_size: int) -> Grid:
    """Return numbers of features: each up to 12, then growing by 20%."""
    sizes = np.append(np.arange(12), 12 * 1.2 ** np.arange(80)).round()
    return Grid(list(np.unique(np.minimum(sizes, max_size))))


def search_grid(
    estimate_loss: Callable[[float], LossEstimate],
    grid: Grid,
    rule: SelectionRule,
    exhaustive: bool = False,
) -> tuple[float, dict[float, LossEstimate]]:
    """Return the selected value, and the estimate at each value tried. Ties go to the earlier."""
    estimates: dict[int, LossEstimate] = {}
    last = len(grid.values) - 1

    def visit(index: int) -> None:
        if 0 <= index <= last and index not in estimates:
            report_progress("Tuning", len(estimates))
            estimates[index] = estimate_loss(grid.values[index])

    def find_best(margin: float = 0.0) -> int:
        min_loss = min(estimate.loss for estimate in estimates.values())
        limit = min_loss + margin + 1e-9 * abs(min_loss)
        return min(index for index, estimate in estimates.items() if estimate.loss <= limit)

    def apply_rule() -> int:
        return find_best(estimates[find_best()].std_err if rule == "1se" else 0.0)

    # Go toward weaker penalties until the loss has risen for a few steps.
    index, stride = grid.start, grid.stride
    visit(index)
    while index < last:
        previous_loss, index = estimates[index].loss, min(index + stride, last)
        visit(index)
        best = find_best()
        loss, min_loss = estimates[index].loss, estimates[best].loss
        if exhaustive or index < grid.min_stop_index or not np.isfinite(min_loss):
            continue
        n_steps_past_best = sum(best < other <= index for other in estimates)
        if n_steps_past_best >= _count_steps_to_stop(grid, loss, min_loss):
            if grid.probes_weakest:  # signal in nearly collinear columns needs a weak penalty
                visit(last)
            if find_best() == best:
                break
        if grid.stride > 1 and abs(loss - previous_loss) < 1e-4 * abs(min_loss):
            stride = min(2 * stride, 4 * grid.stride)
    # Go toward stronger penalties while the strongest one tried is selected.
    while 0 < min(estimates) == apply_rule():
        visit(max(min(estimates) - grid.stride, 0))
    # Bisect around the best value, unless the curve is flat there.
    stride, flat_increase = grid.stride // 2, 1e-2 if grid.is_coarse else 2e-4
    while stride:
        best = find_best()
        min_loss, neighbors = estimates[best].loss, {best - 2 * stride, best + 2 * stride}
        increases = [estimates[index].loss - min_loss for index in neighbors & estimates.keys()]
        if any(increase > flat_increase * abs(min_loss) for increase in increases):
            visit(best + stride)
            if find_best() == best:
                visit(best - stride)
        if rule == "1se":
            visit(apply_rule() - stride)
        stride //= 2
    return grid.values[apply_rule()], {grid.values[i]: estimates[i] for i in sorted(estimates)}


def _count_steps_to_stop(grid: Grid, loss: float, min_loss: float) -> int:
    """Return how many steps past the minimum end the search: more if the curve is nearly flat."""
    increase, n_steps = (loss - min_loss) / (abs(min_loss) + 1e-300), 3 if grid.stride == 1 else 2
    if increase > (0.01 if grid.is_coarse else 0.1):
        return n_steps - 1
    is_conclusive = grid.stride == _L2_POINTS_PER_DECADE and (
        grid.probes_weakest or increase < 1e-5
    )
    return n_steps + 2 if increase < 0.01 and not is_conclusive else n_steps
