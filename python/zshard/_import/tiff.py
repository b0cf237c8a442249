"""TIFF files, through tifffile, which knows the microscopes' dialects: one file, or a stack of them."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from zshard._import import tiff_metadata
from zshard._import.model import Array, Description, Values, require, require_alike
from zshard._import.tiff_values import Locator
from zshard._native import CorruptError

# In files of these kinds nothing says which planes belong together, so all must.
_UNSTRUCTURED = ("generic", "shaped", "uniform")


def describe(files: list[str], member: str | None) -> Description:
    """The images of one file, or the one numbered `member`. Those of several files are stacked."""
    tifffile = require("tifffile", "tiff", "reading TIFF")
    locator = Locator(tifffile)
    with _opened(tifffile, files[0]) as file:
        first = _images(file, member, locator)
        _label(first, file, member)
    # Each file of an OME set describes the whole.
    covered = {os.path.realpath(name) for name in first.files}
    if len(files) == 1 or (len(covered) > 1 and covered.issuperset(map(os.path.realpath, files))):
        return first

    arrays = [(files[0], _only(first, files[0]))]
    for name in files[1:]:
        with _opened(tifffile, name) as file:
            found = _images(file, member, locator)
        if len(found.files) > 1:
            raise ValueError(f"{name}: it is one of an OME set of files: convert each set by itself")
        arrays.append((name, _only(found, name)))
        first.files += found.files
    require_alike(arrays)
    stack = arrays[0][1]
    if any(len(array.parts) > 1 for _, array in arrays):
        stack.parts = [_joined(array) for _, array in arrays]
    else:
        stack.parts = [array.parts[0] for _, array in arrays]
    stack.axis, stack.dimension_names = None, [None, *(stack.dimension_names or ())]
    return first


@contextmanager
def _opened(tifffile: Any, name: str) -> Iterator[Any]:
    try:
        # tifffile would take a file for uniform after a look at three of its planes.
        with tifffile.TiffFile(name, is_uniform=False) as file:
            _require_whole(file, name)
            yield file
    except (tifffile.TiffFileError, struct.error, IndexError, RuntimeError) as error:
        raise CorruptError(f"{name}: it is no TIFF file, or is damaged or cut short: {error}") from error


def _require_whole(file: Any, name: str) -> None:
    """tifffile reads what it can of a damaged file, and only logs the rest."""
    if not file.pages or not file.series:
        raise CorruptError(f"{name}: it holds no image, or is cut short")
    # ScanImage's and Hamamatsu's offsets overflow in sound files.
    if not (file.is_scanimage or file.is_ndpi):
        file.filehandle.seek(file.pages.next_page_offset)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise CorruptError(f"{name}: it is damaged or cut short after {len(file.pages)} of its planes")
    planes = (file.imagej_metadata or {}).get("images", 1) if file.is_imagej else 1
    if file.series[0].kind in _UNSTRUCTURED and planes > len(file.pages):
        raise CorruptError(f"{name}: it is cut short: ImageJ's description calls for {planes} planes")
    if file.is_shaped and file.series[0].kind == "generic" and '"truncated"' in file.pages.first.description:
        raise CorruptError(f"{name}: it is cut short: its description calls for more planes")


def _chosen(file: Any, member: str | None) -> list[tuple[int, Any]]:
    """The series that are converted, with their numbers."""
    every = list(enumerate(file.series))
    if member is not None:
        chosen = [(number, series) for number, series in every if str(number) == member.strip("/")]
        if not chosen:
            known = f"0 to {len(every) - 1}" if every[1:] else "only 0"
            raise FileNotFoundError(f"{file.filehandle.path}: there is no image {member}; it has {known}")
        return chosen
    if every[0][1].kind == "ome":
        return every
    if every[0][1].kind not in _UNSTRUCTURED:
        return every[:1]
    return [(number, series) for number, series in every if not _is_aside(series.keyframe)] or every[:1]


def _is_aside(page: Any) -> bool:
    return bool(page.is_reduced or page.is_mask or page.is_subifd)


def _images(file: Any, member: str | None, locator: Locator) -> Description:
    chosen, found, name = _chosen(file, member), Description(), file.filehandle.path
    every = [series for _, series in chosen]
    pages = (page for series in every if series.is_multifile for page in series if page is not None)
    found.files = list(dict.fromkeys([name, *(page.parent.filehandle.path for page in pages)]))
    if every[0].kind in _UNSTRUCTURED and member is None:
        every += [level for series in every for level in series.levels[1:] if not _is_aside(level.keyframe)]
    if len(every) == 1:
        found.nodes[""] = _array(every[0], [locator.series(every[0])])
    elif every[0].kind == "ome":
        found.nodes[""] = {}
        found.nodes |= {str(number): _array(series, [locator.series(series)]) for number, series in chosen}
    else:
        found.nodes[""] = _stacked(every, name, locator)
    return found


def _stacked(every: list[Any], name: str, locator: Locator) -> Array:
    """Series that were written one by one, or that tifffile parts since they are stored differently."""
    is_paged = every[0].kind == "generic"
    items = (
        sorted((page for series in every for page in series), key=lambda it: it.index) if is_paged else every
    )
    for number, item in enumerate(items):
        if (item.shape, item.dtype) != (items[0].shape, items[0].dtype):
            raise ValueError(
                f"{name}: image {number} holds {item.dtype} of shape {item.shape}, but the first holds "
                f"{items[0].dtype} of shape {items[0].shape}; '{name}:/0' converts only those like the first"
            )
    parts = [locator.pages([item], item.shape, name) if is_paged else locator.series(item) for item in items]
    return Array(parts, None, [None, *_names(items[0].axes)], fill=_fill(every[0]))


def _array(series: Any, parts: list[Values]) -> Array:
    return Array(parts, dimension_names=_names(series.axes), fill=_fill(series))


def _fill(series: Any) -> Any:
    return series.keyframe.nodata or None


def _names(axes: str) -> list[str | None]:
    """Q is an axis of unknown meaning, and I a sequence of planes."""
    return [None if axis in "QI" or axes.count(axis) > 1 else axis.lower() for axis in axes]


def _label(found: Description, file: Any, member: str | None) -> None:
    """Adds what the file says of its images, and lists the others."""
    chosen = _chosen(file, member)
    for number, series in chosen:
        array = found.nodes.get(str(number), found.nodes[""])
        if isinstance(array, Array) and not array.attributes:
            array.attributes = tiff_metadata.attributes(series, found.left_out)
            array.picture = tiff_metadata.picture(file, series, number)
        if series.levels[1:]:
            found.left_out.append(f"image {number}: its {len(series.levels) - 1} levels of lower resolution")
        if series.transform is not None:
            found.left_out.append(f"image {number}: the scaling of its stored values")
    numbers = {number for number, _ in chosen}
    for number, series in enumerate(file.series if member is None else ()):
        if number not in numbers:
            found.left_out.append(f"image {number}: {series.name or 'an aside'}, of shape {series.shape}")


def _only(found: Description, name: str) -> Array:
    if not isinstance(array := found.nodes[""], Array):
        raise ValueError(
            f"{name}: it holds {len(found.nodes) - 1} images: name one to stack, as in '*.tif:/0'"
        )
    return array


def _joined(array: Array) -> Values:
    """One file's stack of planes, as a part of a larger stack."""
    if array.axis is not None:
        return array.parts[0]
    parts = array.parts
    chunks = (1, *parts[0].chunks)
    return Values(
        array.shape, array.dtype, chunks, lambda box: np.stack([p.read(box[1:]) for p in parts[box[0]]])
    )
