"""A SIMD vector of eight float64 lanes, as one value in compiled code.

The compiler vectorizes long loops well. A row of a matrix is short, and would spend most of its
time in the scalar remainder loop, so row kernels use explicit vectors with masked tails.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from lineal._numba.intrinsics import intrinsic

WIDTH = 8
_VECTOR, _INT32 = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)
_FLAGS = ("contract", "reassoc", "nsz")


class _SimdType(types.Type):  # type: ignore[misc]
    pass


_SIMD = _SimdType("Lanes")
register_model(_SimdType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _VECTOR))


def _emit_splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, WIDTH)(None))


def _emit_masked(builder: Any, ir_type: Any, pointer: Any, count: Any, value: Any = None) -> Any:
    """Emit a load or store of the first `count` lanes, which touches no memory beyond them."""
    lane_indices = ir.VectorType(count.type, WIDTH)([count.type(k) for k in range(WIDTH)])
    mask = builder.icmp_signed("<", lane_indices, _emit_splat(builder, count))
    operands = [builder.bitcast(pointer, ir_type.as_pointer()), _INT32(1), mask]
    arguments = [*operands, ir_type(None)] if value is None else [value, *operands]
    signature = ir.FunctionType(
        ir_type if value is None else ir.VoidType(), [argument.type for argument in arguments]
    )
    operation = "load" if value is None else "store"
    name = f"llvm.masked.{operation}.v{WIDTH}{ir_type.element.intrinsic_name}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _emit_width_branch(builder: Any, count: Any) -> Any:
    """Branch on whether all lanes are used: on many processors a mask is slow."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True)


@intrinsic
def load(typing: Any, pointer: Any, index: Any, count: Any) -> Any:
    """Return pointer[index : index + count] as float64, padded with zeros or cut to WIDTH."""
    is_float = isinstance(pointer.dtype, types.Float)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        ir_type = ir.VectorType(context.get_data_type(pointer.dtype), WIDTH)
        address, slot = builder.gep(args[0], [args[1]]), cgutils.alloca_once(builder, ir_type)
        with _emit_width_branch(builder, args[2]) as (full, partial):
            with full:
                vector_address = builder.bitcast(address, ir_type.as_pointer())
                builder.store(builder.load(vector_address, align=1), slot)
            with partial:
                builder.store(_emit_masked(builder, ir_type, address, args[2]), slot)
        loaded = builder.load(slot)
        if is_float:
            return loaded if ir_type == _VECTOR else builder.fpext(loaded, _VECTOR)
        return (builder.sitofp if pointer.dtype.signed else builder.uitofp)(loaded, _VECTOR)

    return _SIMD(pointer, types.int64, types.int64), emit


@intrinsic
def store(typing: Any, pointer: Any, index: Any, count: Any, value: Any) -> Any:
    """Set pointer[index : index + count], which is float64 or float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ir_type = ir.VectorType(context.get_data_type(pointer.dtype), WIDTH)
        narrowed = args[3] if ir_type == _VECTOR else builder.fptrunc(args[3], ir_type)
        address = builder.bitcast(builder.gep(args[0], [args[1]]), ir_type.as_pointer())
        with _emit_width_branch(builder, args[2]) as (full, partial):
            with full:
                builder.store(narrowed, address, align=1)
            with partial:
                _emit_masked(builder, ir_type, address, args[2], narrowed)

    return types.void(pointer, types.int64, types.int64, _SIMD), emit


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return _SIMD(types.float64), lambda context, builder, s, args: _emit_splat(builder, args[0])


@intrinsic
def sum_lanes(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [ir.DoubleType()(0), args[0]], fastmath=_FLAGS)

    return types.float64(_SIMD), emit


def _register_operator(
    operation: Callable[..., Any], instruction: str, flags: tuple[str, ...]
) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=flags)

        return _SIMD(_SIMD, _SIMD), emit

    overload(operation, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if a == b == _SIMD else None
    )


_register_operator(operator.add, "fadd", ("contract",))
_register_operator(operator.mul, "fmul", ("contract",))
_register_operator(operator.sub, "fsub", ())  # subtracting a column's shift must stay exact
