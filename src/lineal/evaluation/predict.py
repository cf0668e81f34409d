"""Run any fitted model over labeled rows, and attach the baseline's predictions."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
from scipy.special import softmax

from lineal._utils.hashing import hash_groups
from lineal._utils.labels import factorize
from lineal._utils.types import Array, ArrayLike, Floats
from lineal._utils.validation import as_real, as_weights, check_finite
from lineal.evaluation import adapters, baseline
from lineal.evaluation.adapters import Predictor
from lineal.evaluation.baseline import PrimaryMetric
from lineal.evaluation.predictions import BUCKET_COUNT, Predictions, encode_groups
from lineal.evaluation.splits import RowSelector
from lineal.evaluation.subsample import take_dataset_rows
from lineal.exceptions import InputError, InputTypeError, format_names, format_parameter
from lineal.metrics.inputs import NonEmptyPartitions, has_rows, make_partition_rng
from lineal.metrics.labels import merge_classes, reindex_codes
from lineal.metrics.regression import as_targets
from lineal.model import any_scale
from lineal.model.fit_info import TrainingInfo
from lineal.model.scoring import as_offset
from lineal.partitions import Dataset, InMemory, Partitions, label_row_errors

TargetPredictions = list[Partitions[Predictions]]  # one item per target
_OUTPUT = "The model's output"


def predict_targets(
    model: Predictor,
    data: Partitions[Dataset],
    select: RowSelector | None = None,
    *,
    pos_label: object = None,
    extra_classes: Array | None = None,
    training: Partitions[Dataset] | None = None,
) -> TargetPredictions:
    """Predict the rows that `select` picks, except those of weight 0, in one pass over X.

    Unless the model has stored its baseline, that is fitted on the `training` rows if they are in
    memory, and otherwise on the predicted rows.
    """
    if not hasattr(model, "predict"):
        raise InputTypeError(f"A {type(model).__name__} has no predict method. Pass a model.")
    if pos_label is not None and not hasattr(model, "classes_"):
        setting = format_parameter("pos_label", pos_label)
        raise InputError(f"{setting} is for a classifier, but this model is a regressor.")
    outputs = _predict_partitions(model, data, select)
    targets = [outputs.map(itemgetter(k)) for k in range(outputs.reduce(len, max))]
    info: TrainingInfo | None = getattr(getattr(model, "model_", None), "training_info", None)
    stored = None if info is None else info.baseline
    train = training.partition if isinstance(training, InMemory) else None
    if has_offset := targets[0].reduce(lambda p: p.offset is not None, max):
        stored = None  # it was fitted without the offset
        train = train and adapters.add_formula_offset(model, train)
    elif train is not None:
        train = train._replace(offset=None)
    if stored is None and train is None:
        targets = [t.map(lambda p: replace(p, is_baseline_from_training=False)) for t in targets]
    if hasattr(model, "classes_"):
        (target,) = targets
        return [_add_classes(target, model, pos_label, extra_classes, stored, train, has_offset)]
    metric = adapters.get_primary_metric(model)
    if stored is None:
        sources = [_to_datasets(target) for target in targets]
        if train is not None:
            sources = [InMemory(dataset) for dataset in _split_targets(train, len(targets))]
        stored = np.array([baseline.fit_constant(source, metric) for source in sources])
    return [_add_constant(t, float(c), metric) for t, c in zip(targets, stored, strict=True)]


def use_rmse(target: Partitions[Predictions]) -> Partitions[Predictions]:
    """Return the same predictions with RMSE as the primary metric, and a mean as the baseline."""
    rmse = PrimaryMetric("rmse")
    if target.reduce(lambda p: p.primary_metric.estimates_mean, max):
        return target.map(lambda p: replace(p, primary_metric=rmse))
    target = target.map(lambda p: replace(p, is_baseline_from_training=False))
    return _add_constant(target, baseline.fit_constant(_to_datasets(target), rmse), rmse)


def _predict_partitions(
    model: Predictor, data: Partitions[Dataset], select: RowSelector | None
) -> Partitions[list[Predictions]]:
    """Return each target's predictions by partition, with row indices in the whole table."""
    is_in_memory = isinstance(data, InMemory)

    def predict(partition: Dataset, index: int) -> tuple[int, list[Predictions] | None]:
        rows = np.arange(size := len(partition.y))
        if select is not None:
            partition = take_dataset_rows(partition, rows := select(partition, index))
        if is_in_memory:
            return size, _predict_rows(model, partition, rows)
        if not has_rows(partition):
            return size, None
        with label_row_errors(index), any_scale():  # one partition may well be unrepresentative
            keys = None if partition.groups is None else hash_groups(partition.groups)
            targets = _predict_rows(model, partition._replace(groups=None), np.arange(len(rows)))
        nonzero, groups = targets[0].row_indices, None
        if keys is None:
            buckets = make_partition_rng("buckets", index).integers(BUCKET_COUNT, size=len(nonzero))
        else:
            buckets = groups = (keys[nonzero] % BUCKET_COUNT).astype(np.intp)
        rows = rows[nonzero]
        return size, [replace(p, row_indices=rows, groups=groups, buckets=buckets) for p in targets]

    results = data.map_with_index(predict).persist()
    if is_in_memory:
        return results.map(itemgetter(1))
    starts = np.cumsum([0, *results.collect(itemgetter(0))])
    return NonEmptyPartitions(results.map(itemgetter(1))).map_with_index(
        lambda targets, i: [replace(p, row_indices=p.row_indices + starts[i]) for p in targets]
    )


