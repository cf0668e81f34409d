"""Which solver accepts a problem, and which one `solver="auto"` selects.

A cheap solver gets a budget near the cost of the next one, and falls back to that one when it
stalls. A threshold that is wrong for some data therefore costs time, never accuracy.

A "cost" is `Problem.hessian_cost_in_passes`. The thresholds are empirical, and the timings that set
them were not recorded; brackets name the files and workloads of benchmarks/ to rerun for a change.
"""

from enum import Flag, auto
from math import inf, log
from typing import Literal

from lineal.exceptions import ParameterError, format_parameter, make_unknown_option_error
from lineal.losses import Loss
from lineal.matrix import Design
from lineal.objective import Iterate, Problem
from lineal.objective.partitioned import CHEAP_HESSIAN_MAX_PASSES
from lineal.penalties import Penalty
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.result import StoppingCriteria

SolverName = Literal[
    "auto", "cholesky", "qr", "svd", "cg", "lsmr", "newton", "lbfgs", "newton_cg", "prox_newton",
    "interior_point", "dual_descent", "multipliers", "gd", "sgd",
]  # fmt: skip


class Accepts(Flag):
    """What a solver can handle besides a ridge penalty on every feature, in memory."""

    QUADRATIC_LOSS = auto()
    NONQUADRATIC_SMOOTH_LOSS = auto()
    NONSMOOTH_LOSS = auto()
    UNPENALIZED = auto()  # alpha=0, or penalty weights, which may be 0
    L1_AND_BOUNDS = auto()
    GROUPS = auto()
    NONCONVEX = auto()  # it can be the inner solver of the loops in outer/
    PARTITIONS = auto()


_LEAST_SQUARES = Accepts.QUADRATIC_LOSS | Accepts.UNPENALIZED | Accepts.NONCONVEX
_SMOOTH = _LEAST_SQUARES | Accepts.NONQUADRATIC_SMOOTH_LOSS
_NONSMOOTH = Accepts.NONSMOOTH_LOSS | Accepts.NONCONVEX
CAPABILITIES: dict[str, Accepts] = {
    "auto": ~Accepts(0),
    "cholesky": _LEAST_SQUARES | Accepts.PARTITIONS,
    "qr": _LEAST_SQUARES | Accepts.PARTITIONS,
    "svd": _LEAST_SQUARES | Accepts.PARTITIONS,
    "cg": _LEAST_SQUARES,
    "lsmr": _LEAST_SQUARES,
    "newton": _SMOOTH | Accepts.PARTITIONS,
    "lbfgs": _SMOOTH,
    "newton_cg": _SMOOTH | Accepts.PARTITIONS,
    "prox_newton": _SMOOTH | Accepts.L1_AND_BOUNDS | Accepts.GROUPS | Accepts.PARTITIONS,
    "interior_point": _NONSMOOTH | Accepts.UNPENALIZED | Accepts.L1_AND_BOUNDS,
    "dual_descent": _NONSMOOTH,
    "multipliers": _NONSMOOTH | Accepts.UNPENALIZED | Accepts.L1_AND_BOUNDS | Accepts.GROUPS,
    "gd": ~(Accepts.NONCONVEX | Accepts.PARTITIONS),
    "sgd": ~(Accepts.NONCONVEX | Accepts.PARTITIONS),
}
_FACTORIZING_SOLVERS = ("auto", "cholesky", "qr", "svd", "newton")

# Below this many multiply-adds a Hessian, steps past `tol` are nearly free. [everyday.py: small]
MACHINE_PRECISION_MAX_GRAM_COST = 3e7
# With fewer rows, a warm start saves too little in a fit to machine precision. [everyday.py: tuned]
WARM_START_MIN_ROWS = 20_000

# Exact Hessians against more iterations. Least squares needs only one Hessian.
# [everyday.py: tuned ridge, tuned logistic; solvers.py: softmax_3]
CHOLESKY_MAX_COST = 30
NEWTON_MAX_COST = 4
# Newton-CG falls back to Newton once its products have cost this many Hessians. [no workload]
NEWTON_CG_BUDGET_IN_HESSIANS = 4
# On tall data a subsample's Hessian is nearly exact, and far cheaper.
# [solvers.py: ridge, logistic, poisson, logistic:small; inference.py]
TALL_MIN_ROWS_PER_PARAMETER = 50
TALL_MIN_GRAM_COST = 1e7
TALL_LBFGS_MAX_COST = 20
# A dense preconditioner over the columns against Newton-CG's diagonal one, and the Kronecker
# preconditioner against a sampled Hessian. [solvers.py: softmax, softmax_3, softmax_images]
DENSE_PRECONDITIONER_MAX_COLUMNS = 2000
DENSE_PRECONDITIONER_MIN_ROWS_PER_COLUMN = 2
KRONECKER_MIN_COST = 4
# A fit on a subsample against the passes that it saves as a warm start.
# [solvers.py: logistic, softmax; for partitions, cluster.py and streaming.py]
SUBSAMPLE_MIN_ROWS_PER_PARAMETER = 40
SUBSAMPLE_MIN_ENTRIES = 8e5
PARTITIONED_SUBSAMPLE_MIN_ENTRIES = 2e7

