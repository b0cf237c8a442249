"""fsspec's caches, read as the files that they are.

Their `cat_file` cannot count from the end of a file, where a shard's index is, and shows a file that another
call is still downloading.
"""

from __future__ import annotations

import asyncio
import os
import threading
from typing import Any

from zarr.storage import FsspecStore

from zshard._stores.keys import Keys


def is_cache(system: Any) -> bool:
    return any(kind.__name__ == "CachingFileSystem" for kind in type(system).__mro__)


class CachedKeys(Keys):
    """For a store whose file system wraps the blocking calls of a cache."""

    def __init__(self, store: FsspecStore) -> None:
        super().__init__(store)
        self._system = store.fs.sync_fs
        self._folder = f"{store.path.rstrip('/')}/" if store.path else ""
        self._absent = store.allowed_exceptions
        # The other caches keep one list of their files, which threads may not share.
        self._locks = [threading.Lock() for _ in range(64 if self._system.protocol == "simplecache" else 1)]

    async def get(self, key: str, start: int | None, stop: int | None) -> bytes | None:
        return await asyncio.to_thread(self._read, self._folder + key, slice(start, stop))

    def _read(self, path: str, part: slice) -> bytes | None:
        try:
            with self._locks[hash(path) % len(self._locks)], self._system.open(path, "rb") as file:
                span = range(file.seek(0, os.SEEK_END))[part]
                file.seek(span.start)
                return bytes(file.read(len(span)))
        except self._absent:
            return None
