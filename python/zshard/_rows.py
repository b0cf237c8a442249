"""Iteration over an array's first axis."""

from collections.abc import Iterator
from typing import Any

from zshard._native import Array

MAX_BYTES = 256 << 20


def rows(array: Array) -> Iterator[Any]:
    """Reads a chunk's depth of rows at a time, so that each chunk is decoded once if memory allows."""
    row_bytes = array.nbytes // max(len(array), 1)
    depth = array.chunks[0] if array.chunks else len(array)
    step = max(1, min(depth, MAX_BYTES // max(row_bytes, 1)))
    for start in range(0, len(array), step):
        yield from array[start : start + step]
