"""Processor instructions that Numba does not expose, in LLVM's portable form. Call them from kernels only."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

STRIDE = 64
_instruction: Callable[[Callable], Any] = intrinsic


@_instruction
def prefetch(_: Any, address: Any) -> tuple[Any, Callable]:
    """Start loading an address into the cache, without waiting for it."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return types.void(types.uint64), generate


@_instruction
def matches(_: Any, address: Any, byte: Any) -> tuple[Any, Callable]:
    """A word whose bit j tells whether the j-th of the `STRIDE` bytes at `address` equals `byte`."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector, lane = ir.VectorType(ir.IntType(8), STRIDE), ir.IntType(32)
        loaded = builder.load(builder.inttoptr(arguments[0], vector.as_pointer()), align=1, typ=vector)
        single = builder.insert_element(vector(None), arguments[1], lane(0))
        repeated = builder.shuffle_vector(single, single, ir.VectorType(lane, STRIDE)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, repeated), ir.IntType(STRIDE))

    return types.uint64(types.uint64, types.uint8), generate


@_instruction
def lowest_bit(_: Any, word: Any) -> tuple[Any, Callable]:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.uint64), lambda _c, builder, _s, words: builder.cttz(words[0], ir.IntType(1)(0))


@_instruction
def bit_count(_: Any, word: Any) -> tuple[Any, Callable]:
    return types.int64(types.uint64), lambda _c, builder, _s, words: builder.ctpop(words[0])
