"""Where the values of an HDF5 dataset lie. h5py decodes on one thread, so it only finds the chunks."""

import array
import contextlib
import importlib
from typing import Any

import numpy as np

from zshard._import.attributes import text
from zshard._import.model import Coding, Values, contiguous, stored
from zshard._native import UnsupportedError

# The filters that the engine has, by their registered numbers.
_CODECS = {1: "zlib", 2: "shuffle", 3: "fletcher32", 307: "bz2", 32001: "blosc", 32015: "zstd"}


def _filters(dataset: Any) -> list[tuple[int, str]]:
    settings = dataset.id.get_create_plist()
    found = (settings.get_filter(number) for number in range(settings.get_nfilters()))
    return [(code, text(name)) for code, _, _, name in found]


def require_filters(h5py: Any, dataset: Any) -> None:
    """Refuses a dataset that the library cannot decode either."""
    for code, name in _filters(dataset):
        if not h5py.h5z.filter_avail(code):
            with contextlib.suppress(ImportError):
                importlib.import_module("hdf5plugin")
        if not h5py.h5z.filter_avail(code):
            raise UnsupportedError(
                f"{dataset.file.filename}: {dataset.name} needs the HDF5 filter {code} "
                f"({name or 'unnamed'}): `pip install hdf5plugin` adds the common ones"
            )


def located(h5py: Any, dataset: Any) -> Values | None:
    """The dataset's values, if the engine can read them without the library."""
    dtype, file, filters = dataset.dtype, dataset.file.filename, _filters(dataset)
    if (
        dtype.kind not in "biufcS"
        or dataset.file.driver not in ("sec2", "stdio", "windows")
        or dataset.external
        or not dataset.size
        or any(code not in _CODECS for code, _ in filters)
        # Numbers may have any layout of bits, and text any padding.
        or dataset.id.get_type() != h5py.h5t.py_create(dtype, logical=True)
    ):
        return None
    if dataset.chunks is None:
        offset = dataset.id.get_offset() if dataset.id.get_storage_size() and not dataset.is_virtual else None
        return None if offset is None else contiguous(file, offset, dataset.shape, dtype)

    found = array.array("q")
    dataset.id.chunk_iter(
        lambda it: found.extend((*it.chunk_offset, it.filter_mask, it.byte_offset, it.size))
    )
    rows = np.frombuffer(found, np.int64).reshape(-1, dataset.ndim + 3)
    rows = rows[(rows[:, :-3] < dataset.shape).all(axis=1)]
    grid = [-(-length // edge) for length, edge in zip(dataset.shape, dataset.chunks, strict=True)]
    numbers = np.ravel_multi_index(tuple((rows[:, :-3] // dataset.chunks).T), grid)
    # A chunk's mask has a bit for each filter that was skipped, as is one that would have made it larger.
    masks, origins = np.unique(rows[:, -3], return_inverse=True)
    table = np.stack([numbers, origins, rows[:, -2] + _base(dataset, rows[:1].tolist()), rows[:, -1]], axis=1)
    codings = [(file, _coding(filters, int(mask), dtype.itemsize)) for mask in masks]
    return stored(dataset.shape, dtype, dataset.chunks, codings, table, padded=True, fill=dataset.fillvalue)


def _coding(filters: list[tuple[int, str]], skipped: int, itemsize: int) -> Coding:
    names = [_CODECS[code] for bit, (code, _) in enumerate(filters) if not skipped >> bit & 1]
    return [{"id": name, "elementsize": itemsize} if name == "shuffle" else {"id": name} for name in names]


def _base(dataset: Any, rows: list[list[int]]) -> int:
    """What the offsets of chunks lack. Some releases of HDF5 count them from the end of the user block."""
    if not dataset.file.userblock_size or not rows:
        return 0
    *corner, _, offset, size = rows[0]
    with open(dataset.file.filename, "rb") as file:
        file.seek(offset)
        is_right = file.read(size) == dataset.id.read_direct_chunk(tuple(corner))[1]
    return 0 if is_right else int(dataset.file.userblock_size)


def first_filtered(dataset: Any) -> tuple[int, ...] | None:
    """The corner of a stored chunk, if the dataset has filters: a read there shows if they can be undone."""
    corner: tuple[int, ...] | None = (
        dataset.id.chunk_iter(lambda it: it.chunk_offset) if _filters(dataset) else None
    )
    return corner
