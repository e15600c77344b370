"""MATLAB .mat files."""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

lazy from scipy.io import loadmat

from ..base.errors import InputError
from ..base.files import MEGABYTE
from .structured import create_document_table
from .table import MAX_UNPACKED_MB, Table, check_cell_count

# Codes of the MAT-file format, version 5.
_HEADER_SIZE = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_SPARSE, _OPAQUE = 5, 17
_PLAIN_CLASSES = range(4, 16)  # text, sparse matrices and numbers
_COMPLEX_FLAG = 0x800


def read_mat(path: Path) -> Table:
    try:
        _check_structure(path)
        with path.open("rb") as file:
            variables = loadmat(file, simplify_cells=True)
    except InputError:
        raise
    except Exception as error:  # SciPy raises built-in exception types
        raise InputError(f"{path}: not a complete MAT-file ({error}); save it again") from None
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    return create_document_table(path, variables)


def _check_structure(path: Path) -> None:
    """Reject a file that would crash SciPy's reader, or exhaust the memory."""
    data = memoryview(path.read_bytes())
    if bytes(data[:10]) == b"MATLAB 7.3":
        raise InputError(
            f"{path}: MAT-file version 7.3 is not supported; in MATLAB, save it with -v7"
        )
    if 0 in data[:4]:  # version 4, which is not compressed
        return
    order, remaining_size, cell_count = "<>"[data[126] == ord("M")], MAX_UNPACKED_MB * MEGABYTE, 0
    for code, content in _iterate_elements(data[_HEADER_SIZE:], order):
        if code == _COMPRESSED:
            unpacked = memoryview(zlib.decompressobj().decompress(content, remaining_size + 1))
            if (remaining_size := remaining_size - len(unpacked)) < 0:
                raise InputError(f"{path}: unpacks to more than {MAX_UNPACKED_MB} MB; split it")
            [(code, content)] = _iterate_elements(unpacked, order)
        cell_count += _count_cells(content, order)
        check_cell_count(path, cell_count)


def _iterate_elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type code and the content of each data element."""
    while data:
        code, size = struct.unpack_from(f"{order}II", data)
        start, end = 8, 8 + size + (0 if code == _COMPRESSED else -size % 8)
        if code >> 16:  # up to four bytes, packed into the tag
            code, size, start, end = code & 0xFFFF, code >> 16, 4, 8
        if start + size > min(end, len(data)):
            raise ValueError("an element is truncated")
        yield code, data[start : start + size]
        data = data[end:]


def _count_cells(matrix: memoryview, order: str) -> int:
    """Return the number of values in a matrix element, and raise ValueError if it is malformed."""
    if not (elements := list(_iterate_elements(matrix, order))):
        return 0
    flags = struct.unpack_from(f"{order}I", elements[0][1])[0]
    array_class, children = flags & 0xFF, [content for code, content in elements if code == _MATRIX]
    data_count = sum(code in _DATA_TYPES for code, _ in elements)
    cell_count, is_valid = (
        0,
        len(elements[0][1]) == 8 and data_count + len(children) == len(elements),
    )
    if array_class not in (_SPARSE, _OPAQUE):
        shape = struct.unpack(f"{order}{len(elements[1][1]) // 4}I", elements[1][1])
        cell_count = math.prod(shape)
        is_valid &= cell_count <= len(matrix)
    if array_class in _PLAIN_CLASSES:  # flags, shape, name, indices if sparse, and values
        expected_count = 4 + 2 * (array_class == _SPARSE) + bool(flags & _COMPLEX_FLAG)
        is_valid &= data_count == len(elements) == expected_count
    if not is_valid:
        raise ValueError("an array is malformed")
    return cell_count + sum(_count_cells(child, order) for child in children)
