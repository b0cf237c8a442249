"""Copying a dataset into another layout."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict, Unpack

from zshard import _native
from zshard._options import Lengths, Location


class ConvertOptions(TypedDict, total=False):
    """The keywords of `zshard.convert`."""

    chunks: Lengths | Mapping[str, int] | Literal["auto"]
    shards: Lengths | Literal["auto"] | None
    shard_bytes: int | str
    compressor: str | None
    zarr_format: Literal[2, 3]
    memory: int | str
    overwrite: bool
    threads: int | None
    sync: bool
    source_storage_options: Mapping[str, Any] | None
    target_storage_options: Mapping[str, Any] | None


def convert(source: Location, target: Location, **options: Unpack[ConvertOptions]) -> dict[str, str]:
    """Copies an array, a group with all below it, or a .npy file. By default the result is sharded Zarr v3.

    The source is never changed. An unfinished target does not open, and the same call resumes it.

    Args:
        chunks: The shape of a chunk, for each array that has as many axes, or lengths by dimension name.
            -1 is a whole axis. By default the source's.
        shards: The shape of a shard, or None for a file for each chunk. By default it aims at `shard_bytes`.
        compressor: A name such as "zstd:9", or None. By default the source's codecs are kept.
        zarr_format: 3 (the default) or 2.
        memory: The most that values may take, in bytes or as text such as "256MiB".
        overwrite: Whether to replace an array, group or .npy file at `target`.
        threads, sync, source_storage_options, target_storage_options: As in `open`.

    Returns:
        For the path of each array ("" for the root), how it was copied: "packed", "recoded" or "rechunked".
    """
    return _native.convert(source, target, options)
