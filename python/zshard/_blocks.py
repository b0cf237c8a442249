"""Where an array's files begin and end, for libraries that cut work into blocks."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from zshard._native import Array


def block_lengths(array: Array) -> tuple[int | tuple[int, ...], ...]:
    """For each axis, the length of a shard (without shards, of a chunk), or their lengths if they differ."""
    return tuple(
        runs[0][0] if len(runs) == 1 else _clipped(runs, length)
        for runs, length in zip(array._grid(), array.shape, strict=True)
    )


def _clipped(edges: list[Any], length: int) -> tuple[int, ...]:
    """A rectilinear grid may reach past the end of its array."""
    starts = itertools.takewhile(lambda start: start < length, itertools.accumulate(expanded(edges)))
    return tuple(stop - start for start, stop in itertools.pairwise([0, *starts, length]))


def expanded(edges: list[Any]) -> Iterator[int]:
    """The lengths along one axis of a rectilinear grid, whose metadata may give them as (length, count)."""
    for edge in edges:
        yield from [edge] if isinstance(edge, int) else itertools.repeat(*edge)
