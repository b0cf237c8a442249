"""HDF5 files, through h5py: the hierarchy, or one dataset of each file."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zshard._import import hdf5_values
from zshard._import.attributes import is_node_name, portable, text
from zshard._import.handles import Handles
from zshard._import.model import Array, Box, Description, Values, native, require, require_alike
from zshard._native import UnsupportedError

# How dimension scales are recorded. The names that they give are kept.
_SCALES = {"DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"}

Opener = Callable[[], AbstractContextManager[Any]]


def _library() -> Any:
    return require("h5py", "hdf5", "reading HDF5")


def is_netcdf(file: str) -> bool:
    with Handles(lambda path: _library().File(path, "r")).use(file) as root:
        return "_NCProperties" in root.attrs


def describe(files: list[str], member: str | None, variables: list[str] | None) -> Description:
    """The group or dataset `member`. Those of several files must be datasets, and are stacked."""
    h5py, stack = _library(), []
    handles = Handles(lambda file: h5py.File(file, "r"))
    for file in files:
        with handles.use(file) as root:
            node = root.get(member or "/")
            if node is None:
                raise FileNotFoundError(
                    f"{file}: there is no {member}; the root has {', '.join(map(text, root))}"
                )
            reader = _Reader(h5py, lambda file=file: handles.use(file))  # type: ignore[misc]
            stack.append(reader.describe(node, member or "/", variables))
    first, arrays = stack[0], [found.nodes[""] for found in stack]
    if len(files) == 1:
        return first
    datasets = [array for array in arrays if isinstance(array, Array)]
    if len(datasets) < len(files):
        raise ValueError(
            f"{files[0]}: of several HDF5 files, one dataset each is stacked: name it, as in '*.h5:/raw'"
        )
    require_alike(list(zip(files, datasets, strict=True)))
    array = datasets[0]
    array.parts, array.axis = [dataset.parts[0] for dataset in datasets], None
    array.dimension_names = array.dimension_names and [None, *array.dimension_names]
    first.files = [file for found in stack for file in found.files]
    return first


def describe_open(node: Any, variables: list[str] | None) -> Description:
    """A dataset or a group that the caller has opened."""
    if node.file.mode != "r":
        node.file.flush()
    return _Reader(_library(), lambda: nullcontext(node)).describe(node, node.name, variables)


class _Reader:
    def __init__(self, h5py: Any, opener: Opener) -> None:
        self._h5py, self._opener = h5py, opener
        self._found = Description()
        self._seen: dict[Any, str] = {}

    def describe(self, node: Any, address: str, variables: list[str] | None) -> Description:
        found, file = self._found, node.file.filename
        wanted = variables and {name.strip("/") for name in variables}
        for name in wanted or ():
            if not isinstance(node, self._h5py.Group) or node.get(name) is None:
                raise ValueError(f"{file}: there is no {name!r} in {address}")
        self._add(node, address, "", wanted or None)
        if not found.nodes:
            raise UnsupportedError(f"{file}: Zarr cannot hold {found.left_out[-1]}")
        return found

    def _add(self, node: Any, address: str, path: str, wanted: set[str] | None) -> None:
        """`address` leads to `node` from what the opener gives, and `path` is its place in the copy."""
        h5py, found, shown = self._h5py, self._found, f"/{path}" if path else address
        if os.path.isfile(node.file.filename):
            found.files.append(node.file.filename)
        if obstacle := self._obstacle(node):
            found.left_out.append(f"{shown}: {obstacle}")
            return
        attributes = portable(self._attributes(node, shown), shown, found.left_out)
        if isinstance(node, h5py.Dataset):
            found.nodes[path] = self._array(node, address, attributes)
            if h5py.check_enum_dtype(node.dtype):
                found.left_out.append(f"{shown}: the names of its enumerated values")
            return
        found.nodes[path], self._seen[node.id] = attributes, shown
        for name in node:
            own = f"{path}/{text(name)}".lstrip("/")
            if wanted is not None and not any(f"{other}/".startswith(f"{own}/") for other in wanted):
                continue
            link = node.get(name, getlink=True) if is_node_name(name) else None
            if link is None:
                found.left_out.append(f"/{own}: Zarr allows no such name")
            elif isinstance(link, h5py.HardLink) or wanted is not None:
                below = None if wanted is None or own in wanted else wanted
                self._add(node[name], f"{address.rstrip('/')}/{name}", own, below)
            else:
                file = f"{link.filename}:" if isinstance(link, h5py.ExternalLink) else ""
                found.left_out.append(f"/{own}: a link to {file}{link.path}")

    def _obstacle(self, node: Any) -> str | None:
        h5py = self._h5py
        if isinstance(node, h5py.Group):
            return f"another name for {self._seen[node.id]}" if node.id in self._seen else None
        if not isinstance(node, h5py.Dataset):
            return "a named type"
        if node.shape is None:
            return "a dataset with no shape"
        try:
            dtype = node.dtype
        except (TypeError, ValueError) as error:
            return f"a type that NumPy lacks ({error})"
        if h5py.check_ref_dtype(dtype):
            return "a dataset of references"
        if dtype.hasobject and not h5py.check_string_dtype(dtype):
            return "elements that have parts of any length, or references"
        return f"elements of type {dtype}" if dtype.char in "gG" and dtype.itemsize > 8 else None

    def _attributes(self, node: Any, shown: str) -> Iterator[tuple[str, Any]]:
        for name in node.attrs:
            try:
                if name not in _SCALES:
                    value = node.attrs[name]
                    yield name, None if isinstance(value, self._h5py.Empty) else value
            except (OSError, TypeError, ValueError) as error:
                self._found.left_out.append(f"{shown}@{text(name)}: it cannot be read ({error})")

    def _array(self, dataset: Any, address: str, attributes: dict[str, Any]) -> Array:
        values = hdf5_values.located(self._h5py, dataset) or self._through_library(dataset, address)
        array = Array([values], attributes=attributes)
        if values.dtype.kind != "T" and dataset.dtype.subdtype is None:
            array.fill = dataset.fillvalue
        names = [self._name(dataset, axis) for axis in range(dataset.ndim)]
        if any(names):
            array.dimension_names = names + [None] * (len(values.shape) - len(names))
            if "_FillValue" in attributes and values.dtype.kind in "iuf":
                array.mask = np.ravel(attributes.pop("_FillValue"))[0]
        return array

    def _name(self, dataset: Any, axis: int) -> str | None:
        if "DIMENSION_LABELS" in dataset.attrs and (label := text(dataset.attrs["DIMENSION_LABELS"][axis])):
            return label
        # References to scales are often left dangling by tools that copy files.
        try:
            scale = dataset if dataset.ndim == 1 and dataset.is_scale else dataset.dims[axis][0]
            return text(scale.name).rpartition("/")[2]
        except (RuntimeError, LookupError, AttributeError):
            return None

    def _through_library(self, dataset: Any, address: str) -> Values:
        hdf5_values.require_filters(self._h5py, dataset)
        self._found.files += _other_files(dataset)
        # Elements that are arrays become further axes, as in h5py.
        inner, rank, opener = dataset.dtype.shape, dataset.ndim, self._opener
        is_text = dataset.dtype.kind == "O"
        dtype = np.dtype("T") if is_text else native(dataset.dtype.base)

        def read(box: Box) -> NDArray[Any]:
            with opener() as root:
                node = root if isinstance(root, type(dataset)) else root[address]
                values: Any = np.asarray(node[box[:rank]], object if is_text else None)
            values = values[(..., *box[rank:])]
            return np.vectorize(text, [object])(values) if is_text else np.asarray(values)

        return Values(dataset.shape + inner, dtype, (dataset.chunks or (1,) * rank) + inner, read)


def _other_files(dataset: Any) -> list[str]:
    """The files that hold a virtual or an external dataset. HDF5 reads a missing one as the fill value."""
    names = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    folder, files = os.path.dirname(dataset.file.filename), []
    for name in {*names, *(entry[0] for entry in dataset.external or ())}:
        places = [os.path.join(folder, name), name, os.path.join(folder, os.path.basename(name))]
        if place := next(filter(os.path.isfile, places), None):
            files.append(place)
        elif name != "." and "%" not in name and "HDF5_VDS_PREFIX" not in os.environ:
            raise FileNotFoundError(
                f"{dataset.file.filename}: {dataset.name} lies in {name}, which is missing"
            )
    return files
