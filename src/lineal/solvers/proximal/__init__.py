"""Solvers for a smooth loss with a nonsmooth penalty."""