# The interior-point method factors a Hessian in each iteration; the alternatives take many more,
# cheap iterations. [solvers.py: quantile, hinge_dense, hinge; none near the last two limits]
DUAL_DESCENT_MIN_COST = 15
INTERIOR_POINT_MAX_COST = 300
INTERIOR_POINT_MAX_COLUMNS = 1500
# Newton iterations on the Huber loss before that method takes over. [cliffs.py: huber]
ENVELOPE_NEWTON_MAX_ITER = 30
NARROW_ENVELOPE_MAX_HESSIAN = 1e-3  # about the share of the residuals within delta

# The dual form costs O(rows³) once, against O(rows × columns) an iteration.
# [everyday.py: tuned ridge, tuned logistic and tuned softmax at 300 x 2000]
ROW_SPACE_MAX_ROWS = 4000
ROW_SPACE_MAX_ROWS_SPARSE = 1500  # least squares at one alpha
ROW_SPACE_MAX_ROWS_NEWTON = 300  # other losses at one alpha
ROW_SPACE_MAX_ROWS_NEWTON_PATH = 1000
# The kernel matrix squares the condition number; an SVD does not, but densifies X. [no workload]
ROW_SPACE_KERNEL_MAX_RIDGE_RATIO = 1e7
ROW_SPACE_SVD_MAX_ENTRIES = 1e8

# Coordinate descent on a Hessian needs no pass over the rows in an epoch, but must form it first.
# [everyday.py: small lasso, tuned lasso; solvers.py: lasso, l1_logistic and their paths]
COVARIANCE_MAX_COLUMNS = 1000
HESSIAN_BLOCK_MAX_FLOPS = 2e7
HESSIAN_BLOCK_MAX_PARAMETERS = 500
HESSIAN_BLOCK_MAX_SPARSE_ROWS = 20_000
FULL_HESSIAN_MIN_ROWS_PER_PARAMETER = 4
FULL_HESSIAN_MAX_PARAMETERS = 200  # twice as many with several outputs

# A path of stronger penalties against a cold start, by the ratio of the alpha that selects nothing
# to the alpha requested. [cliffs.py: wide data at a weak penalty]
CONTINUATION_MIN_RATIO = 1e3
CONTINUATION_STEP = 3.0
CONTINUATION_MAX_STEPS = 30

# Leave-one-out needs a Hessian (one in all if exact, else one an alpha), against a fit for each
# fold. [everyday.py: tuned ridge, tuned logistic, tuned softmax]
EXACT_LEAVE_ONE_OUT_MAX_COST = 400
APPROXIMATE_LEAVE_ONE_OUT_MAX_COST = 60


def check_solver(solver: str, loss: Loss, penalty: Penalty, is_penalized: bool) -> None:
    """Raise ParameterError unless `solver` can fit `loss` with `penalty`."""
    if solver not in CAPABILITIES:
        raise make_unknown_option_error("solver", solver, CAPABILITIES)
    if solver == "auto":
        return
    required = Accepts.NONQUADRATIC_SMOOTH_LOSS if loss.is_smooth else Accepts.NONSMOOTH_LOSS
    if loss.is_quadratic:
        required = Accepts.QUADRATIC_LOSS
    has_bounds = penalty.lower is not None or penalty.upper is not None
    if has_bounds or (is_penalized and penalty.l1_ratio > 0):
        required |= Accepts.GROUPS if penalty.is_grouped else Accepts.L1_AND_BOUNDS
    if not is_penalized or penalty.weights is not None:
        required |= Accepts.UNPENALIZED
    if not penalty.is_convex:
        required |= Accepts.NONCONVEX
    if required not in CAPABILITIES[solver]:
        capable = ", ".join(repr(name) for name in CAPABILITIES if required in CAPABILITIES[name])
        message = (
            f"{format_parameter('solver', solver)} cannot fit the {loss.name} loss with the "
            f"{penalty.name} penalty{' and bounds' if has_bounds else ''}. Use one of {capable}."
        )
        raise ParameterError(message, "solver", solver)


