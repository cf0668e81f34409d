"""Numba decorators, intrinsics and SIMD helpers."""
