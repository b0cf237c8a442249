"""zarr-python's metadata objects as the document that the engine parses."""

from __future__ import annotations

import contextlib
import json
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from zarr.core.buffer import cpu

from zshard._native import UnsupportedError


def document(metadata: Any) -> dict[str, Any]:
    """The content of `zarr.json` or `.zarray`.

    Raises:
        UnsupportedError: If a part comes from another package. It may differ from what its name means to us.
    """
    for part in _parts(metadata):
        if type(part).__module__.partition(".")[0] not in ("zarr", "numcodecs"):
            raise UnsupportedError(f"{type(part).__module__}.{type(part).__name__} is not part of zarr")
    # zarr warns each time it spells a type that has no specification. Filters are global: touch them rarely.
    is_number = metadata.dtype.to_native_dtype().kind in "biufc"
    with contextlib.nullcontext() if is_number else warnings.catch_warnings(action="ignore"):
        if metadata.zarr_format == 3:
            return {**metadata.to_dict(), "attributes": {}}
        # The dictionary of v2 metadata is not JSON yet.
        return dict(json.loads(metadata.to_buffer_dict(cpu.buffer_prototype)[".zarray"].to_bytes()))


def wants_another_order(metadata: Any) -> bool:
    """Whether a shard's chunks must not be written in Morton order. The document does not say."""
    orders = {getattr(part, "subchunk_write_order", "morton") for part in _parts(metadata)}
    return not orders <= {"morton", "unordered"}


def _parts(metadata: Any) -> list[Any]:
    if metadata.zarr_format == 3:
        return [metadata.dtype, metadata.chunk_key_encoding, *_nested(metadata.codecs)]
    return [metadata.dtype, *filter(None, [*(metadata.filters or ()), metadata.compressor])]


def _nested(codecs: Iterable[Any]) -> Iterator[Any]:
    for codec in codecs:
        yield codec
        yield from _nested(getattr(codec, "codecs", ()))
        yield from _nested(getattr(codec, "index_codecs", ()))