def explain_in_memory_requirement(
    solver: str, loss: Loss, penalty: Penalty
) -> tuple[str, str] | None:
    """Return why the fit cannot run on partitioned data and what to use instead, or None."""
    if not loss.is_smooth:
        reason = f"The {loss.name} loss keeps a dual variable for each row"
        return reason, "a smooth loss, such as squared_hinge or huber"
    if penalty.subset_size is not None:
        return "The L0 penalty makes a pass for each swap of features", "the L1 penalty"
    if Accepts.PARTITIONS not in CAPABILITIES[solver]:
        return f"The {solver} solver needs direct access to the rows", "the default solver"
    return None


def should_solve_to_machine_precision(problem: Problem, is_penalized: bool) -> bool:
    """Return True if the fit continues past `tol`: it is cheap, or inference will use it."""
    gram_cost = problem.design.estimate_gram_cost(_count_coupled_outputs(problem))
    return gram_cost <= MACHINE_PRECISION_MAX_GRAM_COST or not is_penalized


def can_warm_start(spec: FitSpec) -> bool:
    """Return True if a warm start is faster and converges to the same optimum."""
    problem, stopping = spec.problem, spec.stopping
    uses_default_solver = spec.solver == "auto" and stopping.max_iter is None
    saves_time = not stopping.to_machine_precision or problem.design.n_rows > WARM_START_MIN_ROWS
    return uses_default_solver and saves_time and spec.penalty.is_convex and problem.loss.is_smooth


def select_row_space_method(
    spec: FitSpec, is_penalized: bool, many_alphas: bool
) -> Literal["kernel", "svd"] | None:
    """Return how to reduce a wide problem to the span of its rows, or None to leave it as it is."""
    problem, design, penalty = spec.problem, spec.problem.design, spec.problem.penalty
    if design.n_columns <= design.n_rows or problem.is_partitioned or not design.scale[1:].any():
        return None
    if spec.solver not in _FACTORIZING_SOLVERS or spec.penalty.subset_size is not None:
        return None
    ridge = penalty.ridge if is_penalized else penalty.min_norm_weights**2
    ridge = ridge[ridge > 0]
    if penalty.has_bounds or (is_penalized and not penalty.is_smooth) or not ridge.size:
        return None
    max_rows: float = ROW_SPACE_MAX_ROWS
    if is_penalized and not problem.loss.is_quadratic:
        max_rows = ROW_SPACE_MAX_ROWS_NEWTON_PATH if many_alphas else ROW_SPACE_MAX_ROWS_NEWTON
        max_rows /= _count_coupled_outputs(problem)
    elif is_penalized and design.is_sparse and not many_alphas:
        max_rows = ROW_SPACE_MAX_ROWS_SPARSE
    if design.n_rows > max_rows:
        return None
    is_well_scaled = ridge.max() <= ROW_SPACE_KERNEL_MAX_RIDGE_RATIO * ridge.min()
    if is_penalized and is_well_scaled and spec.solver not in ("qr", "svd"):
        return "kernel"
    return "svd" if design.n_rows * design.n_columns <= ROW_SPACE_SVD_MAX_ENTRIES else None


def should_solve_outputs_separately(problem: Problem, requested: str) -> bool:
    """Return True for several outputs that neither interact nor can share one factorization."""
    penalty = problem.penalty
    if problem.n_outputs == 1 or problem.is_multinomial:
        return False
    if not penalty.is_smooth:
        return penalty.groups is None
    can_factorize = requested in _FACTORIZING_SOLVERS and problem.hessian_cost_in_passes < inf
    return not (problem.loss.is_quadratic and can_factorize)