def _predict_rows(model: Predictor, dataset: Dataset, row_indices: Array) -> list[Predictions]:
    """For a classifier, `y` indexes this dataset's classes; the other arrays follow the model's."""
    if np.ndim(getattr(model, "classes_", ())) > 1:
        raise InputError(
            "A multilabel classifier is evaluated by label. Pass model.estimators_[j] and column "
            "j of y."
        )
    y_pred, scores, raw_scores, columns = adapters.compute_outputs(model, dataset.X, dataset.offset)
    dataset = adapters.add_formula_offset(model, dataset)
    if (n_rows := len(dataset.y)) != len(y_pred):
        raise InputError(f"X has {len(y_pred)} rows, but y has {n_rows}. Give the same rows.")
    weight = as_weights(dataset.sample_weight, n_rows)
    groups = encode_groups(dataset.groups, n_rows)
    base = Predictions(y_pred, y_pred, np.zeros(n_rows), row_indices, weight, groups, scores)
    base = replace(base, raw_scores=raw_scores, columns=columns)
    if hasattr(model, "classes_"):
        classes, codes = factorize(dataset.y, "y")
        model_classes = np.asarray(model.classes_)
        y_pred = reindex_codes(*factorize(y_pred, _OUTPUT), model_classes, _OUTPUT)
        if hasattr(model, "predict_proba"):
            offset = _expand_class_offsets(dataset.offset, n_rows, len(model_classes))
            base = replace(base, has_probabilities=True, offset=offset)
        (name,) = adapters.get_target_names(model, dataset.y, 1)
        targets = [replace(base, y=codes, y_pred=y_pred, classes=classes, target_name=name)]
    else:
        y, y_pred = (a.reshape(n_rows, -1) for a in as_targets(as_real(dataset.y, "y"), y_pred))
        check_finite(y.squeeze(1) if y.shape[1] == 1 else y, "y")
        check_finite(y_pred, _OUTPUT)
        names = adapters.get_target_names(model, dataset.y, y.shape[1])
        targets = [
            replace(base, y=t.y, y_pred=y_pred[:, k], offset=t.offset, target_name=names[k])
            for k, t in enumerate(_split_targets(dataset, len(names)))
        ]
    return targets if weight is None or weight.all() else [p.take_rows(weight > 0) for p in targets]


