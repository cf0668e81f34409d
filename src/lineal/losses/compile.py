"""Compile a loss to a C function on a block of rows, which the pass over X calls by address.

The function takes (n_rows, n_outputs, z, y, weight, hessian, constants). It overwrites `z` with
weighted gradients and `weight` with weighted values, and writes weighted second derivatives to
`hessian`. Because it is called by address, each pass over X is compiled once for all losses.
"""

import inspect
import math
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import types
from numba.extending import overload, register_jitable

from lineal._numba.intrinsics import from_bits, to_bits
from lineal._numba.jit import INLINE_OPTIONS, compile_callback
from lineal.links import NORMAL_TAIL_CENTER, NORMAL_TAIL_SERIES
from lineal.losses.base import Loss
from lineal.losses.formula import (
    CompiledLoss,
    clip,
    compute_scaled_normal_tail,
    exp,
    log,
    log1p,
    where,
)

_POINTER = types.CPointer(types.float64)
_SIGNATURE = types.void(types.int64, types.int64, *[_POINTER] * 5)

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDING_SHIFT = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


# The C library's exp and log do not vectorize. These do, with a relative error of about 2e-16.
def _compute_exp(x: float) -> float:
    shifted = x * (1 / math.log(2)) + _ROUNDING_SHIFT
    exponent = shifted - _ROUNDING_SHIFT
    remainder = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    series = 0.0
    for term in _EXP_SERIES:
        series = series * remainder + term
    result: float = series * from_bits((to_bits(shifted) + 1023) << 52)
    return 0.0 if x < -708 else math.inf if x > 709 else result


def _compute_log(x: float) -> float:
    exponent = (to_bits(x) - _SQRT_HALF_BITS) >> 52
    mantissa = from_bits(to_bits(x) - (exponent << 52))
    s = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for term in _ATANH_SERIES:
        series = series * (s * s) + term
    return float(exponent * _LN2_HIGH + (2 * s * series + exponent * _LN2_LOW))


def _compute_log1p(x: float) -> float:
    return float(log(1 + x) + (x - ((1 + x) - 1)) / (1 + x))


def _compute_scaled_normal_tail(x: float) -> float:
    ratio = (x - NORMAL_TAIL_CENTER) / (x + NORMAL_TAIL_CENTER)
    series = 0.0
    for term in NORMAL_TAIL_SERIES:
        series = series * ratio + term
    return series / (1 + x)


def _register_scalar_form(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    overload(function, jit_options=INLINE_OPTIONS, strict=False)(lambda *_: body)


_register_scalar_form(exp, _compute_exp)
_register_scalar_form(log, _compute_log)
_register_scalar_form(log1p, _compute_log1p)
_register_scalar_form(compute_scaled_normal_tail, _compute_scaled_normal_tail)
_register_scalar_form(where, lambda condition, a, b: a if condition else b)
_register_scalar_form(clip, lambda x, low, high: low if x < low else high if x > high else x)


def _evaluate_softmax(n: int, k: int, z: Any, y: Any, weight: Any, hessian: Any, _: Any) -> None:
    for i in range(n):
        start = i * k
        largest = z[start]
        for j in range(start + 1, start + k):
            largest = max(largest, z[j])
        for j in range(start, start + k):
            z[j] -= largest
    for j in range(n * k):
        hessian[j] = exp(z[j])
    for i in range(n):
        start, true = i * k, i * k + int(y[i])
        w, true_odds = weight[start], hessian[true]
        hessian[true] = 0.0
        other_odds = 0.0  # summed without the true class, so that 1 - p stays accurate near p = 1
        for j in range(start, start + k):
            other_odds += hessian[j]
        factor, margin = w / (true_odds + other_odds), z[true]
        for j in range(start, start + k):
            hessian[j] *= factor
            z[j] = hessian[j]
            weight[j] = 0.0
        hessian[true], z[true] = true_odds * factor, -other_odds * factor
        weight[start] = w * (log1p(other_odds + (true_odds - 1)) - margin)


@cache
def _compile_kernel(compute_pointwise: Callable[..., Any] | None, by_class: bool = False) -> Any:
    """Compile a pointwise formula, or the softmax loss for None."""
    if compute_pointwise is None:
        return compile_callback(_evaluate_softmax, _SIGNATURE)
    formula = register_jitable(**INLINE_OPTIONS)(compute_pointwise)

    def evaluate_block(n: int, k: int, z: Any, y: Any, weight: Any, hessian: Any, c: Any) -> None:
        constants = c[0], c[1], c[2], c[3]
        for i in range(n * k):
            if by_class:
                j = 4 * int(y[i])
                constants = c[j], c[j + 1], c[j + 2], c[j + 3]
            value, gradient, curvature = formula(y[i], z[i], constants)
            w = weight[i]  # a weight of 0 must not turn an overflow into NaN
            weight[i] = where(w > 0, w * value, 0.0)
            z[i] = where(w > 0, w * gradient, 0.0)
            hessian[i] = where(w > 0, w * curvature, 0.0)

    # Numba keys its cache by this name, so an edited formula is compiled again.
    checksum = zlib.crc32(Path(inspect.getfile(compute_pointwise)).read_bytes())
    evaluate_block.__qualname__ = f"{compute_pointwise.__qualname__.replace('.', '_')}_{checksum:x}"
    return compile_callback(evaluate_block, _SIGNATURE)


def get_kernel_address(loss: Loss) -> int:
    """Return the address of the block function of a loss that `is_compiled`."""
    if not isinstance(loss, CompiledLoss):
        return int(_compile_kernel(None).address)
    return int(_compile_kernel(loss.compute_pointwise, loss.has_constants_by_class).address)
