"""How a new variable is stored: by `encoding=`, else the keywords of `to_zarr`, else its own encoding."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Hashable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from zshard.xarray._encode import as_json, mask_attribute
from zshard.xarray._stored import AnyVariable

ByDimension: TypeAlias = Mapping[Hashable, int] | Mapping[str, int]
Shape: TypeAlias = tuple[int, ...]

_CODEC_KEYS = {"filters", "serializer", "compressors", "compressor"}
# What is left of an encoding once the CF coders have taken theirs.
_KNOWN_KEYS = {"chunks", "shards", "fill_value", "_FillValue", "preferred_chunks", "source", "original_shape"}


@dataclasses.dataclass(frozen=True)
class Choices:
    """The keywords of `to_zarr` that apply to every new variable."""

    chunks: ByDimension | Literal["auto"] | None
    shards: ByDimension | Literal["auto"] | None
    compressor: Any

    def check(self, dimensions: set[Hashable]) -> None:
        for keyword, given in ("chunks", self.chunks), ("shards", self.shards):
            if isinstance(given, Mapping):
                if unknown := [name for name in given if name not in dimensions]:
                    raise ValueError(
                        f"{keyword} names {unknown}, but the dimensions are {sorted(map(str, dimensions))}"
                    )
            elif given not in ("auto", None):
                raise TypeError(f"{keyword} must be lengths by dimension name, 'auto' or None, not {given!r}")


def layout(
    variable: AnyVariable, asked: Mapping[str, Any], choices: Choices, zarr_format: int
) -> dict[str, Any]:
    """The keywords of `create_array` for an encoded `variable`. `asked` is its entry in `encoding=`."""
    left = variable.encoding
    if unknown := [key for key in asked if key in left and key not in _KNOWN_KEYS | _CODEC_KEYS]:
        raise ValueError(f"unexpected encoding parameters for a Zarr array: {unknown}")
    if zarr_format == 2 and "fill_value" in asked:
        raise ValueError("Zarr v2 has one fill value, which the encoding '_FillValue' sets")
    has_own_codecs = choices.compressor == "auto" or asked.keys() & _CODEC_KEYS
    return {
        **_shapes(variable, asked, choices, zarr_format),
        **_codecs(left if has_own_codecs else {}, choices.compressor),
        **_description(variable, zarr_format),
    }


def _description(variable: AnyVariable, zarr_format: int) -> dict[str, Any]:
    attributes = dict(variable.attrs)
    mask = attributes.pop("_FillValue", None)
    found: dict[str, Any] = {"dimension_names": variable.dims}
    if zarr_format == 2:
        found["fill_value"] = mask
    else:
        if mask is not None:
            attributes["_FillValue"] = mask_attribute(mask, variable.dtype)
        if (fill := variable.encoding.get("fill_value")) is not None:
            found["fill_value"] = fill
        elif variable.dtype.kind == "f":
            found["fill_value"] = np.nan
    return {**found, "attributes": as_json(attributes)}


def _codecs(encoding: Mapping[str, Any], compressor: Any) -> dict[str, Any]:
    def listed(value: Any) -> list[Any]:
        return [] if value in (None, "auto") else list(value) if isinstance(value, list | tuple) else [value]

    compressors = encoding.get("compressors", encoding.get("compressor", "auto"))
    before = listed(encoding.get("filters")) + listed(encoding.get("serializer"))
    # Those of the old type may not suit the encoded one, and the engine supplies its own.
    before = [codec for codec in before if not type(codec).__name__.startswith(("VLen", "BytesCodec"))]
    if compressors != "auto":
        return {"codecs": before + listed(compressors)}
    return {"codecs": [*before, "zstd"]} if before else {"compressor": compressor}


def _shapes(
    variable: AnyVariable, asked: Mapping[str, Any], choices: Choices, zarr_format: int
) -> dict[str, Any]:
    if variable.ndim == 0:
        return {}
    # Each is the user's choice for this call, or None.
    chunks = _spelled(asked.get("chunks"), variable) or _named(choices.chunks, variable)
    shards = _spelled(asked.get("shards"), variable) or _named(choices.shards, variable)
    is_unsharded = shards is None and (
        ("shards" in asked and asked["shards"] is None) or choices.shards is None
    )
    if chunks is None and choices.chunks != "auto" and asked.get("chunks") != "auto":
        chunks = _brought(variable.encoding.get("chunks"), variable) or _brought(variable.chunks, variable)
        if chunks and shards and not _divides(_whole(chunks, variable), shards):
            chunks = None
        elif chunks and not shards and zarr_format == 3:
            old = _brought(variable.encoding.get("shards"), variable)
            shards = old if old and _divides(_whole(chunks, variable), old) else None
    chunks = chunks and _whole(chunks, variable)
    return {
        "chunks": chunks or "auto",
        "shards": None if is_unsharded else _whole(shards, variable, chunks) if shards else "auto",
    }


def _spelled(lengths: Any, variable: AnyVariable) -> Shape | None:
    """A shape as an encoding gives it: one length for all axes, or one for each."""
    if lengths is None or (isinstance(lengths, str) and lengths == "auto"):
        return None
    found = tuple(map(operator.index, lengths if np.ndim(lengths) else [lengths] * variable.ndim))
    if len(found) != variable.ndim:
        raise ValueError(f"the shape {found} does not fit the dimensions {variable.dims}")
    return found


def _named(lengths: Any, variable: AnyVariable) -> Shape | None:
    """As in `Dataset.chunk`, a dimension that is left out is whole. Naming none of them says nothing."""
    if not isinstance(lengths, Mapping) or lengths.keys().isdisjoint(variable.dims):
        return None
    return tuple(operator.index(lengths.get(name, -1)) for name in variable.dims)


def _brought(lengths: Any, variable: AnyVariable) -> Shape | None:
    """A shape from an earlier encoding, or from Dask's blocks if they are regular. It may no longer fit."""
    if isinstance(lengths, int):
        lengths = [lengths] * variable.ndim
    if not isinstance(lengths, list | tuple) or len(lengths) != variable.ndim:
        return None
    axes = [axis if isinstance(axis, list | tuple) else (axis,) for axis in lengths]
    is_regular = all(axis[0] and set(axis[:-1]) <= {axis[0]} and axis[-1] <= axis[0] for axis in axes)
    return tuple(int(axis[0]) for axis in axes) if is_regular else None


def _divides(chunks: Shape, shards: Shape) -> bool:
    return all(shard == -1 or shard % chunk == 0 for chunk, shard in zip(chunks, shards, strict=True))


def _whole(lengths: Shape, variable: AnyVariable, steps: Shape | None = None) -> Shape:
    """Makes each -1 a whole axis, in whole `steps`."""
    return tuple(
        -(-max(size, 1) // max(step, 1)) * step if length == -1 else length
        for length, size, step in zip(lengths, variable.shape, steps or (1,) * variable.ndim, strict=True)
    )
