"""The meats of the sandwich covariance estimators, summed while the rows are available."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal._numba.jit import compile_kernel
from lineal._utils.hashing import hash_integers
from lineal._utils.labels import find_distinct
from lineal._utils.types import Array, Floats, Indices
from lineal.inference.information import Whitening
from lineal.matrix import Design
from lineal.partitions import add_nested

# From this many rows, leverages are computed in float32, which is faster, and only the large ones
# again in float64. test_many_rows_keep_the_digits_of_robust_errors checks the accuracy.
_FLOAT32_LEVERAGE_MIN_ROWS = 100_000


def split_rows(n_rows: int) -> list[slice]:
    """Return chunks small enough that per-row temporaries take little memory."""
    size = max(8192, n_rows // 16)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


@dataclass(frozen=True)
class HCSums:
    meats: dict[str, Floats]
    unit_leverage_rows: list[Floats]  # whitened; their residuals are 0 whatever their variance

    def __add__(self, other: HCSums) -> HCSums:
        rows = self.unit_leverage_rows + other.unit_leverage_rows
        return HCSums(add_nested(self.meats, other.meats), rows)


def compute_hc_meats(
    design: Design,
    whitening: Whitening,
    gradients: Floats,
    information: Floats | None,
    counts: Floats | None,
) -> HCSums:
    """Sum the meats of HC0, HC2 and HC3, given each row's part of the gradient and information.

    Without `information` there is only HC0. With `counts`, each has a variant for repeated rows.
    """
    total = HCSums({}, [])
    for chunk in split_rows(len(gradients)):
        rows, leverage = np.arange(chunk.start, chunk.stop), None
        if information is not None:
            leverage = _compute_leverage(design, whitening, rows, information[chunk])
        variants = {"": np.ones(1)} | ({} if counts is None else {" counts": counts[chunk]})
        meats, unit_leverage_rows = {}, []
        for suffix, count in variants.items():
            residuals = gradients[chunk] / np.sqrt(count)[:, None]
            meats["HC0" + suffix] = hc0 = whitening.compute_gram(design, residuals, rows)
            if leverage is None:
                continue
            h = leverage / count
            odds = np.where(h < 1 - 1e-9, h, 0.0) / np.maximum(1 - h, 1e-9)
            # Each correction is a fraction of about h of HC0, so it needs that many fewer digits.
            dtype = np.float32 if h.max() < min(0.01, 10 * whitening.rcond) else np.float64
            scale = float(np.abs(residuals).max()) or 1.0  # keeps squares in float32's range
            for name, inflation in (("HC2", odds), ("HC3", odds * (2 + odds))):
                multipliers = residuals * (np.sqrt(inflation) / scale)[:, None]
                correction = whitening.compute_gram(design, multipliers, rows, dtype)
                meats[name + suffix] = hc0 + correction * scale**2
        if leverage is not None:
            is_unit = (leverage >= 1 - 1e-9) & (counts is None or counts[chunk] == 1)
            if is_unit.any():
                whitened = design.copy_rows(rows[is_unit], dense=True) @ whitening.factor
                unit_leverage_rows = list(whitened / np.linalg.norm(whitened, axis=1)[:, None])
        total += HCSums(meats, unit_leverage_rows)
    return total


def _compute_leverage(
    design: Design, whitening: Whitening, rows: Indices, information: Floats
) -> Floats:
    if design.n_rows < _FLOAT32_LEVERAGE_MIN_ROWS or not whitening.rcond:
        return information * whitening.compute_squared_norms(design, rows)
    leverage = information * whitening.compute_squared_norms(design, rows, np.float32)
    if (large := leverage > 1e-3).any():
        leverage[large] = information[large] * whitening.compute_squared_norms(design, rows[large])
    return leverage


def list_clusterings(groups: Array | None, second_groups: Array | None) -> list[Array]:
    """Return each row's labels: of one dimension, or of two and then of their intersection."""
    if groups is None or second_groups is None:
        return [] if groups is None else [groups]
    return [groups, second_groups, hash_integers(hash_integers(groups) + second_groups)]


def compute_cluster_meat(whitened: Sequence[Floats], shares_correction: bool = False) -> Floats:
    """Return the meat, without the correction G / (G - 1) for the smallest number of groups G.

    `whitened` has the groups' gradients for each of `list_clusterings`.
    Two dimensions combine as in Cameron, Gelbach and Miller (2011), each with its own correction.
    With `shares_correction` all have that of G, as in fixest.
    """
    corrections = np.array([len(sums) / (len(sums) - 1) for sums in whitened])
    ratios = np.ones(len(whitened)) if shares_correction else corrections / corrections.max()
    multipliers = ratios * [1, 1, -1][: len(whitened)]
    return np.asarray(
        sum(x * (sums.T @ sums) for x, sums in zip(multipliers, whitened, strict=True))
    )


@dataclass(frozen=True)
class GroupGradients:
    """The gradient summed within each group, for the cluster-robust meat."""

    labels: Array  # sorted
    sums: Floats

    @staticmethod
    def from_rows(design: Design, gradients: Floats, groups: Array) -> GroupGradients:
        (labels, codes), start = find_distinct(groups), 0
        sums = np.zeros((len(labels), gradients.shape[1], design.n_columns))
        for block in design.iter_blocks(np.arange(len(codes))):
            rows = slice(start, start := start + len(block))
            _add_by_group(block, gradients[rows], codes[rows], sums)
        return GroupGradients(labels, sums.reshape(len(labels), -1))

    def __add__(self, other: GroupGradients) -> GroupGradients:
        labels = np.union1d(self.labels, other.labels)
        sums = np.zeros((len(labels), self.sums.shape[1]))
        for operand in (self, other):
            sums[np.searchsorted(labels, operand.labels)] += operand.sums
        return GroupGradients(labels, sums)


@compile_kernel
def _add_by_group(block: Floats, gradients: Floats, codes: Indices, sums: Floats) -> None:
    for row in range(len(block)):
        group = codes[row]
        for output in range(gradients.shape[1]):
            gradient = gradients[row, output]
            for column in range(block.shape[1]):
                sums[group, output, column] += gradient * block[row, column]
