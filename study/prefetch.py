"""Two processor instructions that Numba does not offer, for kernels that search large tables."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

WINDOW = 16


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading element `index` of a contiguous array taken as flat. Out of bounds it does nothing."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the data cache.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), emit


def _scan_window(typing_context: Any, keys: Any, start: Any, key: Any) -> Any:
    """How many of the WINDOW int32 keys from `start` come before the first that is `key` or negative."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(cgutils.int32_t, WINDOW)
        address = builder.bitcast(_address(context, builder, keys, arguments), vector.as_pointer())
        window, zeros = builder.load(address, align=4), vector(None)
        wanted = builder.insert_element(zeros, arguments[2], cgutils.int32_t(0))
        equal = builder.icmp_signed("==", window, builder.shuffle_vector(wanted, zeros, zeros))
        stops = builder.bitcast(
            builder.or_(equal, builder.icmp_signed("<", window, zeros)), ir.IntType(WINDOW)
        )
        return builder.zext(builder.cttz(stops, cgutils.false_bit), cgutils.intp_t)

    return types.intp(keys, types.intp, types.int32), emit


prefetch: Any = intrinsic(_prefetch)
scan_window: Any = intrinsic(_scan_window)
