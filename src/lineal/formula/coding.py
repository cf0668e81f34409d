"""R's rules for coding categories: with all their levels, or without the reference level."""

from collections.abc import Callable, Hashable, Sequence

from lineal.formula.factors import Factor
from lineal.formula.parser import Product


def select_full_codings(
    products: Sequence[Product],
    absorbed: Sequence[Factor],
    has_intercept: bool,
    get_category: Callable[[Factor], Hashable | None],
) -> list[list[bool]]:
    """Return, for each factor of each product, whether it is a category that keeps all levels.

    A category drops its reference level if an earlier term includes the rest of its product.
    Without an intercept, the first category keeps all levels. `get_category` returns None for
    other factors, and one key for `zone` and `C(zone)`.
    """

    def get_key(factor: Factor) -> Hashable:
        return get_category(factor) or factor

    earlier = {frozenset[Hashable](), *(frozenset([get_key(factor)]) for factor in absorbed)}
    needs_constant, codings = not (has_intercept or absorbed), []
    for product in products:
        keys, coding = frozenset(map(get_key, product)), []
        for factor in product:
            is_full = False
            if get_category(factor) is not None:
                margin = keys - {get_key(factor)}
                has_margin = margin in earlier or any(margin <= other for other in earlier)
                is_full, needs_constant = needs_constant or not has_margin, False
            coding.append(is_full)
        earlier.add(keys)
        codings.append(coding)
    return codings
