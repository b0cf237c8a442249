"""The xarray engine "zshard": `xarray.open_dataset(path, engine="zshard")` and `xarray.open_datatree`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from xarray import Dataset, DataTree
from xarray.backends import AbstractDataStore, BackendEntrypoint, StoreBackendEntrypoint

import zshard
from zshard._options import Options
from zshard.xarray._stored import AnyVariable, stored_variable, without_netcdf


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
        mode: str = "r",
        zarr_format: int | None = None,
        zarr_version: int | None = None,
        use_zarr_fill_value_as_mask: bool | None = None,
        cache_members: bool = True,
    ) -> Dataset:
        """Opens one group.

        Args:
            filename_or_obj: Whatever `zshard.open` takes, or a `zshard.Group`.
            group: The path of a group below it.
            consolidated: If False, consolidated metadata is not used.
            storage_options: The endpoint and credentials of a remote store.
            options: Other options of `zshard.open`, such as `threads`.
            mode: "r", "r+" or "a". The dataset is only read.
            zarr_format: The version of Zarr that the group must have. `zarr_version` is its older name.
            use_zarr_fill_value_as_mask: Whether an array's fill value means "missing". By default in v2 only.
            cache_members: Has no effect: the members are read once.
        """
        if mode not in ("r", "r+", "a"):
            raise ValueError(f"mode must be 'r', 'r+' or 'a', not {mode!r}: zshard.xarray.to_zarr writes")
        node = _open(filename_or_obj, group, consolidated, storage_options, options)
        if (wanted := zarr_format or zarr_version) not in (None, node.zarr_format):
            raise FileNotFoundError(
                f"{node.location} is a group of Zarr v{node.zarr_format}, not of v{wanted}"
            )
        dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
        return StoreBackendEntrypoint().open_dataset(
            _Contents(node, dropped, use_zarr_fill_value_as_mask),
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

    def __init__(self, group: zshard.Group, dropped: set[str], fill_is_mask: bool | None) -> None:
        self._group = group
        self._dropped = dropped
        self._fill_is_mask = fill_is_mask

    def get_variables(self) -> dict[str, Any]:
        arrays, variables = {}, {}
        for name in self._group:
            try:
                if isinstance(node := self._group[name], zshard.Array):
                    arrays[name], variables[name] = node, stored_variable(node, self._fill_is_mask)
            # xarray drops arrays after it has seen their dimensions, but one may be dropped for not opening.
            except (KeyError, OSError, ValueError):
                if name not in self._dropped:
                    raise
        kept = [variable for name, variable in variables.items() if name not in self._dropped]
        # The arrays differ in length while an append is under way, and after one was killed.
        lengths = {name: self._group._group.settled_length(str(name)) for name in _disputed(kept)}
        if not (cuts := {name: slice(length) for name, length in lengths.items() if length is not None}):
            return variables
        for array in arrays.values():
            array.refresh()
        return {
            name: stored_variable(array, self._fill_is_mask).isel(cuts, missing_dims="ignore")
            for name, array in arrays.items()
        }

    def get_attrs(self) -> dict[str, Any]:
        return without_netcdf(self._group.attrs)


def _disputed(variables: Iterable[AnyVariable]) -> set[Hashable]:
    """The dimensions that have more than one length."""
    first: dict[Hashable, int] = {}
    sizes = (pair for variable in variables for pair in zip(variable.dims, variable.shape, strict=True))
    return {name for name, size in sizes if first.setdefault(name, size) != size}
