"""NetCDF variables, and what the CF conventions say their stored numbers mean.

Numbers are copied as they are stored, with the attributes that explain them. Where one set of attributes
cannot explain all, xarray decodes them, so that the result is what it would show of the files.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zshard._import.model import Values, in_memory, require

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_TIME = ("units", "calendar")


@dataclass(frozen=True)
class Variable:
    file: str
    path: str
    dimensions: tuple[str, ...]
    attributes: dict[str, Any]
    values: Values
    # The units and calendar of the variable whose bounds these are.
    inherited: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_time(self) -> bool:
        return " since " in str(self.get("units")) and self.values.dtype.kind in "iuf"

    def get(self, name: str) -> Any:
        return self.attributes.get(name, self.inherited.get(name))

    def some(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := self.get(name)) is not None}

    def without(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: value for name, value in self.attributes.items() if name not in set(names)}

    def named(self, attribute: str) -> list[str]:
        """The paths of the variables beside it that an attribute lists."""
        group = self.path.removesuffix(self.name)
        return [group + name for name in str(self.attributes.get(attribute, "")).split()]


def reconciled(variables: Sequence[Variable], memory: int, notes: list[str]) -> list[Variable]:
    """One variable of several files, so that the first one's attributes hold for all."""
    first = variables[0]
    other = next((it for it in variables if _encoding(it) != _encoding(first)), None)
    if first.is_time and other is not None:
        result = _retimed(variables, memory)
        notes.append(
            f"/{first.path}: its units differ between the files, and are now {result[0].get('units')}"
        )
        return result
    for it in variables:
        if str(it.get("units") or "").split() != str(first.get("units") or "").split():
            cause = f"{it.path} is in {it.get('units')!r}, but in {first.get('units')!r} in {first.file}"
            raise ValueError(f"{it.file}: {cause}")
    if other is None and not _is_packed_in_float32(first):
        return list(variables)
    if any(it.values.dtype.kind not in "iuf" for it in variables):
        if other is not None and other.values.dtype != first.values.dtype:
            cause = f"{other.path} holds {other.values.dtype}, but {first.values.dtype} in {first.file}"
            raise ValueError(f"{other.file}: {cause}")
        return list(variables)
    result = _unpacked(variables)
    cause = (
        "its type, packing or fill value differs between the files" if other else "it is packed in float32"
    )
    notes.append(f"/{first.path}: {cause}, so it is stored unpacked, as {result[0].values.dtype}")
    return result


def _encoding(variable: Variable) -> str:
    stated = variable.some(_PACKING + _TIME if variable.is_time else _PACKING)
    return repr(
        [
            variable.values.dtype,
            *((name, np.asarray(it).dtype, np.ravel(it).tolist()) for name, it in stated.items()),
        ]
    )


def _is_packed_in_float32(variable: Variable) -> bool:
    """xarray unpacks in the precision of the attributes, and those of Zarr are all of double precision."""
    scale, offset, dtype = variable.get("scale_factor"), variable.get("add_offset"), variable.values.dtype
    is_wide = dtype.kind in "iu" and dtype.itemsize == 4
    return isinstance(scale, np.float32) and (
        offset is None or (isinstance(offset, np.float32) and not is_wide)
    )


def _xarray() -> Any:
    return require("xarray", "netcdf", "reconciling packing or time units")


def _decoded(values: NDArray[Any], attributes: dict[str, Any]) -> NDArray[Any]:
    xarray = _xarray()
    dataset = xarray.Dataset({"values": ("all", values.ravel(), attributes)})
    return np.reshape(xarray.decode_cf(dataset, decode_timedelta=False)["values"].values, values.shape)


def _unpacked(variables: Sequence[Variable]) -> list[Variable]:
    dtype = np.result_type(*(_decoded(np.zeros(1, it.values.dtype), it.some(_PACKING)) for it in variables))
    masked = {"_FillValue": np.nan} if dtype.kind == "f" else {}

    def unpack(variable: Variable) -> Variable:
        read, packing = variable.values.read, variable.some(_PACKING)
        values = replace(
            variable.values, dtype=dtype, pieces=None, read=lambda box: _decoded(read(box), packing)
        )
        return replace(variable, values=values, attributes=variable.without(_PACKING) | masked)

    return [unpack(variable) for variable in variables]


def _retimed(variables: Sequence[Variable], memory: int) -> list[Variable]:
    """Whole numbers of the first one's units, or of finer ones if the times need them."""
    first, xarray, times = variables[0], _xarray(), []
    sizes = [math.prod(it.values.shape) for it in variables]
    if (needed := 32 * sum(sizes)) > memory:
        raise ValueError(
            f"{first.file}: restating the times in {first.path} needs {needed >> 20}MiB: allow more memory"
        )
    with warnings.catch_warnings(action="ignore"):
        for it in variables:
            try:
                times.append(_decoded(it.values.whole(), it.some(_PACKING + _TIME)).ravel())
            except (ValueError, OverflowError) as error:
                raise ValueError(f"{it.file}: the times in {it.path} cannot be read: {error}") from error
            if not it.is_time or (
                sizes[0] and times[-1].size and _calendar(times[-1]) != _calendar(times[0])
            ):
                ours, theirs = (" and ".join(map(repr, side.some(_TIME).values())) for side in (it, first))
                raise ValueError(
                    f"{it.file}: {it.path} has {ours or 'no units'}, but {theirs} in {first.file}"
                )
        joined = xarray.Variable(
            "all", np.concatenate(times), encoding=first.some(_TIME) | {"dtype": np.dtype("i8")}
        )
        encoded = xarray.coders.CFDatetimeCoder().encode(joined)
    numbers = np.split(encoded.values, np.cumsum(sizes)[:-1])
    return [
        replace(
            it,
            values=in_memory(own.reshape(it.values.shape)),
            attributes=it.without(_PACKING) | encoded.attrs,
        )
        for it, own in zip(variables, numbers, strict=True)
    ]


def _calendar(times: NDArray[Any]) -> str:
    return str(times[0].calendar) if times.dtype.kind == "O" else times.dtype.kind
