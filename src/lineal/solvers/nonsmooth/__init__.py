"""Solvers for a piecewise linear loss."""
