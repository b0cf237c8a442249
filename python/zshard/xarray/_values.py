"""Storing the values of variables, in memory or in Dask's blocks. Dask is imported only for the latter."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray import Variable

import zshard
from zshard._blocks import aligned_blocks
from zshard._native import Array
from zshard.xarray._stored import AnyVariable

# How much of a lazy append is computed at a time.
BATCH_BYTES = 256 << 20

Corner = tuple[int, ...]


def is_lazy(variable: AnyVariable) -> bool:
    return variable.chunks is not None and hasattr(variable.data, "__dask_graph__")


@dataclasses.dataclass(frozen=True)
class Pending:
    """A Dask array that is yet to be stored, with its first element at `corner` of the array at `path`."""

    path: str
    corner: Corner
    values: Any


def box_at(corner: Corner, shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(corner, shape, strict=True))


def _aligned(values: Any, array: Array, corner: Corner) -> Any:
    box = [range(side.start, side.stop) for side in box_at(corner, values.shape)]
    return values.rechunk(aligned_blocks(values.chunks, array, box))


def store_later(group: zshard.Group, pending: Sequence[Pending], threads: int | None) -> Any:
    """A `Delayed` that stores all of `pending`, each shard once and by one task."""
    import dask.array
    from dask.delayed import delayed

    if not pending:
        return delayed(_done)(None)
    # Dask already runs a task on each core.
    arrays = [_array(group, item.path).with_options(threads=threads or 1) for item in pending]
    sources = [_aligned(item.values, array, item.corner) for item, array in zip(pending, arrays, strict=True)]
    regions: Any = [box_at(item.corner, item.values.shape) or None for item in pending]
    # In one graph, what several variables share is computed once.
    return delayed(_done)(dask.array.store(sources, arrays, regions=regions, lock=False, compute=False))


def _array(group: zshard.Group, path: str) -> Array:
    if not isinstance(array := group[path], Array):
        raise ValueError(f"{array.location} is a group, not an array")
    return array


def _done(stored: object) -> None:
    pass


def computed(variables: dict[str, AnyVariable]) -> dict[str, AnyVariable]:
    """`variables` in memory, if they are small enough to be computed together."""
    lazy = {name: variable for name, variable in variables.items() if is_lazy(variable)}
    if not lazy or sum(variable.nbytes for variable in lazy.values()) > BATCH_BYTES:
        return variables
    from dask.base import compute

    results = compute(*(variable.data for variable in lazy.values()))
    return variables | {
        name: Variable(lazy[name].dims, values) for name, values in zip(lazy, results, strict=True)
    }


def blocks(variable: AnyVariable, array: Array, corner: Corner) -> Iterator[tuple[Corner, NDArray[Any]]]:
    """The values of `variable` in pieces that share no shard, each with its place in `array`."""
    if not is_lazy(variable):
        yield corner, variable.values
        return
    from dask.base import compute

    values = _aligned(variable.data, array, corner)
    starts = (
        itertools.accumulate(axis[:-1], initial=at) for axis, at in zip(values.chunks, corner, strict=True)
    )
    corners, tasks = list(itertools.product(*starts)), values.to_delayed().ravel().tolist()
    step = max(1, BATCH_BYTES // max(1, int(np.prod(values.chunksize)) * values.itemsize))
    for first in range(0, len(tasks), step):
        yield from zip(corners[first : first + step], compute(*tasks[first : first + step]), strict=True)
