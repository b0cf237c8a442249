"""Sources in other formats, described for the native module. Each format's library is imported when it is needed."""

import hashlib
import os
import sys
from typing import Any

from zshard._import import arrays, hdf5, netcdf, tiff
from zshard._import.model import Description


def describe_files(
    kind: str,
    files: list[str],
    member: str | None,
    variables: list[str] | None,
    concat: str | None,
    allow_gaps: bool,
    memory: int,
) -> Description:
    """`files`, which are all "TIFF", "HDF5" or "NetCDF", or the `member` of each."""
    if kind == "HDF5" and (concat is not None or hdf5.is_netcdf(files[0])):
        kind = "NetCDF"
    if kind == "NetCDF":
        found = netcdf.describe(files, member, variables, concat, allow_gaps, memory)
    elif kind == "HDF5":
        found = hdf5.describe(files, member, variables)
    else:
        _refuse(files[0], concat=concat, variables=variables)
        found = tiff.describe(files, member)
    return _stamped(found, repr((member, variables, concat)).encode())


def describe_object(source: Any, variables: list[str] | None, concat: str | None, memory: int) -> Description:
    """An array-like, or a group of h5py's."""
    if _is_h5py(source):
        _refuse("an object of h5py's", concat=concat)
        found = hdf5.describe_open(source, variables)
        # What is open for writing may change at any moment, and a file object has no times.
        is_settled = source.file.mode == "r" and bool(found.files)
        return _stamped(found, repr((source.name, variables)).encode() if is_settled else None)
    _refuse("an array", concat=concat, variables=variables)
    found = arrays.describe(source, memory)
    return _stamped(found, found.stamp)


def is_object(source: Any) -> bool:
    """Whether `source` holds values itself, rather than saying where they are."""
    is_array = all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__"))
    return _is_h5py(source) or (is_array and not isinstance(source, str | bytes))


def _is_h5py(source: Any) -> bool:
    h5py = sys.modules.get("h5py")
    return h5py is not None and isinstance(source, h5py.Dataset | h5py.Group)


def _refuse(source: str, **settings: object) -> None:
    for name, value in settings.items():
        if value is not None:
            raise ValueError(f"{source}: {name} is for NetCDF{' and HDF5' if name == 'variables' else ''} files")


def _stamped(found: Description, settings: bytes | None) -> Description:
    found.files = list(dict.fromkeys(map(os.path.abspath, found.files)))
    found.left_out = list(dict.fromkeys(found.left_out))
    states = [(file, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for file in found.files for it in [os.stat(file)]]
    found.stamp = None if settings is None else hashlib.sha256(settings + ascii(states).encode()).digest()
    return found
