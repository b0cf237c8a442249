"""Which files the user means: patterns, their order, the member after a colon, and each file's format."""

import glob
import os
import re
from dataclasses import dataclass
from typing import Any, Literal

from zshard._import.attributes import METADATA_NAMES
from zshard._native import CorruptError

Kind = Literal["TIFF", "HDF5", "NetCDF"]

_HDF5 = b"\x89HDF\r\n\x1a\n"
_SIGNATURES: dict[Kind, tuple[bytes, ...]] = {
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "NetCDF": (b"CDF\1", b"CDF\2", b"CDF\5"),
    "HDF5": (_HDF5,),
}
# A file with such a name is not taken for Zarr, whatever it holds.
_ENDINGS: dict[Kind, tuple[str, ...]] = {
    "TIFF": (".tif", ".tiff", ".btf", ".tf2", ".tf8"),
    "NetCDF": (".nc", ".nc3", ".nc4", ".cdf"),
    "HDF5": (".h5", ".hdf5", ".hdf", ".he5"),
}


@dataclass(frozen=True)
class Files:
    paths: list[str]
    kind: Kind
    member: str | None


def find(source: Any) -> Files | None:
    """The files that a name or a list of names stands for. None if it is one name of something else."""
    is_list = isinstance(source, list | tuple)
    if not is_list and not isinstance(source, str | bytes | os.PathLike):
        return None
    if is_list and not all(isinstance(name, str | bytes | os.PathLike) for name in source):
        raise TypeError("a list must hold paths: make an array of values")
    given = [os.path.expanduser(os.fsdecode(name)) for name in (source if is_list else [source])]
    if not given:
        raise ValueError("the list of files is empty")
    if any(re.match(r"\w+::|(?!file://).*://", name) and not os.path.isfile(name) for name in given):
        if is_list:
            raise ValueError("only local files can be joined: download them, or mount them")
        return None
    found = [_expanded(name.removeprefix("file://")) for name in given]
    if (
        not is_list
        and found[0] == ([given[0].removeprefix("file://")], None)
        and not _is_foreign(found[0][0][0])
    ):
        return None
    paths, members = [path for own, _ in found for path in own], {member for _, member in found}
    if len(members) > 1:
        raise ValueError(
            f"the files must name one member, not {', '.join(sorted(it or 'none' for it in members))}"
        )
    kinds = [_kind(path) for path in paths]
    for path, kind in zip(paths, kinds, strict=True):
        if (kind == "TIFF") != (kinds[0] == "TIFF"):
            raise ValueError(f"{path}: it is {kind}, but {paths[0]} is {kinds[0]}")
    return Files(paths, "NetCDF" if "NetCDF" in kinds else kinds[0], members.pop())


def from_shell(arguments: list[str]) -> str | list[str]:
    """A command's sources. A shell that expands a pattern puts 10 before 2, so that order is undone."""
    if len(arguments) == 1 or not any(
        _is_foreign(_expanded(name)[0][0]) for name in arguments if "://" not in name
    ):
        return arguments[0]
    return sorted(arguments, key=_natural)


def _natural(path: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if number % 2 else part.casefold() for number, part in enumerate(parts)], path


def _expanded(name: str) -> tuple[list[str], str | None]:
    """The files and the member. A name that exists means itself, whatever characters it has."""
    readings: list[tuple[str, str | None]] = [(name, None)]
    readings += [(name[: colon.start()], name[colon.end() :]) for colon in re.finditer("(?<=..):", name)]
    if planes := _planes(name):
        return planes, None
    for path, member in readings:
        if os.path.isfile(path) or (member is None and os.path.lexists(path)):
            return [path], member
    for path, member in readings:
        # Brackets are likelier to be part of a folder's name than to be a pattern.
        for pattern in dict.fromkeys([path.replace("[", "[[]"), path]) if re.search(r"[*?\[]", path) else ():
            if matches := [match for match in glob.glob(pattern, recursive=True) if os.path.isfile(match)]:
                return sorted(matches, key=_natural), member
    if path := next((path for path, _ in readings if _by_name(path)), ""):
        raise FileNotFoundError(
            f"{path}: no file {'matches' if re.search('[*?]', path) else 'has this name'}"
        )
    return [name], None


def _planes(folder: str) -> list[str]:
    """The TIFF files in a folder, unless it is one of Zarr's."""
    if not os.path.isdir(folder) or any(
        os.path.lexists(os.path.join(folder, name)) for name in METADATA_NAMES
    ):
        return []
    paths = glob.glob(os.path.join(glob.escape(folder), "*"))
    return sorted((path for path in paths if _by_name(path) == "TIFF" and os.path.isfile(path)), key=_natural)


def _by_name(path: str) -> Kind | None:
    return next((kind for kind, endings in _ENDINGS.items() if path.lower().endswith(endings)), None)


def _by_content(path: str) -> Kind | None:
    with open(path, "rb") as file:
        head, offset = file.read(8), 512
        # HDF5 may follow a block of the user's, as in MATLAB's files.
        while not (kind := next((it for it, starts in _SIGNATURES.items() if head.startswith(starts)), None)):
            file.seek(offset)
            if len(later := file.read(8)) < 8:
                return None
            head, offset = later if later == _HDF5 else head, 2 * offset
    return kind


def _is_foreign(path: str) -> bool:
    is_own = path.lower().endswith((".npy", ".zip"))
    return os.path.isfile(path) and not is_own and bool(_by_name(path) or _by_content(path))


def _kind(path: str) -> Kind:
    if os.path.isdir(path):
        raise ValueError(f"{path}: it is a folder, and only TIFF, HDF5 and NetCDF files are joined")
    kind, named = _by_content(path), _by_name(path)
    if kind is None and named is not None:
        raise CorruptError(
            f"{path}: it does not begin as {named} does: it is empty, damaged or in another format"
        )
    if kind is None:
        raise ValueError(f"{path}: it is no TIFF, HDF5 or NetCDF file")
    # Older NetCDF 4 files have no mark of their own.
    return "NetCDF" if kind == "HDF5" and named == "NetCDF" else kind