def _split_targets(dataset: Dataset, n_targets: int) -> list[Dataset]:
    y = as_real(dataset.y, "y").reshape(-1, n_targets).astype(np.float64, copy=False)
    offsets = [None] * n_targets
    if dataset.offset is not None:
        offsets = list(np.broadcast_to(as_offset(dataset.offset, y.shape), y.shape).T)
    return [Dataset(None, y[:, k], dataset.sample_weight, offsets[k]) for k in range(n_targets)]


def _expand_class_offsets(offset: ArrayLike | None, n_rows: int, n_classes: int) -> Floats | None:
    """Return a column for each class. Of two classes, only the second has an offset."""
    if offset is None:
        return None
    if n_classes == 2:
        return as_offset(offset, (n_rows, 1)) * np.arange(2)
    return as_offset(offset, (n_rows, n_classes)) * np.ones(n_classes)


def _to_datasets(target: Partitions[Predictions]) -> Partitions[Dataset]:
    return target.map(lambda p: Dataset(None, p.y, p.weight, p.offset))


def _add_constant(
    target: Partitions[Predictions], constant: float, metric: PrimaryMetric
) -> Partitions[Predictions]:
    predict = partial(baseline.predict_constant, constant, metric)
    return target.map(
        lambda p: replace(p, baseline=predict(p.offset, len(p.y)), primary_metric=metric)
    )


def _add_classes(
    target: Partitions[Predictions],
    model: Predictor,
    pos_label: object,
    extra_classes: Array | None,
    stored: Floats | None,
    train: Dataset | None,
    has_offset: bool,
) -> Partitions[Predictions]:
    """Make every partition index the same classes, and add the baseline and the positive class."""
    names = ("One partition of y", "another")
    observed = target.reduce(lambda p: p.classes, lambda a, b: merge_classes(a, b, names))
    known, order = factorize(getattr(model, "classes_", None), "classes_")
    classes = merge_classes(observed, known, ("y", "the model's classes_"))
    if extra_classes is not None:
        classes = np.union1d(classes, extra_classes)
    elif len(classes) - len(known) >= min(len(observed), len(known) + 100):  # the wrong column
        raise InputError(
            f"y holds {format_names(observed)}, but the model knows {format_names(known)}. "
            "Use its labels."
        )
    columns, n_classes = reindex_codes(known, order, classes, "classes_"), len(classes)

    def expand_columns(values: Floats | None, fill_value: float) -> Floats | None:
        if values is None or np.array_equal(columns, np.arange(n_classes)):
            return values
        expanded = np.full((len(values), n_classes), fill_value, order="F")
        expanded[:, columns] = values
        return expanded

    target = target.map(
        lambda p: replace(
            p,
            y=reindex_codes(p.classes, p.y, classes, "y"),
            y_pred=columns[p.y_pred],
            scores=expand_columns(p.scores, 0.0 if p.has_probabilities else -1e300),
            offset=expand_columns(p.offset, 0.0),
            classes=classes,
        )
    )
    source, priors = _to_datasets(target), np.zeros(n_classes)
    if train is not None:
        y = reindex_codes(*factorize(train.y, "y"), classes, "y")
        offset = expand_columns(_expand_class_offsets(train.offset, len(y), len(known)), 0.0)
        source = InMemory(Dataset(None, y, train.sample_weight, offset))
    if stored is None:
        priors = baseline.compute_class_proportions(source, n_classes)
    else:
        priors[columns] = stored / stored.sum()
    intercepts = baseline.fit_class_intercepts(source, priors) if has_offset else 0.0
    unseen, index, threshold = tuple(np.setdiff1d(observed, known).tolist()), None, None
    if n_classes == 2:
        index, threshold = adapters.resolve_positive_class(model, classes, pos_label, priors)

    def add_baseline(p: Predictions) -> Predictions:
        p = replace(p, unseen_classes=unseen, positive_index=index, threshold=threshold)
        if p.offset is None:
            return replace(p, baseline=np.broadcast_to(priors, (len(p.y), n_classes)))
        return replace(p, baseline=softmax(p.offset + intercepts, axis=1))

    return target.map(add_baseline)
