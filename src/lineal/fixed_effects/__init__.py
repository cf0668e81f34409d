"""Absorbed fixed effects: a coefficient for each level, fitted without a column for each."""
