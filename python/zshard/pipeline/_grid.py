"""Where a chunk lies, given its key."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zshard._blocks import expanded

# A resize bypasses the pipeline, so the engine is told of an array that no selection can leave.
ENDLESS = 1 << 62


class Grid:
    """The chunks, or the shards, of an array whose chunks all have one shape."""

    def __init__(self, metadata: Any, edges: tuple[int, ...]) -> None:
        self.rank = len(metadata.shape)
        self.shape = [ENDLESS] * self.rank
        self._edges = edges
        self._encode = metadata.encode_chunk_key
        is_v2 = metadata.zarr_format == 2
        self._separator = metadata.dimension_separator if is_v2 else metadata.chunk_key_encoding.separator

    def coordinates(self, path: str) -> list[int]:
        if not self.rank:
            return []
        parts = path.replace(".", "/") if self._separator == "." else path
        return [int(part) for part in parts.rsplit("/", self.rank)[-self.rank :]]

    def folder(self, path: str) -> str:
        """The array's own path, given that of one of its chunks."""
        return path.removesuffix(self._encode(tuple(self.coordinates(path))))

    def edge(self, axis: int, chunk: int) -> int:
        return self._edges[axis]

    def offset(self, axis: int, chunk: int) -> int:
        return chunk * self._edges[axis]

    def offsets(self, axis: int, chunks: NDArray[np.intp]) -> NDArray[np.intp]:
        return chunks * self._edges[axis]

    def describes(self, batch: Any) -> bool:
        """Whether the batch's chunks have the shapes that this grid gives them."""
        return bool(batch[0][1].shape == self._edges)


class RectilinearGrid(Grid):
    """A grid with a list of lengths for each axis. A resize adds to the lists."""

    def __init__(self, metadata: Any, chunk_shapes: list[Any]) -> None:
        super().__init__(metadata, ())
        self._axes: list[int | list[int]] = [
            edges if isinstance(edges, int) else [0, *itertools.accumulate(expanded(edges))]
            for edges in chunk_shapes
        ]
        self.shape = [ENDLESS if isinstance(starts, int) else starts[-1] for starts in self._axes]

    def edge(self, axis: int, chunk: int) -> int:
        return self.offset(axis, chunk + 1) - self.offset(axis, chunk)

    def offset(self, axis: int, chunk: int) -> int:
        starts = self._axes[axis]
        return chunk * starts if isinstance(starts, int) else starts[chunk]

    def offsets(self, axis: int, chunks: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.array([self.offset(axis, chunk) for chunk in chunks.tolist()], np.intp)

    def describes(self, batch: Any) -> bool:
        try:
            return all(
                spec.shape == tuple(map(self.edge, range(self.rank), self.coordinates(location.path)))
                for location, spec, *_ in batch
            )
        except IndexError:
            return False


def grid_of(metadata: Any, document: dict[str, Any]) -> Grid:
    if metadata.zarr_format == 2:
        return Grid(metadata, tuple(document["chunks"]))
    grid = document["chunk_grid"]["configuration"]
    if "chunk_shape" in grid:
        return Grid(metadata, tuple(grid["chunk_shape"]))
    return RectilinearGrid(metadata, grid["chunk_shapes"])
