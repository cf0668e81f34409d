"""Fit a formula's encoder on validated partitions."""

from itertools import accumulate

from lineal.estimators.datasets import DatasetSummary, ValidatedDataset
from lineal.estimators.params import ValidatedParams
from lineal.formula.encoding import FormulaPlan, TrainingRows, fit_formula_encoder
from lineal.formula.target import list_columns
from lineal.partitions import Partitions
from lineal.preprocessing.encoder import Encoder
from lineal.schema.frames import to_polars


def fit_encoder(
    params: ValidatedParams,
    partitions: Partitions[ValidatedDataset],
    summary: DatasetSummary,
    is_partitioned: bool,
) -> tuple[Encoder, Partitions[ValidatedDataset]]:
    """Return the encoder, and the partitions with only its columns, which are converted once."""

    def get_rows(data: ValidatedDataset) -> TrainingRows:
        index = data.partition_index if is_partitioned else None
        return TrainingRows(
            to_polars(data.X), data.sample_weight, data.input_rows.weighted_rows, index
        )

    assert params.formula is not None
    first = partitions.select([not index for index in range(len(summary.partition_sizes))])
    plan = FormulaPlan(params.formula, *first.collect(lambda data: list_columns(data.X)))
    partitions = partitions.map(lambda data: data._replace(X=plan.select_columns(data.X)))
    offsets = list(accumulate(summary.partition_sizes[:-1], initial=0))
    source, is_unpenalized = partitions.map(get_rows), not params.is_penalized
    encoder = fit_formula_encoder(plan, source, offsets, params.fit_intercept, is_unpenalized)
    return encoder, partitions
