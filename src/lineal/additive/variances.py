"""The variances of the priors, by Fellner and Schall's updates of the marginal likelihood."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lineal._utils.types import Floats
from lineal.additive.priors import Prior

# Each variance is pulled toward that of the other terms' like components, with the weight of this
# many degrees of freedom. Without it, noise inflates the terms that have few.
_POOLING_DF = 3.0
_PAIR_POOLING_DF = 1.0
_MAX_CHANGE = 30.0  # the factor by which one update may change a variance


def update_variances(
    priors: Sequence[Prior],
    squares: Sequence[Floats],
    df: Sequence[Floats],
    max_variance: Floats,
    is_shared: bool,
) -> None:
    """Update in place, from each term's `squares` and `df` of shape (outputs, components).

    With `is_shared`, all outputs get the same variances.
    """
    if is_shared:
        squares, df = ([x.sum(axis=0, keepdims=True) for x in each] for each in (squares, df))
        df = [x.repeat(len(max_variance), axis=0) for x in df]
    tuned = [
        (prior, prior.variances * term_squares / prior.design_effect, term_df)
        for prior, term_squares, term_df in zip(priors, squares, df, strict=True)
        if prior.ridge is None
    ]
    pools: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    for prior, effects, term_df in tuned:
        for name, effect, count in zip(prior.components, effects.T, term_df.T, strict=True):
            pools[name] += np.sum(effect / max_variance), count.sum()
    for prior, effects, term_df in tuned:
        pooled = np.outer(max_variance, [np.divide(*pools[name]) for name in prior.components])
        is_pair = prior.components[0].endswith("pair")
        own_weight = term_df / (term_df + (_PAIR_POOLING_DF if is_pair else _POOLING_DF))
        updated = (effects / term_df) ** own_weight * pooled ** (1 - own_weight)
        updated = updated.clip(prior.variances / _MAX_CHANGE, prior.variances * _MAX_CHANGE)
        prior.variances = np.minimum(updated, max_variance[:, None])
