"""Lets the engine's threads call a store that is written in Python."""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Coroutine
from typing import Any, TypeVar, cast

import zarr
from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, cpu
from zarr.storage import MemoryStore

from zshard._native import Source

T = TypeVar("T")

# For versions of zarr that have no settings for them.
MAX_GAP = 1 << 20
MAX_REQUEST = 16 << 20
# When `async.concurrency` sets no limit.
MAX_CONCURRENCY = 64


class Bridge:
    """Runs a store's coroutines on `loop` and waits, so the loop's own thread must not call it."""

    def __init__(self, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self.store = store
        self.loop = loop

    def get(self, key: str, start: int | None, stop: int | None) -> Any:
        return _bytes(self._wait(self.store.get(key, cpu.buffer_prototype, _request(start, stop))))

    def set(self, key: str, value: bytes) -> None:
        self._wait(self.store.set(key, cpu.Buffer.from_bytes(value)))

    def delete(self, key: str) -> None:
        self._wait(self.store.delete(key))

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(call, self.loop)
        # A loop that closes under a cancelled call never answers, and this thread may hold a key's lock.
        while not concurrent.futures.wait([future], timeout=1).done:
            if self.loop.is_closed():
                raise RuntimeError("the event loop was closed during a call to its store")
        return future.result()


class MemoryBridge:
    """A `MemoryStore` never waits, so any thread calls it directly."""

    def __init__(self, store: MemoryStore) -> None:
        self.store = store

    def get(self, key: str, start: int | None, stop: int | None) -> Any:
        request = _request(start, stop)
        return _bytes(self.store.get_sync(key, prototype=cpu.buffer_prototype, byte_range=request))

    def set(self, key: str, value: bytes) -> None:
        self.store.set_sync(key, cpu.Buffer.from_bytes(value))

    def delete(self, key: str) -> None:
        self.store.delete_sync(key)


def adapt(store: Store, config: Any, loop: asyncio.AbstractEventLoop | None) -> Source:
    """`store` as a source. Without a loop, it is a plain `MemoryStore`."""
    gap = getattr(config, "sharding_coalesce_max_gap_bytes", MAX_GAP)
    size = getattr(config, "sharding_coalesce_max_bytes", MAX_REQUEST)
    name = type(store).__name__
    if loop is None:
        return Source.adapter(MemoryBridge(cast(MemoryStore, store)), name, 0, 4 << 10, 1 << 20)
    requests = min(zarr.config.get("async.concurrency") or MAX_CONCURRENCY, MAX_CONCURRENCY)
    return Source.adapter(Bridge(store, loop), name, requests, max(gap, 0), max(size, 1))


def _request(start: int | None, stop: int | None) -> ByteRequest | None:
    if start is None:
        return None
    return SuffixByteRequest(-start) if stop is None else RangeByteRequest(start, stop)


def _bytes(value: Buffer | None) -> Any:
    return None if value is None else value.as_numpy_array().view("B")
