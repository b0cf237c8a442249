"""zarr's `codec_pipeline.max_decompressed_nbytes`. The engine has no such setting, but it never decodes a
chunk to more than its shape holds, so it may serve the arrays for which that is within the limit."""

from __future__ import annotations

import math
from typing import Any

import zarr
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, TransposeCodec


def is_kept_by_engine(metadata: Any, spec: Any) -> bool:
    """Whether no decompressor of this array can pass the limit. `spec` is that of a stored chunk."""
    # `config.get` costs more than a small read does.
    limit = zarr.config.config["codec_pipeline"].get("max_decompressed_nbytes")
    if limit is None:
        return True
    item_size = getattr(spec.dtype, "item_size", None)
    # Chunks that differ in size have no one `spec`. A limit that is no number gets zarr's own error.
    if type(limit) is not int or item_size is None or not _is_regular(metadata):
        return False
    if metadata.zarr_format == 2:
        return not metadata.filters and math.prod(spec.shape) * item_size <= limit
    shape = _decompressed_shape(metadata.codecs, spec.shape)
    return shape is not None and math.prod(shape) * item_size <= limit


def _is_regular(metadata: Any) -> bool:
    return metadata.zarr_format == 2 or hasattr(metadata.chunk_grid, "chunk_shape")


def _decompressed_shape(codecs: Any, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape of what the one compressor gives, or None if the codecs are not as simple as that."""
    steps = [codec for codec in codecs if not isinstance(codec, TransposeCodec)]
    while isinstance(steps[-1], Crc32cCodec):
        steps.pop()
    match steps:
        case [ShardingCodec() as sharding]:
            return _decompressed_shape(sharding.codecs, sharding.chunk_shape)
        case [BytesCodec()] | [BytesCodec(), _]:
            return shape
    return None
