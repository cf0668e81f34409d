"""Conversion of the arguments of `fit` to a `FitSpec`. Data in memory is one partition."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from lineal._utils.hashing import hash_groups
from lineal._utils.types import Array, ArrayLike, Floats, Indices, Matrix, TableLike
from lineal.estimators import targets
from lineal.estimators.datasets import DatasetSummary, ValidatedDataset, validate_partitions
from lineal.estimators.params import ValidatedParams, check_supports_partitions
from lineal.estimators.penalty_spec import build_penalty_spec
from lineal.estimators.targets import Labels, Target, TargetEncoder
from lineal.exceptions import InputError
from lineal.matrix import Design
from lineal.matrix.partitioned import EncodedPartition, PartitionedDesign
from lineal.matrix.storage import make_storage
from lineal.model import Model
from lineal.model.scoring import as_offset
from lineal.model_selection.splitters import Splitter
from lineal.objective import PenaltySpec, Problem, RowMetadata, TargetSummary
from lineal.objective.partitioned import PartitionedProblem
from lineal.partitions import Dataset, InMemory, Partitions, label_row_errors
from lineal.partitions.dask import as_partitions, is_dask
from lineal.penalties import L2
from lineal.solvers import GD
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.outer.auxiliary_parameters import initialize_auxiliary_parameter
from lineal.solvers.result import StoppingCriteria
from lineal.solvers.selection import should_solve_to_machine_precision

if TYPE_CHECKING:  # it imports Polars
    from lineal.preprocessing.encoder import Encoder


@dataclass(frozen=True, eq=False)
class FitInputs:
    """Everything that a fit needs. Rows of weight 0 have been removed."""

    params: ValidatedParams
    spec: FitSpec
    splitter: Splitter
    target: TargetEncoder
    model: Model  # with zero coefficients
    tables: Partitions[TableLike]  # X as it was given, for each partition of the problem


def prepare_fit(
    params: ValidatedParams,
    data: Dataset,
    classes: ArrayLike | None = None,
    encoder: Encoder | None = None,
) -> FitInputs:
    """Validate, summarize and encode `data`. `partial_fit` passes its `classes` and `encoder`."""
    source: Partitions[Dataset] = InMemory(data)
    if is_partitioned := isinstance(data.X, Partitions) or is_dask(data.X):
        check_supports_partitions(params)
        source = as_partitions(data.X, data.y, data.sample_weight, data.offset, data.groups)
    if params.formula is not None:
        from lineal.formula.target import bind_targets  # it imports Polars

        source = bind_targets(params.formula, source, is_partitioned)
    partitions, summary = validate_partitions(params, source, is_partitioned)
    if summary.category_order is not None:
        params = replace(params, loss=params.loss.with_category_order(summary.category_order))
    summary_target: Target = summary.y
    class_counts = None
    if params.is_classifier:
        labels = Labels(summary.y, np.arange(len(summary.y)))  # one partition's are distinct
        summary_target = labels = Labels.from_array(summary.y, "y") if is_partitioned else labels
        target = targets.fit_class_encoder(params, labels, summary.weight_sums, classes)
        class_counts = np.bincount(labels.codes, summary.row_counts)
    else:
        target = targets.fit_regression_encoder(params, summary.y)
    if encoder is None and params.formula is not None:
        from lineal.estimators.formulas import fit_encoder

        encoder, partitions = fit_encoder(params, partitions, summary, is_partitioned)
        if not encoder.width:  # there is nothing to penalize or to tune
            params = replace(params, alpha=0.0, penalty=L2())
    if encoder is None and (summary.is_frame or params.expand is not None):
        encoder = _fit_feature_encoder(params, partitions)
    dataset_encoder = _DatasetEncoder(encoder, target, summary, is_partitioned)

    # Only the matrix differs: rows in memory stay addressable, which more solvers can use.
    if is_partitioned:
        encoded = partitions.map_with_index(dataset_encoder.encode_partition)
        encoded = encoded.persist() if encoder is not None or encoded.is_remote else encoded
        design: Design = PartitionedDesign.from_partitions(encoded, params.fit_intercept)
    else:
        [dataset] = partitions.collect(lambda dataset: dataset)
        X, weight, y, offset, metadata = dataset_encoder.encode_rows(dataset, 0)
        design = Design.from_matrix(X, weight, params.fit_intercept)
    n_outputs, n_features, loss = target.n_outputs, design.n_columns - 1, target.loss
    penalty_spec = build_penalty_spec(params, encoder, n_features)
    penalty = penalty_spec.build_arrays(design)
    n_rows, has_groups = design.n_rows, summary.has_groups
    n_groups = None if summary.group_labels is None else len(summary.group_labels)
    splitter = Splitter(n_rows, params.cv, params.seed, class_counts, has_groups, n_groups)
    if isinstance(design, PartitionedDesign):
        rows = dataset_encoder.encode_summary(summary_target, design.weight_sum)
        problem: Problem = PartitionedProblem.from_summary(design, loss, rows, penalty, n_outputs)
        splitter = replace(splitter, problem=problem)
    else:
        problem = Problem.from_arrays(design, loss, y, penalty, n_outputs, offset, metadata)
        splitter = replace(splitter, input_rows=dataset.input_rows, problem=problem)
    model = Model(
        coef=np.zeros((n_outputs, n_features)),
        intercept=np.zeros(n_outputs),
        link=loss.link,
        encoder=encoder,
        classes=target.classes,
        class_ranks=target.class_ranks,
        positive=target.positive,
        flat=target.y_is_1d,
        needs_offset=summary.has_offset,
    )
    spec = _build_fit_spec(params, problem, penalty_spec, splitter)
    return FitInputs(params, spec, splitter, target, model, partitions.map(attrgetter("X")))


def _fit_feature_encoder(
    params: ValidatedParams, partitions: Partitions[ValidatedDataset]
) -> Encoder:
    from lineal.preprocessing.encoder import Encoder
    from lineal.preprocessing.polynomial import remove_centers

    source = partitions.map(lambda dataset: Dataset(dataset.X, None, dataset.sample_weight))
    needs_full_rank = not params.is_penalized and params.fit_intercept
    encoder = Encoder.learn(
        source,
        reference=needs_full_rank,
        unpenalized=not params.is_penalized,
        expand=params.expand,
        seed=params.seed,
    )
    return encoder if params.fit_intercept else remove_centers(encoder)


@dataclass(frozen=True, eq=False)
class _DatasetEncoder:
    """What encoding one partition needs to know about all of them. It is sent to workers."""

    features: Encoder | None
    target: TargetEncoder
    summary: DatasetSummary
    is_partitioned: bool

    def encode_rows(
        self, dataset: ValidatedDataset, position: int
    ) -> tuple[Matrix, Floats | None, Floats, Floats | None, RowMetadata]:
        """Return the features, weights, y, offset and metadata of the partition at `position`."""
        y, class_indices = self.target.encode(dataset.target)
        groups: Array | None = None
        offset, rows = None, dataset.input_rows.weighted_rows
        if dataset.input_offset is not None:
            shape = len(dataset.input_rows.y), self.target.n_outputs
            offset = np.broadcast_to(as_offset(dataset.input_offset, shape), shape)
            offset = np.array(offset if rows is None else offset[rows], order="C")
        if dataset.groups is not None and self.summary.group_labels is not None:
            groups = dataset.groups.find_indices(self.summary.group_labels)
        elif dataset.groups is not None:
            groups = hash_groups(dataset.groups.values)[dataset.groups.codes]
        X = dataset.X
        if self.features is not None:
            if (formula := self.features.formula) and formula.offset:
                offset = np.zeros((len(y), self.target.n_outputs)) if offset is None else offset
                own_offset = formula.compute_offset(self.features.parse(X))[:, None]
                if own_offset.any() and np.allclose(offset, own_offset, atol=0):
                    raise InputError(
                        "The formula's offset() equals the offset or exposure that is also given, "
                        "so it would count twice. Give it once."
                    )
                offset += own_offset
            X = (self.features.encode if self.features.sparse else self.features.transform)(X)
        weight, first_row = dataset.sample_weight, sum(self.summary.partition_sizes[:position])
        metadata = RowMetadata(weight, groups, class_indices, first_row=first_row)
        if (second := dataset.second_groups) is not None:
            metadata = metadata._replace(second_groups=hash_groups(second.values)[second.codes])
        return X, self._combine_weights(weight, class_indices, len(y)), y, offset, metadata

    def encode_partition(self, dataset: ValidatedDataset, position: int) -> EncodedPartition:
        with label_row_errors(dataset.partition_index):
            X, weight, y, offset, metadata = self.encode_rows(dataset, position)
            storage = make_storage(X, weight)
        return EncodedPartition(storage, weight, y, offset, metadata, dataset.partition_index)

    def encode_summary(self, target: Target, weight_sum: float) -> TargetSummary:
        """Encode the summary's rows, weighted to have the loss of all rows at a constant score."""
        (y, class_indices), sample_weight = self.target.encode(target), self.summary.weight_sums
        weight = self._combine_weights(sample_weight, class_indices, len(y))
        weight = sample_weight if weight is None else weight
        loss_weight = None if self.target.shift.any() else weight * (weight_sum / weight.sum())
        formula = self.features and self.features.formula
        has_offset = self.summary.has_offset or bool(formula and formula.offset)
        return TargetSummary(y, sample_weight, class_indices, loss_weight, has_offset)

    def _combine_weights(
        self, weight: Floats | None, class_indices: Indices | None, n_rows: int
    ) -> Floats | None:
        """Return sample weight times class weight, or None if that is the same for all rows.

        It is scaled by a power of two, which is exact, so that the largest is about 1.
        """
        class_weight, (low, high) = self.target.class_weight, self.summary.weight_range
        if class_weight is not None:
            weight = class_weight[class_indices] * (1.0 if weight is None else weight)
            if self.is_partitioned:  # every partition needs the same scale, so use bounds
                low, high = low * class_weight.min(), high * class_weight.max()
            else:
                low, high = weight.min(), weight.max()
        if low == high:
            return None
        weight = np.ones(n_rows) if weight is None else weight
        return np.asarray(np.ldexp(weight, -np.frexp(high)[1]))


def _build_fit_spec(
    params: ValidatedParams, problem: Problem, penalty_spec: PenaltySpec, splitter: Splitter
) -> FitSpec:
    is_exact = should_solve_to_machine_precision(problem, params.is_penalized)
    stopping = StoppingCriteria(params.tol, params.max_iter, to_machine_precision=is_exact)
    spec = FitSpec(problem, params.penalty, penalty_spec, params.solver, stopping, params.seed)
    if problem.loss.needs_auxiliary_estimate:
        spec = initialize_auxiliary_parameter(spec)
    if isinstance(params.solver, GD) and params.solver.early_stopping:
        mask = splitter.make_validation_mask(params.solver.validation)
        spec = replace(spec, validation_mask=mask)
    return spec
