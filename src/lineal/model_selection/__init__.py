"""Cross-validation: tuning of alpha, of the L0 penalty's k and of the decision threshold."""

from lineal.model_selection.auto import Auto

__all__ = ["Auto"]
