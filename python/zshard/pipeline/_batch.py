"""Puts back together the selection that zarr-python cut into one piece a chunk.

The engine splits a selection far faster than it could follow a list of pieces.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from zshard.pipeline._grid import Grid

# A piece is its chunk's location and spec, its place in the chunk and in the buffer, and whether it is whole.
Batch: TypeAlias = Sequence[tuple[Any, Any, Any, Any, bool]]


class Key(NamedTuple):
    """What indexes the whole array."""

    items: tuple[Any, ...]
    kind: str  # "box", "outer" or "points"


class DeclinedError(Exception):
    """Why a batch is left to zarr's own pipeline."""


def assemble(batch: Batch, grid: Grid, drop_axes: tuple[int, ...]) -> Key:
    """The one selection whose result is the whole of the batch's buffer."""
    _, _, in_chunk, in_buffer, _ = batch[0]
    if not grid.rank:
        return Key((), "outer")
    if not isinstance(in_chunk, tuple) or len(in_chunk) != grid.rank:
        raise DeclinedError("the batch is not one selection")
    if not isinstance(in_buffer, tuple):
        return Key(_points(batch, grid), "points")
    box = None if drop_axes else _box(batch, grid)
    return Key(_product(batch, grid, drop_axes), "outer") if box is None else Key(box, "box")


def _box(batch: Batch, grid: Grid) -> tuple[Any, ...] | None:
    """Integers and slices follow from two corners, however many chunks lie between."""
    (location, _, firsts, in_buffer, _), last = batch[0], batch[-1]
    lows = grid.coordinates(location.path)
    highs = lows if len(batch) == 1 else grid.coordinates(last[0].path)
    items: list[Any] = []
    count = 1
    for axis, (first, final, low, high) in enumerate(zip(firsts, last[2], lows, highs, strict=True)):
        if isinstance(first, np.ndarray):
            return None
        if isinstance(first, slice):
            items.append(_span(grid, axis, (low, first), (high, final)))
        else:
            items.append(grid.offset(axis, low) + first)
        count *= high - low + 1
    return tuple(items) if count == len(batch) and not any(part.start for part in in_buffer) else None


def _span(grid: Grid, axis: int, first: tuple[int, slice], last: tuple[int, slice]) -> slice:
    start, _, step = first[1].indices(grid.edge(axis, first[0]))
    stop = last[1].indices(grid.edge(axis, last[0]))[1]
    return slice(grid.offset(axis, first[0]) + start, grid.offset(axis, last[0]) + stop, step)


def _product(batch: Batch, grid: Grid, drop_axes: tuple[int, ...]) -> tuple[Any, ...]:
    """Each axis has its own list, in pieces that every row of chunks repeats."""
    columns = zip(*(grid.coordinates(entry[0].path) for entry in batch), strict=True)
    lines = [dict(zip(column, batch, strict=True)) for column in columns]
    if math.prod(map(len, lines)) != len(batch):
        raise DeclinedError("the batch is not one selection")
    items: list[Any] = []
    kept = 0
    for axis, line in enumerate(lines):
        pieces = sorted((chunk, entry[2][axis]) for chunk, entry in line.items())
        chunk, first = pieces[0]
        if axis in drop_axes or not isinstance(first, slice | np.ndarray):
            items.append(grid.offset(axis, chunk) + np.asarray(first).item())
            continue
        if isinstance(first, slice):
            items.append(_span(grid, axis, pieces[0], pieces[-1]))
        else:
            indices = np.concatenate([grid.offset(axis, chunk) + _indices(piece) for chunk, piece in pieces])
            places = _places([line[chunk][3][kept] for chunk, _ in pieces])
            items.append(_compact(_ordered(indices, places)))
        kept += 1
    return tuple(items)


def _points(batch: Batch, grid: Grid) -> tuple[NDArray[np.intp], ...]:
    locations, _, in_chunks, in_buffers, _ = zip(*batch, strict=True)
    chunks = np.array([grid.coordinates(location.path) for location in locations])
    counts = [len(in_chunk[0]) for in_chunk in in_chunks]
    places = _places(in_buffers)
    return tuple(
        _ordered(np.concatenate(column) + np.repeat(grid.offsets(axis, chunks[:, axis]), counts), places)
        for axis, column in enumerate(zip(*in_chunks, strict=True))
    )


def _indices(piece: NDArray[Any]) -> NDArray[np.intp]:
    return np.flatnonzero(piece) if piece.dtype == bool else piece.ravel()


def _places(pieces: Sequence[Any]) -> NDArray[np.intp] | None:
    """Where the indices go in the buffer; None if they are in order."""
    return None if isinstance(pieces[0], slice) else np.concatenate(pieces, axis=None)


def _ordered(indices: NDArray[np.intp], places: NDArray[np.intp] | None) -> NDArray[np.intp]:
    if places is None:
        return indices
    ordered = np.empty_like(indices)
    ordered[places] = indices
    return ordered


def _compact(indices: NDArray[np.intp]) -> NDArray[np.intp] | slice:
    """zarr spells out the slices beside a list, and the engine copies a slice in runs."""
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    if step > 0 and (np.diff(indices) == step).all():
        return slice(int(indices[0]), int(indices[-1]) + 1, step)
    return indices


def array_ends(batch: Batch, grid: Grid) -> list[int | None]:
    """The length of each axis on which a whole piece ends inside its chunk, as only the array's edge does."""
    last = next((entry for entry in reversed(batch) if entry[4]), None)
    ends: list[int | None] = [None] * grid.rank
    if last is None:
        return ends
    for axis, (chunk, piece) in enumerate(zip(grid.coordinates(last[0].path), last[2], strict=True)):
        edge = grid.edge(axis, chunk)
        if isinstance(piece, slice) and (stop := piece.indices(edge)[1]) < edge:
            ends[axis] = grid.offset(axis, chunk) + stop
    return ends
