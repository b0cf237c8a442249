"""The xarray engine "zshard": `xarray.open_dataset(path, engine="zshard")` and `xarray.open_datatree`."""

from __future__ import annotations

import base64
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from xarray import Dataset, DataTree, Variable
from xarray.backends import AbstractDataStore, BackendArray, BackendEntrypoint, StoreBackendEntrypoint
from xarray.core import indexing

import zshard
from zshard._blocks import block_lengths
from zshard._futures import read_async
from zshard._options import Options

__all__ = ["Backend"]

_DIMENSIONS = "_ARRAY_DIMENSIONS"


class Backend(BackendEntrypoint):
    """Opens Zarr v2 and v3 groups lazily, with the conventions of xarray's own Zarr engine."""

    description = "Open Zarr groups with zshard"
    supports_groups = True

    # xarray reads this signature to learn which decoders `decode_cf=False` must turn off.
    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        concat_characters: Any = True,
        decode_coords: Any = True,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        consolidated: bool | None = None,
        storage_options: Mapping[str, Any] | None = None,
        options: Options | None = None,
    ) -> Dataset:
        """Opens one group.

        Args:
            filename_or_obj: A path, a URL, or a `zshard.Group`.
            group: The path of a group below it.
            consolidated: If False, consolidated metadata is not used.
            storage_options: The endpoint and credentials of a remote store.
            options: Other options of `zshard.open`, such as `threads`.
        """
        node = _open(filename_or_obj, group, consolidated, storage_options, options)
        dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
        return StoreBackendEntrypoint().open_dataset(
            _Contents(node, dropped),
            drop_variables=dropped,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        consolidated: bool | None = None,
        storage_options: Mapping[str, Any] | None = None,
        options: Options | None = None,
        **decoders: Any,
    ) -> dict[str, Dataset]:
        """Opens a group and all below it. As in xarray's engines, paths are relative if `group` is given."""
        top = _open(filename_or_obj, group, consolidated, storage_options, options)
        return {
            (path or "." if group else f"/{path}"): self.open_dataset(node, **decoders)
            for path, node in _groups(top)
        }

    def open_datatree(self, filename_or_obj: Any, **arguments: Any) -> DataTree:
        """Opens a group and all below it as a tree."""
        return DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **arguments))


def _open(
    location: Any,
    path: str | None,
    consolidated: bool | None,
    storage_options: Mapping[str, Any] | None,
    options: Options | None,
) -> zshard.Group:
    top = location
    if not isinstance(top, zshard.Group):
        given: Options = {"use_consolidated": consolidated is not False, "storage_options": storage_options}
        top = zshard.open_group(location, **(given | (options or {})))
    node = top.get(path.strip("/")) if path and path.strip("/") else top
    if not isinstance(node, zshard.Group):
        raise FileNotFoundError(f"{top.location} has no group {path!r}")
    return node


def _groups(top: zshard.Group) -> Iterator[tuple[str, zshard.Group]]:
    yield "", top
    yield from ((path, node) for path, node in top.walk() if isinstance(node, zshard.Group))


class _Contents(AbstractDataStore):
    """The variables and attributes of one group, before CF decoding."""

    def __init__(self, group: zshard.Group, dropped: set[str]) -> None:
        self._group = group
        self._dropped = dropped

    def get_variables(self) -> dict[str, Any]:
        variables = {}
        for name in self._group:
            try:
                if isinstance(node := self._group[name], zshard.Array):
                    variables[name] = _variable(node)
            # xarray drops arrays after it has seen their dimensions, but one may be dropped for not opening.
            except (KeyError, OSError, ValueError):
                if name not in self._dropped:
                    raise
        return variables

    def get_attrs(self) -> dict[str, Any]:
        return _without_netcdf(self._group.attrs)


def _without_netcdf(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """NCZarr keeps its bookkeeping among the attributes."""
    return {name: value for name, value in attributes.items() if not name.lower().startswith("_nc")}


def _variable(array: zshard.Array) -> Any:
    dimensions = _dimensions(array)
    encoding: dict[str, Any] = {"preferred_chunks": dict(zip(dimensions, block_lengths(array), strict=True))}
    if array.chunks is not None:
        encoding.update(chunks=array.chunks, shards=array.shards)
    if array.dtype.kind == "T":
        encoding["dtype"] = array.dtype
    if array.zarr_format == 2:
        attributes = _without_netcdf(array.attrs)
        attributes.pop(_DIMENSIONS, None)
        if array.fill_value is not None:
            attributes["_FillValue"] = array.fill_value
    else:
        attributes = dict(array.attrs)
        encoding["fill_value"] = array.fill_value
        if "_FillValue" in attributes:
            attributes["_FillValue"] = _mask_value(attributes["_FillValue"], array.dtype)
    return Variable(dimensions, indexing.LazilyIndexedArray(_Values(array)), attributes, encoding)


def _dimensions(array: zshard.Array) -> tuple[str | None, ...]:
    names = array.dimension_names or ()
    if len(names) != array.ndim:
        where = _DIMENSIONS if array.zarr_format == 2 else "dimension_names"
        raise KeyError(f"{array.location} has no {where}, from which xarray takes the names of dimensions")
    return names


def _mask_value(stored: Any, dtype: np.dtype[Any]) -> Any:
    """In v3, xarray spells a float as the base64 of a little-endian double; others as a fill value."""
    if isinstance(stored, list) and dtype.kind == "c":
        return complex(*(_mask_value(part, np.dtype(float)) for part in stored))
    if isinstance(stored, str) and dtype.kind in "fciu":
        if stored.endswith("="):
            return struct.unpack("<d", base64.b64decode(stored))[0]
        if stored.startswith("0x"):
            return np.frombuffer(bytes.fromhex(stored[2:]), dtype.newbyteorder(">"))[0]
        # No integer equals "NaN" or "1.5", so such a value masks nothing.
        stored = int(stored) if stored.removeprefix("-").isdecimal() else float(stored)
    if stored is not None and dtype.kind in "fSU":
        return dtype.type(stored)
    return stored


class _Values(BackendArray):
    """An array under xarray's three kinds of index."""

    def __init__(self, array: zshard.Array) -> None:
        self._array = array
        self.shape = array.shape
        self.dtype = array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        # The ellipsis keeps a single element an array, with its type.
        return self._indexer(key)[(*key.tuple, ...)]

    async def async_getitem(self, key: indexing.ExplicitIndexer) -> Any:
        return await read_async(self._indexer(key), (*key.tuple, ...))

    def _indexer(self, key: indexing.ExplicitIndexer) -> Any:
        # xarray's points put their axes first, as `vindex` does, and its basic keys are outer keys too.
        return self._array.vindex if isinstance(key, indexing.VectorizedIndexer) else self._array.oindex
