"""Writing one dataset to one group. Everything is checked and encoded before anything is stored."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from xarray import Dataset

import zshard
from zshard._native import Array
from zshard.xarray import _encode, _region
from zshard.xarray._layout import Choices, layout
from zshard.xarray._stored import AnyVariable, is_netcdfs
from zshard.xarray._values import Corner, Pending, blocks, box_at, computed, is_lazy

WriteMode: TypeAlias = Literal["w", "w-", "a", "a-", "r+"]


@dataclasses.dataclass(frozen=True)
class Request:
    """What one call asks of each group that it writes."""

    mode: WriteMode
    choices: Choices
    append_dim: Hashable | None
    region: _region.Region | None
    compute: bool


@dataclasses.dataclass(frozen=True)
class _New:
    variable: AnyVariable
    layout: dict[str, Any]


@contextlib.contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"in the variable {name!r}")
        raise


class Write:
    """A dataset that is ready to be stored in `group`, or with None, in a new one."""

    def __init__(
        self,
        dataset: Dataset,
        encoding: Mapping[str, Mapping[str, Any]],
        request: Request,
        group: zshard.Group | None,
        zarr_format: int,
    ) -> None:
        self._request = request
        self._region: dict[Hashable, slice] = {}
        if request.region is not None and group is not None:
            self._region = _region.resolve(request.region, dataset, group)
            # They said where the region is, and other writers of regions read them.
            dataset = dataset.drop_vars(dataset.indexes)
        variables, self.attributes = _encode.contents(dataset)
        if unknown := [name for name in encoding if name not in variables]:
            raise KeyError(f"encoding names {unknown}, which the dataset does not have")
        self._arrays = {} if group is None else _arrays(group, variables)
        if again := [name for name in encoding if name in self._arrays]:
            raise ValueError(f"{again} already exist with their own encoding, but encoding was provided")

        self._old = _encode.encode_like(variables, self._arrays)
        self._corners = {name: self._corner(name) for name in self._old}
        self._new = {}
        for name, variable in variables.items():
            if name in self._arrays:
                continue
            if group is not None:
                self._check_new(name, variable, group)
            with _about(name):
                variable.encoding = dict(encoding.get(name, variable.encoding))
                encoded = _encode.encode(name, variable, zarr_format)
                self._new[name] = _New(
                    encoded, layout(encoded, encoding.get(name, {}), request.choices, zarr_format)
                )

    def _corner(self, name: str) -> Corner:
        """Where the variable's first element goes, other than along the dimension that it is appended to."""
        variable, corner = self._old[name], []
        for (dimension, size), stored in zip(
            zip(variable.dims, variable.shape, strict=True), self._arrays[name].shape, strict=True
        ):
            span = range(stored)[self._region.get(dimension, slice(None))]
            if len(span) != size and dimension != self._request.append_dim:
                place = "its region" if dimension in self._region else "the stored one"
                raise ValueError(
                    f"variable {name!r} has length {size} along {dimension!r}, but {place} has {len(span)}: "
                    "append_dim makes a dimension longer, and region writes a part"
                )
            corner.append(span.start)
        return tuple(corner)

    def _check_new(self, name: str, variable: AnyVariable, group: zshard.Group) -> None:
        """Refuses a variable that would leave the dataset with two lengths for one dimension."""
        if self._request.mode == "r+":
            raise ValueError(f"{group.location} has no variable {name!r}, and only mode='a' adds one")
        for dimension, size in zip(variable.dims, variable.shape, strict=True):
            if dimension == self._request.append_dim or dimension in self._region:
                raise ValueError(
                    f"{group.location} has no variable {name!r}, and this is only a part of it along "
                    f"{dimension!r}: first add all of it, with mode='a'"
                )
            coordinate = group.get(str(dimension))
            if not isinstance(coordinate, Array) or coordinate.dimension_names != (dimension,):
                continue
            if len(coordinate) != size:
                raise ValueError(
                    f"variable {name!r} has length {size} along {dimension!r}, "
                    f"but {group.location} has {len(coordinate)}"
                )

    def run(self, group: zshard.Group) -> list[Pending]:
        """Stores all but the values that are left to Dask, whose paths are names in `group`."""
        # First, since it is what the store may still refuse.
        dimension = self._request.append_dim
        pending = [] if dimension is None else self._append(group, dimension)
        for name, variable in self._old.items():
            if dimension is None or (dimension not in variable.dims and self._request.mode != "a-"):
                pending += self._overwrite(name, variable)
        for name, new in self._new.items():
            with _about(name):
                pending += _create(group, name, new)
        if self._request.mode != "r+":
            _put_attributes(group, self.attributes)
        return pending

    def _overwrite(self, name: str, variable: AnyVariable) -> list[Pending]:
        if is_lazy(variable):
            return [Pending(name, self._corners[name], variable.data)]
        array, box = self._arrays[name], (*box_at(self._corners[name], variable.shape), ...)
        # Each append brings the other coordinates again, and reading them costs less than a durable write.
        if self._request.append_dim is None or not _is_same(array[box], variable.values):
            array[box] = variable.values
        return []

    def _append(self, group: zshard.Group, dimension: Hashable) -> list[Pending]:
        growing = {name: variable for name, variable in self._old.items() if dimension in variable.dims}
        if not growing:
            raise ValueError(
                f"append_dim={dimension!r} is not a dimension of any variable that {group.location} has"
            )
        count = next(iter(growing.values())).sizes[dimension]
        # Before the turn, for which other writers wait.
        growing = computed(growing) if self._request.compute else growing
        later = [
            name for name, variable in growing.items() if is_lazy(variable) and not self._request.compute
        ]

        def corner(name: str, start: int) -> Corner:
            axes = zip(growing[name].dims, self._corners[name], strict=True)
            return tuple(start if own == dimension else at for own, at in axes)

        def rows(name: str, start: int) -> object:
            return None if name in later else blocks(growing[name], self._arrays[name], corner(name, start))

        start = group._group.append_along(str(dimension), list(growing), count, rows)
        return [Pending(name, corner(name, start), growing[name].data) for name in later]


def _arrays(group: zshard.Group, variables: Mapping[str, AnyVariable]) -> dict[str, Array]:
    found = {}
    for name in variables:
        if isinstance(node := group.get(name), zshard.Group):
            raise ValueError(f"{node.location} is a group, so it cannot hold the variable {name!r}")
        if node is not None:
            found[name] = node
    return found


def _create(group: zshard.Group, name: str, new: _New) -> list[Pending]:
    variable = new.variable
    # The encoding has given bytes one length, so objects are strings.
    dtype = str if variable.dtype.kind == "O" else variable.dtype
    if not is_lazy(variable):
        group.create_array(name, dtype=dtype, data=variable.values, **new.layout)
        return []
    group.create_array(name, variable.shape, dtype, **new.layout)
    return [Pending(name, (0,) * variable.ndim, variable.data)]


def _is_same(stored: Any, values: Any) -> bool:
    if stored.dtype.kind in "OT" or stored.dtype != values.dtype:
        return bool(np.array_equal(stored, values))
    return bool(stored.tobytes() == values.tobytes())


def _put_attributes(group: zshard.Group, attributes: dict[str, Any]) -> None:
    """Replaces the group's attributes, as xarray does, with no write if they are the same."""
    stored = {name: value for name, value in group.attrs.items() if not is_netcdfs(name)}
    if json.dumps(stored, sort_keys=True) != json.dumps(attributes, sort_keys=True, default=repr):
        group._group._update_attributes(attributes, [name for name in stored if name not in attributes])
