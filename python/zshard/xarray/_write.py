"""`to_zarr`: which groups a call creates or changes, and when Dask's part runs."""

from __future__ import annotations

import contextlib
import dataclasses
import posixpath
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Unpack, get_args

from xarray import Dataset, DataTree

import zshard
from zshard import _native
from zshard._options import Codec, Location, Options
from zshard.xarray._dataset import Request, Write, WriteMode
from zshard.xarray._layout import ByDimension, Choices
from zshard.xarray._region import Region
from zshard.xarray._values import Pending, store_later


@dataclasses.dataclass(frozen=True)
class _Node:
    """One dataset, at `path` below the top group of the call."""

    path: str
    dataset: Dataset
    encoding: Mapping[str, Any]


def to_zarr(
    data: Dataset | DataTree,
    store: Location | zshard.Group,
    mode: WriteMode | None = None,
    *,
    group: str | None = None,
    chunks: ByDimension | Literal["auto"] | None = None,
    shards: ByDimension | Literal["auto"] | None = "auto",
    compressor: str | Mapping[str, Any] | Codec | None = "auto",
    encoding: Mapping[str, Any] | None = None,
    append_dim: Hashable | None = None,
    region: Region | None = None,
    compute: bool = True,
    consolidated: bool | None = None,
    zarr_format: Literal[2, 3] | None = None,
    write_inherited_coords: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Writes a dataset or a tree as its own `to_zarr` would. Dask's blocks may have any lengths.

    Args:
        store: Whatever `zshard.open` takes, or a writable `zshard.Group`.
        mode: "w-" (the default) creates, "w" replaces, "a" adds and overwrites variables, "r+" only
            overwrites values, and "a-" appends without overwriting the other variables. With `append_dim` the
            default is "a", and with `region` "r+". What "w" replaces stays until the new dataset is whole.
        group: The path of the dataset below `store`.
        chunks: Lengths by dimension name. -1, or a dimension that is left out, is a whole axis. By default
            those of a variable's encoding or of its Dask array, else "auto".
        shards: As `chunks`, or None for a file for each chunk. "auto" keeps those of a variable's encoding.
        compressor: As in `zshard.create`. "auto" keeps the codecs of a variable's encoding, if it has any.
        encoding: By variable as in xarray, and for a tree first by group. It overrides the three above.
        append_dim: Adds the data at the end of this dimension, to all variables in one step. Appends from
            other threads and processes each get their own rows.
        region: Slices of the stored dimensions to fill, or "auto" to find them from the coordinates.
        compute: If False, all but Dask's values is stored, and the result is a `Delayed` for those.
        consolidated: Whether to consolidate the metadata. By default a new dataset's is, if the store takes
            that. Consolidated metadata that is there is always kept up to date.
        zarr_format: 3 or 2. By default that of the store, else 3.
        write_inherited_coords: Whether each group of a tree gets a copy of the coordinates that it inherits.
        options: Those of `zshard.open`, such as `storage_options` and `sync`.

    Raises:
        FileExistsError: If something is there and `mode` is "w-".
    """
    nodes = _nodes(data, encoding or {}, write_inherited_coords)
    if append_dim is not None and isinstance(data, DataTree):
        raise ValueError("append_dim takes one dataset: append to each group of a tree with group=")
    request = Request(
        _mode(mode, append_dim, region), Choices(chunks, shards, compressor), append_dim, region, compute
    )
    request.choices.check({name for node in nodes for name in node.dataset.dims})
    call = _Call(store, (group or "").strip("/"), request, zarr_format, options)
    if consolidated and not call.takes_consolidated():
        raise ValueError("this store takes no consolidated metadata: leave consolidated out")
    top, pending = call.write(nodes)
    is_whole = append_dim is None and region is None and request.mode != "r+"
    is_wanted = is_whole and call.takes_consolidated() if consolidated is None else consolidated
    if is_wanted and not call.root._group.is_consolidated():
        call.root.consolidate()
    return None if compute else store_later(top, pending, options.get("threads"))


def _nodes(data: Dataset | DataTree, encoding: Mapping[str, Any], inherit: bool) -> list[_Node]:
    """Parents first."""
    if isinstance(data, Dataset):
        return [_Node("", data, encoding)]
    if not isinstance(data, DataTree):
        advice = ": call its to_dataset()" if hasattr(data, "to_dataset") else ""
        raise TypeError(f"data must be a Dataset or a DataTree, not {type(data).__name__}{advice}")
    if unknown := encoding.keys() - set(data.groups):
        raise ValueError(f"encoding names {sorted(unknown)}, but the groups are {list(data.groups)}")
    return [
        _Node(
            "" if node is data else path,
            node.to_dataset(inherit=inherit or node is data),
            encoding.get(node.path, {}),
        )
        for path, node in data.subtree_with_keys
    ]


def _mode(mode: WriteMode | None, append_dim: Hashable | None, region: Region | None) -> WriteMode:
    found = mode or ("a" if append_dim is not None else "r+" if region is not None else "w-")
    if found not in get_args(WriteMode):
        raise ValueError(f"mode must be one of {get_args(WriteMode)}, not {mode!r}")
    if append_dim is not None and found not in ("a", "a-"):
        raise ValueError(f"append_dim needs mode 'a' or 'a-', not {mode!r}")
    if region is not None and found in ("w", "w-"):
        raise ValueError(f"region needs mode 'r+', 'a' or 'a-', not {mode!r}")
    if append_dim is not None and region is not None:
        raise ValueError("append_dim and region exclude each other: append whole rows, then write the region")
    return found


class _Call:
    """The groups of one call: the store's `root`, and the top one that is written, at `path` below it."""

    root: zshard.Group

    def __init__(
        self, store: Any, path: str, request: Request, zarr_format: Literal[2, 3] | None, options: Options
    ) -> None:
        self._store, self._path, self._request, self._options = store, path, request, options
        self._needs_old = request.mode == "r+" or request.append_dim is not None or request.region is not None
        self._makes_new = request.mode in ("w", "w-")
        self._found = self._find_root()
        self._format = zarr_format or (3 if self._found is None else self._found.zarr_format)
        if self._found is not None and self._found.zarr_format != self._format:
            raise ValueError(f"{self._found.location} is Zarr v{self._found.zarr_format}, not v{zarr_format}")

    def _find_root(self) -> zshard.Group | None:
        """The root, unless it is absent or is to be replaced."""
        if isinstance(self._store, zshard.Group):
            if self._options:
                raise TypeError(
                    f"a zshard.Group keeps the options that it was opened with, not {list(self._options)}"
                )
            return self._store
        if self._makes_new and not self._path:
            return None
        try:
            return zshard.open_group(self._store, "r+", **self._options)
        except FileNotFoundError:
            if self._needs_old:
                raise
            return None

    def takes_consolidated(self) -> bool:
        """Icechunk has an index of its own, and would leave consolidated metadata stale."""
        given = self._store._group.root if isinstance(self._store, zshard.Group) else self._store
        stores = given, getattr(given, "store", None)
        return all(getattr(store, "supports_consolidated_metadata", True) for store in stores)

    def write(self, nodes: Sequence[_Node]) -> tuple[zshard.Group, list[Pending]]:
        """Gives the top group, and what is left for the caller to compute."""
        top = self._found
        if top is not None and self._path:
            top = None if self._makes_new else self._member(top, self._path)
        if top is None:
            return self._create(nodes)
        # Only a handle on a group gets here, and it cannot be replaced from inside.
        if self._makes_new and len(top):
            raise FileExistsError(f"{top.location} is not empty: pass its parent and group=, or mode='a'")
        groups = [self._member(top, node.path) if node.path else top for node in nodes]
        writes = [self._prepare(node, group) for node, group in zip(nodes, groups, strict=True)]
        assert self._found is not None
        self.root = self._found
        return top, self._run(top, nodes, writes)

    def _member(self, parent: zshard.Group, path: str) -> zshard.Group | None:
        if isinstance(node := parent.get(path), zshard.Array):
            raise ValueError(f"{node.location} is an array, not a group")
        if node is None and self._needs_old:
            raise FileNotFoundError(f"{parent.location} has no group {path!r}")
        return node

    def _prepare(self, node: _Node, group: zshard.Group | None) -> Write:
        return Write(node.dataset, node.encoding, self._request, group, self._format)

    def _create(self, nodes: Sequence[_Node]) -> tuple[zshard.Group, list[Pending]]:
        writes, pending = [self._prepare(node, None) for node in nodes], []
        attributes, overwrite = writes[0].attributes, self._request.mode == "w"

        def fill(draft: _native.Group) -> None:
            pending.extend(self._run(zshard.Group(draft), nodes, writes))

        if not self._path:
            made = _native.create_group(self._store, attributes, self._format, overwrite, self._options, fill)
            self.root = zshard.Group(made)
            return self.root, pending
        self.root = self._make_root() if self._found is None else self._found
        return zshard.Group(self.root._group.create_group(self._path, attributes, overwrite, fill)), pending

    def _make_root(self) -> zshard.Group:
        # Another call may be writing its own group into the same new store.
        with contextlib.suppress(FileExistsError):
            return zshard.create_group(self._store, zarr_format=self._format, **self._options)
        return zshard.open_group(self._store, "r+", **self._options)

    def _run(self, top: zshard.Group, nodes: Sequence[_Node], writes: Sequence[Write]) -> list[Pending]:
        pending = []
        for node, write in zip(nodes, writes, strict=True):
            group = self._member(top, node.path) if node.path else top
            if group is None:
                group = top.create_group(node.path, attributes=write.attributes)
            pending += [
                dataclasses.replace(item, path=posixpath.join(node.path, item.path))
                for item in write.run(group)
            ]
        if self._request.compute and pending:
            store_later(top, pending, self._options.get("threads")).compute()
            return []
        return pending