def select_smooth_solver(problem: Problem, stopping: StoppingCriteria, requested: str) -> str:
    """Return the first solver for a smooth loss. For least squares, "newton" is the closed form."""
    if not problem.penalty.is_smooth:
        accepts_l1 = requested != "auto" and Accepts.L1_AND_BOUNDS in CAPABILITIES[requested]
        return requested if accepts_l1 else "prox_newton"
    if requested != "auto":
        return requested
    design, cost = problem.design, problem.hessian_cost_in_passes
    is_quadratic, has_ridge = problem.loss.is_quadratic, problem.penalty.has_ridge
    if problem.is_partitioned:  # passes dominate, so Hessians are worth far more arithmetic
        prefers_hessian = cost < inf and (is_quadratic or not has_ridge)
        return "newton" if prefers_hessian or cost < CHEAP_HESSIAN_MAX_PASSES else "newton_cg"
    if cost == inf and is_quadratic and not has_ridge:
        return "lsmr"
    shares_factorization = is_quadratic and problem.n_outputs > 1
    if cost < inf and (stopping.to_machine_precision or not has_ridge or shares_factorization):
        return "lbfgs" if _is_tall(problem) and not is_quadratic else "newton"
    if _is_tall(problem) and cost < TALL_LBFGS_MAX_COST and not design.is_sparse:
        return "lbfgs"
    if cost < (CHOLESKY_MAX_COST if is_quadratic else NEWTON_MAX_COST):
        return "newton"
    max_columns = design.n_rows / DENSE_PRECONDITIONER_MIN_ROWS_PER_COLUMN
    is_narrow = design.n_columns <= min(max_columns, DENSE_PRECONDITIONER_MAX_COLUMNS)
    return "lbfgs" if is_narrow and not (design.is_sparse or is_quadratic) else "newton_cg"


def is_hessian_free(problem: Problem) -> bool:
    """Return True for a smooth ridge problem on sparse rows whose Hessian is too large to form."""
    design, penalty = problem.design, problem.penalty
    is_smooth = problem.loss.is_smooth and penalty.is_smooth
    is_large = design.is_sparse and problem.hessian_cost_in_passes == inf
    return is_smooth and is_large and bool(penalty.ridge[1:][design.scale[1:] > 0].all())


def should_try_dual_ascent(problem: Problem, stopping: StoppingCriteria, requested: str) -> bool:
    """Return True if dual coordinate ascent should run before Newton-CG."""
    is_default = requested == "auto" and stopping.max_iter is None
    is_supported = problem.is_multinomial and problem.loss.is_compiled and not problem.has_offset
    return is_default and is_supported and not problem.is_partitioned and is_hessian_free(problem)


def compute_newton_cg_budget(problem: Problem, requested: str) -> float:
    """Return the number of Hessian-vector products after which Newton-CG falls back."""
    n_hessians = 1 if problem.loss.is_quadratic else NEWTON_CG_BUDGET_IN_HESSIANS
    return problem.hessian_cost_in_passes * n_hessians if requested == "auto" else inf


def should_start_from_subsample(problem: Problem, solver: str, requested: str) -> bool:
    """Return True if `solver`, with no warm start, should start from a fit on a subsample."""
    design = problem.design
    if solver == "lbfgs":
        min_rows = SUBSAMPLE_MIN_ROWS_PER_PARAMETER * problem.n_parameters
        return design.n_rows >= min_rows and design.n_entries >= SUBSAMPLE_MIN_ENTRIES
    is_iterative = solver == "newton" and requested == "auto" and not problem.loss.is_quadratic
    is_large = problem.is_partitioned and design.n_entries > PARTITIONED_SUBSAMPLE_MIN_ENTRIES
    return is_iterative and is_large and _is_tall(problem)


def list_continuation_factors(
    problem: Problem, iterate: Iterate, stopping: StoppingCriteria
) -> list[float]:
    """Return the decreasing multiples of the penalty to fit first, from the cold `iterate`."""
    design, penalty = problem.design, problem.penalty
    if design.n_columns <= design.n_rows or stopping.max_iter is not None:
        return []
    ratios = penalty.compute_kkt_ratios(iterate.theta, iterate.gradient)
    ratio = float(ratios.max(initial=0, where=penalty.lasso > 0))
    if not CONTINUATION_MIN_RATIO < ratio < inf:
        return []
    step_count = min(int(log(ratio, CONTINUATION_STEP)), CONTINUATION_MAX_STEPS)
    return [CONTINUATION_STEP**power for power in range(step_count, 0, -1)]


def select_preconditioner(problem: Problem) -> Literal["kronecker", "sampled", "diagonal"]:
    """Return the initial Hessian approximation of L-BFGS."""
    cost = problem.hessian_cost_in_passes
    is_narrow = problem.design.n_columns <= DENSE_PRECONDITIONER_MAX_COLUMNS
    if problem.is_multinomial and cost > KRONECKER_MIN_COST and is_narrow:
        return "kronecker"
    return "sampled" if cost < inf else "diagonal"


