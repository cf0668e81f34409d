"""Outer loops around convex fits."""
