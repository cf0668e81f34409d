"""The steps of a derived variable, in the operations of an `ExpressionBuilder`."""

from functools import partial, reduce
from typing import cast

from lineal.export.expression import ExpressionBuilder, Function, Operator
from lineal.preprocessing.derived_variables import CONSTANT, compute_arithmetic

_MAX_PRODUCT_POWER = 64  # a larger one goes through exp and log


def require_true(builder: ExpressionBuilder, value: str | float, condition: str) -> str:
    """Return `value` where `condition` is 1, and NULL or NaN where it is 0."""
    return builder.apply("+", value, builder.call("log", condition))


def apply_step(builder: ExpressionBuilder, step: str, operands: list[str | float]) -> str | float:
    constants = [operand for operand in operands if not isinstance(operand, str)]
    if len(constants) == len(operands):
        return float(compute_arithmetic([CONSTANT] * len(constants) + [step], [], constants))
    apply = builder.apply
    left, right = (builder.store(x) if isinstance(x, str) else x for x in (operands * 2)[:2])
    if step == "^":
        return _raise_to_power(builder, left, right)
    if step == "/":
        return _divide(builder, left, right)
    if step in ("==", "!="):
        return apply("=", left, right) if step == "==" else apply("-", 1, apply("=", left, right))
    if step == "log1p":
        return builder.call("log", apply("+", left, 1))
    if len(operands) == 1:
        return builder.call(cast(Function, step), str(left))
    return apply(cast(Operator, step), left, right)


def _divide(builder: ExpressionBuilder, left: str | float, right: str | float) -> str:
    quotient = builder.apply("/", left, right)
    if not isinstance(right, str):
        return quotient
    return require_true(builder, quotient, builder.apply(">", builder.call("abs", right), 0))


def _raise_to_power(builder: ExpressionBuilder, base: str | float, exponent: str | float) -> str:
    apply = builder.apply
    if not isinstance(base, str):
        base = apply("+", apply("*", exponent, 0), base)
    elif not isinstance(exponent, str) and abs(exponent) in range(1, _MAX_PRODUCT_POWER + 1):
        power = builder.store(reduce(partial(apply, "*"), [base] * int(abs(exponent))))
        return power if exponent > 0 else _divide(builder, 1.0, power)
    exponent = builder.store(apply("+", apply("*", base, 0), exponent))
    # 0 has no logarithm, so it is replaced by 1. Its powers are 0, 1 for 0 ** 0, or undefined.
    is_zero = builder.store(apply("=", base, 0))
    logarithm = builder.call("log", apply("+", base, is_zero))
    power = builder.call("exp", apply("*", exponent, logarithm))
    power = apply("-", power, apply("*", is_zero, apply(">", exponent, 0)))
    is_undefined = apply("*", is_zero, apply("<", exponent, 0))
    return require_true(builder, power, apply("-", 1, is_undefined))
