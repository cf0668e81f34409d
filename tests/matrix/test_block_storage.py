"""Block matrices and their storage against dense NumPy arithmetic, on random lists of blocks."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from lineal.exceptions import LinealError
from lineal.matrix import Design
from lineal.matrix.partitioned import EncodedPartition, PartitionedDesign, RowMetadata
from lineal.matrix.storage import BlockStorage, make_storage
from lineal.partitions import LocalPartitions
from lineal.preprocessing.blocks import BlockMatrix, HatBlock, OneHotBlock, ProductBlock


@pytest.fixture(autouse=True)
def keep_small_matrices_as_blocks(monkeypatch):
    monkeypatch.setattr("lineal.matrix.storage.COPY_MAX_ENTRIES", 0)


def make_block(rng, row_count, depth=0):
    """Return a random block, and its dense form from the definition."""
    kind, width = rng.integers(6 if depth < 2 else 4), int(rng.integers(2, 6))
    if kind < 2:
        values = rng.normal(1.0, size=(row_count, 2) if kind else row_count)
        return values, values.reshape(row_count, -1)
    if kind == 2:
        codes = rng.integers(-2, width, row_count).astype(rng.choice(["i1", "i4", "i8"]))
        return OneHotBlock(codes, width), 1.0 * (codes[:, None] == np.arange(width))
    if kind == 3:
        indices = rng.integers(width - 1, size=row_count).astype(rng.choice(["u1", "i8"]))
        fractions = rng.uniform(size=row_count)
        distances = np.abs((indices + fractions)[:, None] - np.arange(width))
        return HatBlock(indices, fractions, width), np.maximum(1 - distances, 0)
    (left, A), (right, B) = (make_block(rng, row_count, depth + 1) for _ in range(2))
    return ProductBlock(left, right), np.einsum("ij,ik->ijk", A, B).reshape(row_count, -1)


def make_matrix(rng, row_count):
    """Return random blocks with a category wide enough to be stored as blocks, and their array."""
    pairs = [make_block(rng, row_count) for _ in range(rng.integers(6))]
    codes = rng.integers(-1, 150, row_count)
    category = OneHotBlock(codes, 150), 1.0 * (codes[:, None] == np.arange(150))
    pairs.insert(rng.integers(len(pairs) + 1), category)
    return BlockMatrix([block for block, _ in pairs]), np.hstack([dense for _, dense in pairs])


def get_explicit_matrix(design, X):
    return np.c_[np.ones(len(X)), X - design.shift] * design.scale


@pytest.mark.parametrize("seed", range(10))
def test_block_matrix_matches_dense_array(seed, monkeypatch):
    monkeypatch.setattr("lineal.preprocessing.blocks._CHUNK_ROWS", 70)
    rng = np.random.default_rng(seed)
    matrix, X = make_matrix(rng, 150)
    if seed % 2:
        text = sparse.random_array((150, 9), density=0.3, format="csr", rng=rng)
        matrix = BlockMatrix([*matrix.blocks, text, X[:, 0]])
        X = np.c_[X, text.toarray(), X[:, 0]]
    assert_allclose(matrix.toarray(), X, atol=1e-13)
    assert_allclose(matrix.tocsr().toarray(), X, atol=1e-13)
    assert_array_equal(matrix.count_nonzero(), np.count_nonzero(X, axis=0))
    for coef in rng.normal(size=X.shape[1]), rng.normal(size=(X.shape[1], 3)):
        scores = matrix @ coef
        assert_allclose(scores, X @ coef, atol=1e-11)
        for rows in slice(0), slice(7, 8), rng.permutation(150)[:100], X[:, 0] > 0:
            assert_array_equal(matrix.take_rows(rows) @ coef, scores[rows])


@pytest.mark.parametrize("seed", range(16))
def test_design_matches_dense_array(seed, monkeypatch):
    monkeypatch.setattr("lineal.matrix.gram._MAX_CHUNK_ROWS", 64)
    monkeypatch.setattr("lineal.matrix.gram._COPY_ROWS", 200)
    rng = np.random.default_rng(seed)
    matrix, X = make_matrix(rng, 601)
    weight, n_outputs = rng.uniform(size=601), [1, 1, 3, 9][seed % 4]
    design = Design.from_matrix(matrix, weight, intercept=seed % 3 > 0)
    assert isinstance(design.storage, BlockStorage)
    A = get_explicit_matrix(design, X)
    mean = weight @ X / weight.sum()
    assert_allclose(design.feature_means, mean, atol=1e-12)
    assert_allclose(design.std**2, weight @ (X - mean) ** 2 / weight.sum(), atol=1e-11)
    assert_allclose(design.column_density, (X != 0).mean(axis=0))
    theta, h = rng.normal(size=(n_outputs, A.shape[1])), rng.normal(size=(601, n_outputs))
    assert_allclose(design.multiply(theta), A @ theta.T, atol=1e-10)
    assert_allclose(design.multiply_transposed(h), h.T @ A, atol=1e-10)
    assert_allclose(design.multiply_hessian(theta, h), (h * (A @ theta.T)).T @ A, atol=1e-8)
    assert_allclose(design.covariance, A.T * weight @ A / weight.sum(), atol=1e-11)
    rows = rng.integers(601, size=250)
    B = np.einsum("ik,ij->ikj", h[rows, :2], A[rows]).reshape(250, -1)
    assert_allclose(design.compute_gram(h[rows, :2], rows), B.T @ B, atol=1e-9)
    assert design.compute_gram(h[:0, :1], rows[:0]).sum() == 0
    assert_allclose(design.copy_rows(rows).toarray(), A[rows], atol=1e-11)
    assert_allclose(design.copy_rows(rows, dense=True), A[rows], atol=1e-11)
    assert_allclose(design.take_rows(rows, None).multiply(theta), A[rows] @ theta.T, atol=1e-10)
    subset = np.flatnonzero(rng.uniform(size=X.shape[1]) < 0.5) + 1
    assert_allclose(design.get_sparse_columns(subset).toarray(), A[:, subset], atol=1e-11)
    for features in subset, subset[::-1], subset[:0], np.arange(matrix.starts[1]) + 1:
        columns = np.append(0, features)
        taken = design.take_columns(columns)
        assert_allclose(taken.covariance, design.covariance[np.ix_(columns, columns)], atol=1e-11)
        expected = A[:, columns] @ theta[:, columns].T
        assert_allclose(taken.multiply(theta[:, columns]), expected, atol=1e-10)
        assert_allclose(taken.storage.read_original_rows(slice(9)), X[:9, features - 1], atol=1e-12)
    assert isinstance(taken.storage, BlockStorage)


@pytest.mark.parametrize("intercept", [True, False])
def test_partitions_match_dense_array(intercept):
    rng = np.random.default_rng(0)
    matrix, X = make_matrix(rng, 400)
    trend = 1e6 + np.arange(400.0)  # so that each partition begins with another shift
    matrix, X = BlockMatrix([*matrix.blocks, trend]), np.c_[X, trend]
    storages = [make_storage(matrix[rows], None) for rows in np.split(np.arange(400), [1, 150])]
    partitions = [
        EncodedPartition(storage, None, np.zeros((storage.shape[0], 1)), None, RowMetadata())
        for storage in storages
    ]
    design = PartitionedDesign.from_partitions(
        LocalPartitions(lambda: partitions).persist(), intercept
    )
    A = get_explicit_matrix(design, X)
    assert_allclose(design.std, X.std(axis=0), atol=1e-12)
    assert_allclose(design.covariance, A.T @ A / 400, atol=1e-11)


def test_large_mean_costs_no_precision():
    rng = np.random.default_rng(0)
    seconds, category = rng.integers(100, size=500), OneHotBlock(rng.integers(40, size=500), 40)
    small, large = (Design.from_matrix(BlockMatrix([seconds + t, category])) for t in (0.0, 1e14))
    assert_allclose(large.covariance, small.covariance, atol=1e-13)


def test_codes_beyond_16_bits():
    codes = np.array([69_999, -70_000, 32_768, 0])
    design = Design.from_matrix(BlockMatrix([OneHotBlock(codes, 70_000)]))
    assert_array_equal(np.flatnonzero(design.std), [0, 32_768, 69_999])


def test_pickle_holds_shared_arrays_once_and_no_caches():
    rng = np.random.default_rng(0)
    hat = HatBlock(rng.integers(19, size=5000), rng.uniform(size=5000), 20)
    design = Design.from_matrix(BlockMatrix([hat, rng.normal(size=5000), ProductBlock(hat, hat)]))
    theta = rng.normal(size=(1, design.n_columns))
    expected = design.multiply(theta)
    design.storage.as_csr()
    assert len(pickle.dumps(design.storage)) < 5000 * 20
    design = pickle.loads(pickle.dumps(design))
    assert_array_equal(design.multiply(theta), expected)


def test_invalid_values_are_rejected():
    category = OneHotBlock(np.arange(3), 40)
    with pytest.raises(LinealError, match="infinity at row 1, column 40"):
        Design.from_matrix(BlockMatrix([category, np.array([0.0, np.inf, 1.0])]))
    with pytest.raises(ValueError, match="Codes span 0 to 39"):
        make_storage(BlockMatrix([HatBlock(np.array([0, 39]), np.zeros(2), 40)]), None)
