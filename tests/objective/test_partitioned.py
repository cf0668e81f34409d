"""A partitioned problem has the sums of the in-memory one, and no placeholder for its rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lineal.exceptions import InMemoryRequiredError
from lineal.losses import Poisson
from lineal.matrix import Design
from lineal.matrix.partitioned import EncodedPartition, PartitionedDesign
from lineal.matrix.storage import make_storage
from lineal.objective import PenaltyArrays, Problem, RowMetadata, TargetSummary
from lineal.objective.partitioned import PartitionedProblem
from lineal.partitions.local import LocalPartitions


@pytest.fixture
def problems():
    rng = np.random.default_rng(0)
    X, y, offset = rng.normal(size=(90, 3)), rng.exponential(size=(90, 1)), rng.normal(size=(90, 1))
    partitions = [
        EncodedPartition(make_storage(X[rows], None), None, y[rows], offset[rows], RowMetadata())
        for rows in (slice(0, 20), slice(20, 90))
    ]
    design = PartitionedDesign.from_partitions(LocalPartitions(lambda: partitions), True)
    summary = TargetSummary(y.mean(keepdims=True), np.array([90.0]), None, None, has_offset=True)
    penalty = PenaltyArrays.from_ridge(np.zeros(4))
    return (
        PartitionedProblem.from_summary(design, Poisson(), summary, penalty, 1),
        Problem.from_arrays(Design.from_matrix(X), Poisson(), y, penalty, 1, offset),
    )


def test_sums_match_those_in_memory(problems):
    def compute_sums(problem):
        iterate = problem.evaluate(problem.design.to_theta(np.array([[0.1, 0.2, -0.3, 0.4]])))
        losses = iterate.loss, problem.null_model.loss, problem.with_offset(None).null_model.loss
        sizes = problem.sample_weight_sum, problem.drop_all_features().design.n_rows
        return [*losses, *sizes, np.linalg.det(problem.compute_hessian(iterate))]

    assert_allclose(*map(compute_sums, problems))


@pytest.mark.parametrize(
    "access_rows",
    [
        lambda problem: problem.y,
        lambda problem: problem.offset,
        lambda problem: problem.metadata,
        lambda problem: problem.design.storage,
        lambda problem: problem.design.row_weights,
        lambda problem: problem.predict_raw(np.zeros((1, 4))),
        lambda problem: problem.take_columns(np.arange(2)),
        lambda problem: problem.design.copy_rows(np.arange(2)),
    ],
)
def test_row_access_raises(problems, access_rows):
    with pytest.raises(InMemoryRequiredError):
        access_rows(problems[0])
