"""Matrix products and Cholesky's factorisation, with every sum in a fixed order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from deliverycli.arrays import Floats
from deliverycli.kernels.compiling import kernel

Matrix = NDArray[Any]

# A tile is the part of a product that is summed in registers. Its shape changes the speed, and no result.
TILE_ROWS = 4
TILE_BYTES = 128
_LANES = TILE_BYTES // 8  # doubles across a tile
PANEL = 64
"""Rows that are eliminated together."""

_INT = ir.IntType(32)
_LONG = ir.IntType(64)


def _add_product(_: Any, left: Any, right: Any, out: Any) -> Any:
    """`out += left @ right`. `out` is whole tiles, and its rows and those of `right` are contiguous."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args, arguments, strict=True)
        a, b, c = (context.make_array(kind)(context, builder, array) for kind, array in arrays)
        lanes = 8 * TILE_BYTES // out.dtype.bitwidth
        item = context.get_value_type(out.dtype)
        vector = ir.VectorType(item, lanes)

        def at(array: Any, row: Any, column: Any, kind: Any) -> Any:
            down, across = cgutils.unpack_tuple(builder, array.strides)
            offset = builder.add(builder.mul(row, down), builder.mul(column, across))
            start = builder.bitcast(array.data, cgutils.voidptr_t)
            return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

        height, width = cgutils.unpack_tuple(builder, c.shape)
        sums = [cgutils.alloca_once(builder, vector) for _ in range(TILE_ROWS)]
        with (
            cgutils.for_range_slice(builder, _LONG(0), width, _LONG(lanes)) as (column, _),
            cgutils.for_range_slice(builder, _LONG(0), height, _LONG(TILE_ROWS)) as (top, _),
        ):
            rows = [builder.add(top, _LONG(row)) for row in range(TILE_ROWS)]
            for row, total in zip(rows, sums, strict=True):
                builder.store(builder.load(at(c, row, column, vector), align=1), total)
            with cgutils.for_range(builder, builder.extract_value(a.shape, 1)) as inner:
                strip = builder.load(at(b, inner.index, column, vector), align=1)
                for row, total in zip(rows, sums, strict=True):
                    factor = builder.load(at(a, row, inner.index, item))
                    factor = builder.insert_element(vector(None), factor, _INT(0))
                    factor = builder.shuffle_vector(factor, factor, ir.VectorType(_INT, lanes)(None))
                    builder.store(builder.fadd(builder.load(total), builder.fmul(factor, strip)), total)
            for row, total in zip(rows, sums, strict=True):
                builder.store(builder.load(total), at(c, row, column, vector), align=1)

    return types.void(left, right, out), generate


add_product: Any = intrinsic(_add_product)


@kernel
def _accumulate(left: Matrix, right: Matrix, out: Matrix) -> None:
    add_product(left, right, out)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: Any) -> Matrix:
    """Zeros that start on a cache line: a vector that straddles two takes twice as long to load."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    space = np.zeros(size + TILE_BYTES, np.uint8)
    start = -space.ctypes.data % TILE_BYTES
    return space[start : start + size].view(dtype).reshape(shape)


def padded(matrix: Matrix, rows: int, columns: int) -> Matrix:
    """A copy, with zeros below and to the right."""
    larger = aligned((rows, columns), matrix.dtype)
    larger[: len(matrix), : matrix.shape[1]] = matrix
    return larger


def product(left: Matrix, right: Matrix) -> Matrix:
    """`left @ right`. Each row of the result has the same bits whichever rows come with it."""
    (rows, inner), columns = left.shape, right.shape[1]
    height, width = round_up(rows, TILE_ROWS), round_up(columns, TILE_BYTES // left.itemsize)
    out = aligned((height, width), left.dtype)
    if height > rows or not (left.flags.c_contiguous and left.flags.writeable):
        left = padded(left, height, inner)
    _accumulate(left, padded(right, inner, width), out)
    return np.ascontiguousarray(out[:rows, :columns])


class Cholesky:
    """Solves `matrix @ x = target` by factorising a positive definite matrix as `U.T @ U`.

    `inverse` needs `inverts`, which takes about twice the work and memory.
    """

    def __init__(self, matrix: Floats, target: Floats, inverts: bool) -> None:
        self._rows = rows = len(matrix)
        self._size = size = round_up(rows, _LANES)
        # Eliminating [matrix, target, identity] leaves [U, U.T \ target, the inverse of U.T].
        self._work = work = padded(matrix, size, size + _LANES + (size if inverts else 0))
        work[range(rows, size), range(rows, size)] = 1
        work[:rows, size] = target
        if inverts:
            np.fill_diagonal(work[:, size + _LANES :], 1)
        _blocked_cholesky(work, aligned((PANEL, size + PANEL + _LANES), np.float64), np.empty((size, PANEL)))

    def solution(self) -> Floats:
        found = self._work[:, self._size].copy()
        _back_substitute(self._work, found)
        return found[: self._rows]

    def inverse(self) -> Floats:
        found = aligned((self._size, self._size + _LANES), np.float64)
        _add_gram(self._work, found)
        return np.ascontiguousarray(found[: self._rows, : self._rows])


@kernel
def _blocked_cholesky(work: Floats, panel: Floats, negated: Floats) -> None:
    """Factorise the square at the left of `work` in place, and apply the same steps to the rest."""
    size = len(work)
    for top in range(0, size, PANEL):
        height = min(PANEL, size - top)
        width = min(work.shape[1], size + _LANES + top + height) - top  # Further right, all is still zero.
        for row in range(height):
            own, stored = panel[row], work[top + row, top:]
            for column in range(width):
                own[column] = stored[column]
            for earlier in range(row):
                above = panel[earlier]
                factor = above[row]
                for column in range(width):
                    own[column] -= factor * above[column]
            scale = 1 / np.sqrt(own[row])
            for column in range(width):
                own[column] *= scale
                stored[column] = own[column]
        for column in range(height, size - top):
            for row in range(height):
                negated[column, row] = -panel[row, column]
        for start in range(height, size - top, _LANES):
            below = work[top + start : top + start + _LANES, top + start : top + width]
            add_product(negated[start : start + _LANES], panel[:, start:width], below)


@kernel
def _back_substitute(work: Floats, values: Floats) -> None:
    """Solve `U @ x = values` in place, for the upper triangle U of `work`."""
    for row in range(len(values) - 1, -1, -1):
        rest = values[row]
        for column in range(row + 1, len(values)):
            rest -= work[row, column] * values[column]
        values[row] = rest / work[row, row]


@kernel
def _add_gram(work: Floats, out: Floats) -> None:
    """Add `root.T @ root` to `out`, for the lower triangular root at the right of `work`."""
    size = len(work)
    for top in range(0, size, PANEL):
        end = min(top + PANEL, size)
        panel = work[top:end, size + _LANES : size + _LANES + end]
        add_product(panel.T, panel, out[:end, :end])
