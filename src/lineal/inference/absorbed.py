"""Absorbed effects in a summary: they are left out of its table, and described in its notes."""

from dataclasses import replace

from lineal.exceptions import format_names
from lineal.model import Model
from lineal.model.fit_info import AbsorbedEffect


def drop_absorbed_terms(model: Model) -> Model:
    """Return the model of the regressors alone, which its `inference_info` describes."""
    if (encoder := model.encoder) is None or not encoder.absorbed_terms:
        return model
    encoder = replace(encoder, terms=encoder.terms[: -len(encoder.absorbed_terms)])
    width, info = encoder.width, model.training_info
    if info is not None:
        means, stds = info.feature_means[:width], info.feature_stds[:width]
        info = replace(info, feature_means=means, feature_stds=stds)
    return replace(model, coef=model.coef[:, :width], encoder=encoder, training_info=info)


def describe_dropped_rows(singleton_count: int, separated_count: int, model: Model) -> str:
    """Return a note on the rows that the fit of `model` left out; empty if there are none."""
    constant = "always 0" if model.link_function.is_multiplicative else "always 0 or always 1"
    constant = constant if model.classes is None else "always one class"
    reasons = (
        (singleton_count, "singleton row(s), each alone in its level"),
        (separated_count, f"row(s) of levels where y is {constant}"),
    )
    if not (parts := [f"{count:,} {reason}" for count, reason in reasons if count]):
        return ""
    return (
        f"Dropped {', and '.join(parts)}. The absorbed effects fit such rows exactly, so they say "
        "nothing about the other coefficients."
    )


def describe_absorbed_effects(model: Model) -> list[str]:
    """Return the summary's notes on what was absorbed and dropped."""
    terms = model.encoder.absorbed_terms if model.encoder else ()
    absorbed = getattr(model.inference_info, "absorbed", None)
    effects = (
        absorbed.effects if absorbed else [AbsorbedEffect(x.name, x.width, False) for x in terms]
    )
    if not effects:
        return []
    parts = (
        f"{x.name} ({x.level_count:,} levels{', nested in the clusters' * x.is_nested})"
        for x in effects
    )
    notes = [f"Absorbed effects: {'; '.join(parts)}."]
    if names := [
        x.name for x in terms if f"{x.name} is missing" == x.variable.format_level(x.levels[-1])
    ]:
        notes.append(f"Rows where {format_names(names)} is missing are kept, as one more level.")
    if absorbed:
        notes.append(
            describe_dropped_rows(absorbed.singleton_count, absorbed.separated_count, model)
        )
    return list(filter(None, notes))
