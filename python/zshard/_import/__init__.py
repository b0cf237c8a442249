"""Sources in other formats, described for the native module. Each library is imported when needed."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from zshard._import import arrays, hdf5, names, netcdf, tiff
from zshard._import.attributes import text
from zshard._import.model import Array, Description

_DEFAULT_MEMORY = 1 << 30


def describe(
    source: Any,
    target: Any,
    *,
    concat: str | None = None,
    variables: str | Iterable[str] | None = None,
    allow_gaps: bool = False,
    memory: int | None = None,
) -> Description | None:
    """`source` as it is to be copied to `target`. None if it names something that the engine opens itself."""
    wanted = None if variables is None else [variables] if isinstance(variables, str) else list(variables)
    if wanted == []:
        raise ValueError("variables is empty: name some, or leave it out for all")
    if _is_object(source):
        found = _describe_object(source, wanted, concat, memory or _DEFAULT_MEMORY)
    elif files := names.find(source):
        found = _describe_files(files, wanted, concat, allow_gaps, memory or _DEFAULT_MEMORY)
    else:
        return None
    name = os.fsdecode(target) if isinstance(target, str | bytes | os.PathLike) else ""
    if re.search(r"\.ome\.zarr(\.zip)?[/\\]*$", name, re.IGNORECASE):
        for node in found.nodes.values():
            if isinstance(node, Array):
                _as_image(node)
    return found


def _describe_files(
    files: names.Files, variables: list[str] | None, concat: str | None, allow_gaps: bool, memory: int
) -> Description:
    paths, kind, member = files.paths, files.kind, files.member
    if kind == "HDF5" and (concat is not None or hdf5.is_netcdf(paths[0])):
        kind = "NetCDF"
    if kind == "NetCDF":
        found = netcdf.describe(paths, member, variables, concat, allow_gaps, memory)
    elif kind == "HDF5":
        found = hdf5.describe(paths, member, variables)
    else:
        _refuse(paths[0], concat=concat, variables=variables)
        found = tiff.describe(paths, member)
    others = f" and {len(paths) - 1} more" if paths[1:] else ""
    found.name = os.path.abspath(paths[0]) + (f":{member}" if member else "") + others
    return _stamped(found, repr((member, variables, concat)).encode())


def _describe_object(
    source: Any, variables: list[str] | None, concat: str | None, memory: int
) -> Description:
    if _is_h5py(source):
        _refuse("an object of h5py's", concat=concat)
        found = hdf5.describe_open(source, variables)
        found.name = f"{source.file.filename}:{source.name}"
        # What is open for writing may change at any moment, and a file object has no times.
        is_settled = source.file.mode == "r" and bool(found.files)
        return _stamped(found, repr((source.name, variables)).encode() if is_settled else None)
    _refuse("an array", concat=concat, variables=variables)
    found = arrays.describe(source, memory)
    found.name = f"the {type(source).__name__}"
    return _stamped(found, found.stamp)


def _as_image(array: Array) -> None:
    """Names the axes of an array that has rows and columns as OME-Zarr does, and puts them in its order."""
    axes = [name and name.lower() for name in array.dimension_names or ()]
    if "s" in axes and "c" not in axes:
        axes[axes.index("s")] = "c"
    for axis in reversed(range(len(axes))):
        axes[axis] = axes[axis] or next((name for name in "ztc" if name not in axes), None)
    if {"y", "x"} <= set(axes) <= set("tczyx") and len(set(axes)) == len(axes):
        array.dimension_names = axes
        array.order = [axes.index(name) for name in "tczyx" if name in axes]


def _is_object(source: Any) -> bool:
    """Whether `source` holds values itself, rather than saying where they are."""
    # The engine reads the chunks of zarr-python's arrays itself.
    if isinstance(source, getattr(sys.modules.get("zarr"), "Array", ())):
        return False
    is_array = all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__"))
    return _is_h5py(source) or (is_array and not isinstance(source, str | bytes))


def _is_h5py(source: Any) -> bool:
    h5py = sys.modules.get("h5py")
    return h5py is not None and isinstance(source, h5py.Dataset | h5py.Group)


def _refuse(source: str, **settings: object) -> None:
    for name, value in settings.items():
        if value is not None:
            raise ValueError(
                f"{source}: {name} is for NetCDF{' and HDF5' if name == 'variables' else ''} files"
            )


def _stamped(found: Description, settings: bytes | None) -> Description:
    found.files = list(dict.fromkeys(map(os.path.abspath, found.files)))
    # A file's name may be in any encoding.
    found.name = text(found.name)
    found.left_out = list(map(text, dict.fromkeys(found.left_out)))
    states = [
        (file, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for file in found.files for it in [os.stat(file)]
    ]
    found.stamp = None if settings is None else hashlib.sha256(settings + ascii(states).encode()).digest()
    return found
