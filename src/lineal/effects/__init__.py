"""The effect of each term of a model, in its columns' own units. It needs only a saved model."""

from lineal.effects.compute import compute_term_effects

__all__ = ["compute_term_effects"]
