"""A codec pipeline that sends zarr-python's reads and writes through zshard.

zarr.config.set({"codec_pipeline.path": "zshard.pipeline.Pipeline"})
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import zarr
from zarr.core.array import create_codec_pipeline
from zarr.core.codec_pipeline import BatchedCodecPipeline

from zshard.pipeline._dispatch import Dispatcher, calls

__all__ = ["Pipeline", "call_counts"]


def call_counts() -> collections.Counter[str]:
    """This process's reads and writes: under "zshard", or under the reason why zarr did them itself."""
    return calls.copy()


@dataclasses.dataclass(frozen=True)
class Pipeline(BatchedCodecPipeline):
    """Reads and writes with zshard. It extends zarr's own pipeline, which serves what zshard lacks.

    The mapping `codec_pipeline.zshard` in zarr's configuration holds options of `zshard.open`, and is read
    when an array is opened. `sync` is False by default, as in zarr's `LocalStore`.
    """

    # None in a pipeline made from codecs alone, as the sharding codec does for the inside of a shard.
    _dispatcher: Dispatcher | None = dataclasses.field(default=None, compare=False, repr=False)

    @classmethod
    def from_array_metadata_and_store(cls, array_metadata: Any, store: Any) -> Self:
        plain = create_codec_pipeline(array_metadata)
        fields = {
            field.name: getattr(plain, field.name) for field in dataclasses.fields(BatchedCodecPipeline)
        }
        return cls(
            **fields, _dispatcher=Dispatcher(array_metadata, zarr.config.get("codec_pipeline.zshard", {}))
        )

    async def read(self, batch_info: Iterable[Any], out: Any, drop_axes: tuple[int, ...] = ()) -> Any:
        batch = list(batch_info)
        found = self._dispatcher and batch and await self._dispatcher.find(batch, drop_axes)
        if not found:
            return await super().read(batch, out, drop_axes)
        engine, key = found
        missing = await engine.read(batch, key, out.as_ndarray_like())
        return tuple([{"status": "missing" if flag else "present"} for flag in missing])

    async def write(self, batch_info: Iterable[Any], value: Any, drop_axes: tuple[int, ...] = ()) -> None:
        batch = list(batch_info)
        found = self._dispatcher and batch and await self._dispatcher.find_for_write(batch, drop_axes)
        if not found:
            return await super().write(batch, value, drop_axes)
        engine, key = found
        await engine.write(batch, key, value.as_ndarray_like())
