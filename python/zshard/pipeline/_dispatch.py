"""Decides whether a batch goes to the engine, or back to zarr-python."""

from __future__ import annotations

import collections
import json
from collections.abc import Mapping
from typing import Any

from zarr.core.buffer import cpu
from zarr.storage import StorePath

from zshard._native import UnsupportedError
from zshard.pipeline._batch import Batch, DeclinedError, Key, assemble
from zshard.pipeline._engine import Engine
from zshard.pipeline._grid import grid_of
from zshard.pipeline._limit import is_kept_by_engine
from zshard.pipeline._metadata import document, wants_another_order

calls: collections.Counter[str] = collections.Counter()


class Dispatcher:
    """Makes an array's engine on first use, since only a batch tells where the array is."""

    def __init__(self, metadata: Any, options: Mapping[str, Any]) -> None:
        self._metadata = metadata
        self._options = dict(options)
        self._engine: Engine | None = None
        self._resized: dict[str, Any] = {}
        self._lacking: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Dispatcher, (self._metadata, self._options)

    async def find_for_write(self, batch: Batch, drop_axes: tuple[int, ...]) -> tuple[Engine, Key] | None:
        if wants_another_order(self._metadata):
            calls["subchunk_write_order is not Morton order"] += 1
            return None
        return await self.find(batch, drop_axes)

    async def find(self, batch: Batch, drop_axes: tuple[int, ...]) -> tuple[Engine, Key] | None:
        """The engine and what to ask of it, or None to leave the batch to zarr."""
        try:
            engine = await self._engine_for(batch)
            key = assemble(batch, engine.grid, drop_axes)
        except DeclinedError as reason:
            calls[str(reason)] += 1
            return None
        calls["zshard"] += 1
        return engine, key

    async def _engine_for(self, batch: Batch) -> Engine:
        location, spec = batch[0][:2]
        if self._lacking:
            raise DeclinedError(self._lacking)
        if not isinstance(location, StorePath):
            raise DeclinedError("the chunks are not in a store")
        if not issubclass(spec.prototype.nd_buffer, cpu.NDBuffer):
            raise DeclinedError("the buffers are not in main memory")
        if not is_kept_by_engine(self._metadata, spec):
            raise DeclinedError("a chunk may pass max_decompressed_nbytes")
        engine = self._engine
        if engine is None or not engine.serves(location):
            engine = self._start(location, spec)
        if not engine.grid.describes(batch):
            # A resize bypasses the pipeline, and extends a rectilinear grid.
            await self._reload(StorePath(location.store, engine.grid.folder(location.path)))
            engine = self._start(location, spec)
            if not engine.grid.describes(batch):
                raise DeclinedError("the chunks do not match the stored metadata")
        return engine

    def _start(self, location: StorePath, spec: Any) -> Engine:
        try:
            described = document(self._metadata) | self._resized
            grid = grid_of(self._metadata, described)
            self._engine = engine = Engine(described, grid, self._options, location, spec.config)
        except UnsupportedError as error:
            self._lacking = str(error)
            raise DeclinedError(self._lacking) from None
        return engine

    async def _reload(self, folder: StorePath) -> None:
        if self._metadata.zarr_format == 3 and (stored := await (folder / "zarr.json").get()) is not None:
            fresh = json.loads(stored.to_bytes())
            self._resized = {name: fresh[name] for name in ("shape", "chunk_grid")}