def select_nonsmooth_solvers(
    problem: Problem, stopping: StoppingCriteria, requested: str
) -> list[str]:
    """Return the solvers to try in order for a nonsmooth loss, before the augmented Lagrangian."""
    if requested != "auto":
        return [requested]
    design, penalty, cost = problem.design, problem.penalty, problem.hessian_cost_in_passes
    is_strongly_convex = penalty.is_smooth and penalty.ridge[1:][design.scale[1:] > 0].all()
    solvers = []
    if is_strongly_convex and cost > DUAL_DESCENT_MIN_COST and not stopping.to_machine_precision:
        solvers.append("dual_descent")
    if _can_use_interior_point(problem):
        solvers.append("interior_point")
    return solvers


def should_fall_back_to_interior_point(
    problem: Problem, stopping: StoppingCriteria, requested: str
) -> bool:
    """Return True for a smooth loss that is nearly piecewise linear if its envelope is narrow."""
    if not problem.loss.envelope_width or requested != "auto" or stopping.max_iter is not None:
        return False
    is_supported = problem.n_outputs == 1 and not problem.is_partitioned
    return is_supported and _can_use_interior_point(problem)


def should_start_with_interior_point(problem: Problem) -> bool:
    """Return True for an L1 term on wide data, with an envelope too narrow for proximal Newton."""
    is_wide = problem.design.n_columns > problem.design.n_rows
    is_narrow = problem.null_model.mean_hessian < NARROW_ENVELOPE_MAX_HESSIAN
    return is_wide and is_narrow and not problem.penalty.is_smooth


def _can_use_interior_point(problem: Problem) -> bool:
    cost, n_columns = problem.hessian_cost_in_passes, problem.design.n_columns
    is_affordable = cost < INTERIOR_POINT_MAX_COST or n_columns <= INTERIOR_POINT_MAX_COLUMNS
    return is_affordable and (problem.penalty.groups is None or problem.penalty.is_smooth)


def select_quadratic_model(
    problem: Problem, n_parameters: int
) -> Literal["covariance", "hessian_block", "full_hessian", "columns"]:
    """Return how proximal Newton represents the Hessian on a working set of `n_parameters`."""
    design, is_single_output = problem.design, problem.n_outputs == 1
    has_covariance = design.cached_covariance is not None
    if problem.loss.is_quadratic and (has_covariance or should_use_covariance(design)):
        return "covariance"
    flops = design.n_rows * n_parameters**2
    is_small = flops <= HESSIAN_BLOCK_MAX_FLOPS and n_parameters <= HESSIAN_BLOCK_MAX_PARAMETERS
    is_long_sparse = design.is_sparse and design.n_rows > HESSIAN_BLOCK_MAX_SPARSE_ROWS
    if problem.is_partitioned or (is_small and not (is_long_sparse and is_single_output)):
        return "hessian_block"
    max_parameters = FULL_HESSIAN_MAX_PARAMETERS * (1 if is_single_output else 2)
    is_tall = design.n_rows >= FULL_HESSIAN_MIN_ROWS_PER_PARAMETER * problem.n_parameters
    return "full_hessian" if is_tall and problem.n_parameters <= max_parameters else "columns"


def should_use_covariance(design: Design) -> bool:
    """Return True if a least-squares lasso is faster on X'X than on the columns of X."""
    return design.n_columns <= min(design.n_rows / 2, COVARIANCE_MAX_COLUMNS)


def can_afford_exact_leave_one_out(problem: Problem, in_row_space: bool) -> bool:
    """Return True if one eigendecomposition for ridge regression is cheaper than folds."""
    return in_row_space or problem.hessian_cost_in_passes < EXACT_LEAVE_ONE_OUT_MAX_COST


def can_afford_approximate_leave_one_out(problem: Problem, in_row_space: bool) -> bool:
    """Return True if a Hessian at each alpha is cheaper than folds."""
    max_cost = inf if in_row_space else APPROXIMATE_LEAVE_ONE_OUT_MAX_COST
    return problem.hessian_cost_in_passes < max_cost


def _count_coupled_outputs(problem: Problem) -> int:
    return problem.n_outputs if problem.is_multinomial else 1


def _is_tall(problem: Problem) -> bool:
    design, min_rows = problem.design, TALL_MIN_ROWS_PER_PARAMETER * problem.n_parameters
    gram_cost = design.estimate_gram_cost(problem.n_outputs)
    return design.n_rows >= min_rows and gram_cost >= TALL_MIN_GRAM_COST
