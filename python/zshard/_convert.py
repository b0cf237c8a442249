"""Copying a dataset into another layout."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict, Unpack

from zshard import _native
from zshard._options import Lengths, Location


class Sliceable(Protocol):
    """Values that can be read a box at a time."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class ConvertOptions(TypedDict, total=False):
    """The keywords of `zshard.convert`."""

    chunks: Lengths | Mapping[str, int] | Literal["auto"]
    shards: Lengths | Mapping[str, int] | Literal["auto"] | None
    shard_bytes: int | str
    compressor: str | None
    keepbits: int | None
    concat: str | None
    variables: Sequence[str] | None
    allow_gaps: bool
    zarr_format: Literal[2, 3]
    memory: int | str
    overwrite: bool
    threads: int | None
    sync: bool
    source_storage_options: Mapping[str, Any] | None
    target_storage_options: Mapping[str, Any] | None


def convert(
    source: Location | Sequence[Location] | Sliceable, target: Location, **options: Unpack[ConvertOptions]
) -> dict[str, str]:
    """Copies Zarr, other formats' files or any array. By default the result is sharded Zarr v3.

    The source is never changed. An unfinished target does not open, and the same call resumes it.
    Whatever Zarr cannot hold, such as an HDF5 link, is listed in a warning.

    Args:
        source: A Zarr array or group, a .npy file, or anything with a shape, a dtype and slices. Or TIFF,
            HDF5 or NetCDF files: one, a pattern or a list. "scan.h5:/raw" is one member.
        chunks: The shape of a chunk, for each array that has as many axes, or lengths by dimension name.
            -1 is a whole axis. By default the source's.
        shards: The shape of a shard, as for `chunks`, or None for a file for each chunk. By default it
            aims at `shard_bytes`.
        compressor: A name such as "zstd:9", or None. By default a Zarr source's codecs are kept, and
            other formats get "auto".
        keepbits: Rounds floats to this many bits of mantissa. Coordinates and fill values stay as they are.
        concat: The dimension along which NetCDF files are joined.
        variables: The variables of NetCDF or HDF5 files to take, with their coordinates.
        allow_gaps: Whether times may be missing between the files that are joined.
        zarr_format: 3 (the default) or 2.
        memory: The most that values may take, in bytes or as text such as "256MiB".
        overwrite: Whether to replace an array, group or .npy file at `target`.
        threads, sync, source_storage_options, target_storage_options: As in `open`.

    Returns:
        For the path of each array ("" for the root), how it was copied: "packed", "recoded" or "rechunked".
    """
    try:
        return _native.convert(source, target, options)
    except FileNotFoundError as error:
        # Only now is it known that the name is not that of a folder of Zarr.
        if (
            isinstance(source, str)
            and "://" in source
            and source.lower().endswith((".tif", ".tiff", ".h5", ".nc"))
        ):
            error.add_note(
                "TIFF, HDF5 and NetCDF are read from local files only: download the source, or mount it"
            )
        raise
