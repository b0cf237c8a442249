"""Where an array's files begin and end, for libraries that cut work into blocks."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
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


def aligned_blocks(
    blocks: Sequence[Sequence[int]], array: Array, box: Sequence[range]
) -> tuple[tuple[int, ...], ...]:
    """Lengths near those of `blocks`, which fill `box` of `array`, such that no shard is in two blocks."""
    return tuple(map(_aligned, blocks, block_lengths(array), box))


def _aligned(blocks: Sequence[int], shards: int | tuple[int, ...], span: range) -> tuple[int, ...]:
    """Moves each cut between `blocks`, which fill `span`, back to the start of its shard."""
    cuts = [span.start + end for end in itertools.accumulate(blocks[:-1])]
    if isinstance(shards, int):
        moved = {cut - cut % shards for cut in cuts}
    else:
        starts = [0, *itertools.accumulate(shards)]
        moved = {starts[bisect.bisect_right(starts, cut) - 1] for cut in cuts}
    edges = [
        span.start,
        *sorted(cut for cut in moved if span.start < cut < span.stop),
        span.start + len(span),
    ]
    return tuple(stop - start for start, stop in itertools.pairwise(edges))
