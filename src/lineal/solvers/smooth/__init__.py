"""Solvers for a smooth loss with a ridge penalty or none."""
