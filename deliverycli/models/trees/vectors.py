"""Vector operations that numba has no name for, written as LLVM intrinsics for the trees' kernels.

Each `_name` returns a signature and its code generator; kernels call it as `name`, without the first
argument.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32
"""Items in the vectors below. LLVM picks each machine's instructions for them."""

TILE = 512
"""Rows that go down a tree together: enough to keep the vector units busy, and few enough for registers."""

_WIDEST = 64
"""Bytes in any machine's widest vector."""
_BYTE, _INT = ir.IntType(8), ir.IntType(32)
_BYTES = ir.VectorType(_BYTE, LANES)
_TILE = ir.ArrayType(ir.VectorType(_BYTE, _WIDEST), TILE // _WIDEST)


class _Labels(types.Type):
    """A byte for each row of a tile. Unlike an array, it can stay in registers."""


_LABELS = _Labels("labels")
register_model(_Labels)(lambda manager, kind: models.PrimitiveModel(manager, kind, _TILE))


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [position])


def _vector_pointer(builder: Any, address: Any, item: Any, count: int = LANES) -> Any:
    return builder.bitcast(address, ir.VectorType(item, count).as_pointer())


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, count)(None))


def _less(builder: Any, item_type: Any, left: Any, right: Any) -> Any:
    compare = builder.fcmp_ordered if isinstance(item_type, types.Float) else builder.icmp_unsigned
    return compare("<", left, right)


def _count_below(_: Any, array: Any, start: Any, limit: Any) -> Any:
    """How many of `array[start : start + LANES]`, floats or unsigned, are below `limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _address(context, builder, array, *arguments[:2])
        values = builder.load(_vector_pointer(builder, first, arguments[2].type), align=1)
        below = _less(builder, array.dtype, values, _broadcast(builder, arguments[2], LANES))
        return builder.zext(builder.ctpop(builder.bitcast(below, ir.IntType(LANES))), ir.IntType(64))

    return types.int64(array, types.int64, array.dtype), generate


def _zero_labels(_: Any) -> Any:
    """A tile of labels that are all 0."""
    return _LABELS(), lambda *_: _TILE(None)


def _relabelled(_: Any, labels: Any, codes: Any, cut: Any, old: Any, new: Any) -> Any:
    """The labels with `old` replaced by `new`, which is higher, wherever `codes[:TILE]` is above `cut`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cuts, olds, news = (_broadcast(builder, each, _WIDEST) for each in arguments[2:])
        first = _address(context, builder, codes, arguments[1], _INT(0))
        first = _vector_pointer(builder, first, arguments[2].type, _WIDEST)
        after = _TILE(None)
        for number, before in enumerate(cgutils.unpack_tuple(builder, arguments[0], _TILE.count)):
            above = _less(
                builder, codes.dtype, cuts, builder.load(builder.gep(first, [_INT(number)]), align=1)
            )
            moves = builder.and_(above, builder.icmp_unsigned("==", before, olds))
            # Given `news` itself, LLVM would make that vector anew each time.
            moved = builder.select(builder.icmp_unsigned("<", before, news), news, before)
            after = builder.insert_value(after, builder.select(moves, moved, before), number)
        return after

    return _LABELS(labels, codes, codes.dtype, types.uint8, types.uint8), generate


def _store_labels(_: Any, labels: Any, array: Any) -> Any:
    """Write a tile of labels to `array[:TILE]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = _address(context, builder, array, arguments[1], _INT(0))
        builder.store(arguments[0], builder.bitcast(first, _TILE.as_pointer()), align=1)

    return types.void(labels, array), generate


def _look_up_bits(_: Any, bits: Any, codes: Any, start: Any, found: Any) -> Any:
    """Set `found[start : start + LANES]` to the bits, of 256, that the same slice of `codes` names."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source = _address(context, builder, bits, arguments[0], _INT(0))
        table = builder.load(_vector_pointer(builder, source, _BYTE), align=1)
        first = _address(context, builder, codes, *arguments[1:3])
        names = builder.load(_vector_pointer(builder, first, context.get_value_type(codes.dtype)), align=1)
        if isinstance(codes.dtype, types.Float):
            names = builder.fptoui(names, _BYTES)
        places, picked = builder.lshr(names, _BYTES([3] * LANES)), _BYTES(None)
        for lane in map(_INT, range(LANES)):
            byte = builder.extract_element(table, builder.extract_element(places, lane))
            picked = builder.insert_element(picked, byte, lane)
        shifted = builder.lshr(picked, builder.and_(names, _BYTES([7] * LANES)))
        target = _address(context, builder, found, arguments[3], arguments[2])
        flags, item = builder.and_(shifted, _BYTES([1] * LANES)), context.get_value_type(found.dtype)
        if isinstance(found.dtype, types.Float):
            flags = builder.uitofp(flags, ir.VectorType(item, LANES))
        builder.store(flags, _vector_pointer(builder, target, item), align=1)

    return types.void(bits, codes, types.int64, found), generate


def _prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading `array.flat[position]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item = builder.bitcast(_address(context, builder, array, *arguments), _BYTE.as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [item.type, _INT, _INT, _INT])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [item.type], shape)
        builder.call(instruction, [item, _INT(0), _INT(3), _INT(1)])  # To read, into every level, as data.

    return types.void(array, types.int64), generate


count_below: Any = intrinsic(_count_below)
zero_labels: Any = intrinsic(_zero_labels)
relabelled: Any = intrinsic(_relabelled)
store_labels: Any = intrinsic(_store_labels)
look_up_bits: Any = intrinsic(_look_up_bits)
prefetch: Any = intrinsic(_prefetch)
