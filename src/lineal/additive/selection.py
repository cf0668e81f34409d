"""The whole search on a sample of rows: the link, the curves and the pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal._utils.hashing import hash_to_uniform
from lineal.additive.search import TermSearch
from lineal.additive.smoother import Smoother
from lineal.additive.space import SearchSpace
from lineal.losses import Loss
from lineal.objective import Problem

# Another link must lower the estimated error by as much as this many degrees of freedom would.
_LINK_CHANGE_DF = 8
# Up to this many rows, a link that is within this ratio also gets pairs, and is cross-validated.
# It must then win by a standard error.
_MAX_VALIDATED_ROWS, _MAX_ERROR_RATIO, _N_FOLDS = 10_000, 1.3, 5


@dataclass(frozen=True)
class Selection:
    smoother: Smoother  # holds the terms, their priors and their fit to the sample
    is_plain: bool  # whether nothing improves on straight lines under the first loss


def select_terms(space: SearchSpace, sample: Problem, losses: Sequence[Loss]) -> Selection:
    """Search under each of `losses`, and keep the one with the lowest error."""
    searches = [first := TermSearch(space, sample.copy_with(loss=losses[0]))]
    first.search_curves()
    for loss in losses[1:]:
        searches.append(TermSearch(space, sample.copy_with(loss=loss)))
        searches[-1].search_curves(is_dense=first.has_many_curves)
    errors = np.array([search.smoother.estimate_squared_error() for search in searches])
    errors[1:] *= 1 + _LINK_CHANGE_DF / first.n_rows
    if first.n_rows > _MAX_VALIDATED_ROWS:
        searches = [searches[errors.argmin()]]
    elif errors[-1] > _MAX_ERROR_RATIO * errors[0]:
        searches = [first]
    for search in searches:
        search.search_pairs()
    is_challenged = len(searches) > 1 and not (first.is_plain and errors[-1] > errors[0])
    best = searches[-1] if is_challenged and _wins_on_new_rows(searches[-1], first) else searches[0]
    return Selection(best.smoother, best is first and best.is_plain)


def _wins_on_new_rows(challenger: TermSearch, incumbent: TermSearch) -> bool:
    """Compare held-out errors. A log link's are largest in rows that it must extrapolate to."""
    n_rows, groups = challenger.n_rows, challenger.space.groups
    units = np.arange(n_rows) if groups is None else groups
    folds = (hash_to_uniform(units.astype(np.uint64)) * _N_FOLDS).astype(np.intp)
    if not np.ptp(folds):
        return False
    first, second = (x.smoother.cross_validate_errors(folds) for x in (incumbent, challenger))
    gains = np.bincount(units, first - second)
    return bool(gains.sum() > np.sqrt(len(gains)) * gains.std())
