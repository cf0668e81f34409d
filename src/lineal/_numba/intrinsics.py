"""Machine operations that Numba does not offer by name."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Callable[[Callable[..., Any]], Any] = _intrinsic
_DOUBLE, _INT, _INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


@intrinsic
def to_bits(typing: Any, x: Any) -> Any:
    return types.int64(types.float64), lambda c, builder, s, args: builder.bitcast(args[0], _INT)


@intrinsic
def from_bits(typing: Any, x: Any) -> Any:
    return types.float64(types.int64), lambda c, builder, s, args: builder.bitcast(args[0], _DOUBLE)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once (a fused multiply-add)."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, s, args: builder.fma(*args)


@intrinsic
def prefetch(typing: Any, pointer: Any, index: Any) -> Any:
    """Prefetch the cache line of pointer[index], which may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(pointer, types.int64), emit


@intrinsic
def get_pointer(typing: Any, array: Any, byte_offset: Any) -> Any:
    """Return a pointer to an array's data plus `byte_offset`, without reference counting."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        shifted = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        return builder.bitcast(shifted, data.type)

    return types.CPointer(array.dtype)(array, types.int64), emit


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of integers and pointers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[1])
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function_type.as_pointer()), values)

    return types.void(types.int64, arguments), emit
