"""Where in a stored dataset the `region` of a write lies."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Literal, TypeAlias

import numpy as np
from xarray import Dataset, conventions

import zshard
from zshard.xarray._stored import stored_variable

Region: TypeAlias = Mapping[str, slice | Literal["auto"]] | Literal["auto"]


def resolve(region: Region, dataset: Dataset, group: zshard.Group) -> dict[Hashable, slice]:
    """A slice for each dimension of `region`. Every variable of `dataset` must have one of them."""
    asked = dict.fromkeys(dataset.dims, "auto") if region == "auto" else region
    if not isinstance(asked, Mapping):
        raise TypeError(f"region must be 'auto' or a mapping of dimensions to slices, not {region!r}")
    found: dict[Hashable, slice] = {}
    for name, part in asked.items():
        if name not in dataset.dims:
            raise ValueError(f"region names {name!r}, but the dimensions are {list(dataset.dims)}")
        if isinstance(part, slice) and part.step in (None, 1):
            found[name] = part
        elif part == "auto":
            found[name] = _by_labels(str(name), dataset, group)
        else:
            raise ValueError(f"the region of {name!r} must be 'auto' or a slice with no step, not {part!r}")
    outside = [name for name, variable in dataset.variables.items() if found.keys().isdisjoint(variable.dims)]
    if found and outside:
        raise ValueError(
            f"these variables have no dimension of the region {list(found)}: "
            f"leave them out with .drop_vars({outside})"
        )
    return found


def _by_labels(name: str, dataset: Dataset, group: zshard.Group) -> slice:
    if name not in dataset.variables or not dataset.sizes[name]:
        return slice(0, dataset.sizes[name])
    if not isinstance(array := group.get(name), zshard.Array):
        raise KeyError(f"{group.location} has no coordinate {name!r} in which to find the region")
    labels = (
        conventions.decode_cf_variable(name, stored_variable(array).load()).to_index_variable().to_index()
    )
    if not labels.is_unique:
        raise ValueError(f"the stored coordinate {name!r} repeats a value: give its region as a slice")
    places = labels.get_indexer(dataset[name].values)
    if (places < 0).any():
        raise KeyError(f"the stored coordinate {name!r} lacks {dataset[name].values[places.argmin()]}")
    if (np.diff(places) != 1).any():
        raise ValueError(f"the values of {name!r} are not one unbroken run of the stored coordinate")
    return slice(int(places[0]), int(places[-1]) + 1)
