"""Plain arrays in an `.npz` file. A slash in a name puts the array in a namespace."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deliverycli.arrays import Arrays


def pack(arrays: Arrays) -> memoryview:
    """The arrays as an uncompressed `.npz` file, with the same bytes for the same arrays."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getbuffer()


def unpack(content: bytes) -> Arrays:
    """The arrays of an `.npz` file. Raises `ValueError` for anything that `pack` did not write."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > len(content):
                raise ValueError("it is compressed")
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        SyntaxError,
        MemoryError,
    ) as error:
        raise ValueError(f"it is not a file of arrays ({error})") from None


def within(arrays: Arrays, namespace: str) -> Arrays:
    """The arrays of a namespace, under the names that they have inside it."""
    prefix = f"{namespace}/"
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def stored(arrays: Arrays, name: str, dtype: Any, length: int | None = None) -> NDArray[Any]:
    """A finite, flat array of the given type and length; else ValueError."""
    require(name in arrays, name)
    array = arrays[name]
    require(array.dtype == dtype and array.ndim == 1 and length in (None, len(array)), name)
    require(array.dtype.kind != "f" or bool(np.isfinite(array).all()), name)
    return array


def require(sound: bool, name: str) -> None:
    if not sound:
        raise ValueError(f"its array {name!r} is missing or damaged")
