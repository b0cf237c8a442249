"""Lets the engine's threads call a store that is written in Python."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, cast

import zarr
from zarr.abc.store import Store
from zarr.core.sync import sync
from zarr.storage import MemoryStore

from zshard import _exit
from zshard._native import Source
from zshard._stores.keys import Keys, MemoryKeys

# For versions of zarr that have no settings for them, and for a store that no array of zarr's configures.
MAX_GAP = 1 << 20
MAX_REQUEST = 16 << 20
MAX_REQUESTS = 64

# A loop holds its tasks only weakly.
_tasks: set[asyncio.Task[None]] = set()

_exit.precede_imported_libraries()


async def _serve(request: Any, keys: Keys) -> None:
    try:
        request.finish(await request.start(keys))
    except Exception as error:
        request.fail(error)
    except BaseException:
        request.fail(RuntimeError("a call to the store was cancelled"))
        raise


class Bridge:
    """Runs the requests that have gathered on the loop that `find_loop` gives."""

    def __init__(
        self, keys: Keys, find_loop: Callable[[], asyncio.AbstractEventLoop], *, is_writable: bool
    ) -> None:
        self.keys = keys
        self.find_loop = find_loop
        self.is_writable = is_writable

    def ring(self, mailbox: Any) -> None:
        loop = self.find_loop()
        if asyncio._get_running_loop() is loop:
            raise RuntimeError("zshard cannot wait for a store on the event loop that runs that store")
        loop.call_soon_threadsafe(self._start, mailbox)

    def _start(self, mailbox: Any) -> None:
        for request in mailbox.take():
            task = asyncio.create_task(_serve(request, self.keys))
            _tasks.add(task)
            task.add_done_callback(_tasks.discard)


class MemoryBridge:
    """A `MemoryStore` never waits, so each thread runs its coroutines to their end without a loop."""

    def __init__(self, store: MemoryStore, *, is_writable: bool) -> None:
        self.keys = MemoryKeys(store)
        self.is_writable = is_writable

    def serve(self, request: Any) -> None:
        with contextlib.suppress(StopIteration):
            _serve(request, self.keys).send(None)


def zarrs_loop() -> asyncio.AbstractEventLoop:
    """The loop on zarr-python's own thread.

    A store's connections belong to the loop that first used it, which is this one if zarr-python did. And it
    runs while the caller's loop, such as a notebook's, is blocked.
    """
    return _loop_of(os.getpid())


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    async def running() -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    return sync(running())


def adapt_memory(store: MemoryStore, *, is_writable: bool) -> Source:
    return Source.adapter(MemoryBridge(store, is_writable=is_writable), "MemoryStore", 0, 4 << 10, 1 << 20)


def adapt(store: Store, config: Any, loop: asyncio.AbstractEventLoop | None) -> Source:
    """The store of an array of zarr-python's, which decides for itself when it may be written.

    Without a loop, it is a plain `MemoryStore`.
    """
    if loop is None:
        return adapt_memory(cast(MemoryStore, store), is_writable=True)
    gap = getattr(config, "sharding_coalesce_max_gap_bytes", MAX_GAP)
    size = getattr(config, "sharding_coalesce_max_bytes", MAX_REQUEST)
    requests = min(zarr.config.get("async.concurrency") or MAX_REQUESTS, MAX_REQUESTS)
    bridge = Bridge(Keys(store), lambda: loop, is_writable=True)
    return Source.adapter(bridge, type(store).__name__, requests, max(gap, 0), max(size, 1))
