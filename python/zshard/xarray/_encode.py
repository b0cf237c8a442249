"""From xarray's variables to the numbers that are stored, by xarray's own CF encoding."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from xarray import Dataset, Variable, conventions
from xarray.backends import zarr as xarrays_own

from zshard._native import Array
from zshard.xarray._stored import AnyVariable, stored_variable

_TAKES_FORMAT = "zarr_format" in inspect.signature(xarrays_own.encode_zarr_variable).parameters


def contents(dataset: Dataset) -> tuple[dict[str, AnyVariable], dict[str, Any]]:
    """Copies of the variables, and the group's attributes. Both say which variables are coordinates."""
    for name in dataset.variables:
        if not isinstance(name, str):
            raise TypeError(f"the name of a variable must be a str, not {name!r}")
        if not name or "/" in name:
            raise ValueError(f"the name of a variable cannot be empty or hold a slash, as {name!r} does")
    variables, attributes = conventions.encode_dataset_coordinates(dataset)
    return variables, as_json(attributes)


def as_json(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in attributes.items()
    }


def encode(name: str, variable: AnyVariable, zarr_format: int) -> AnyVariable:
    """`variable` as its own `encoding` has it stored. A Dask array stays lazy."""
    if variable.size == 0:
        variable = variable.compute()
    keywords: dict[str, Any] = {"zarr_format": zarr_format} if _TAKES_FORMAT else {}
    encoded: AnyVariable = xarrays_own.encode_zarr_variable(variable, name=name, **keywords)
    return encoded


def mask_attribute(value: Any, dtype: np.dtype[Any]) -> Any:
    """`_FillValue` as xarray spells it in Zarr v3."""
    return xarrays_own.FillValueCoder.encode(value, dtype)


def encode_like(variables: Mapping[str, AnyVariable], arrays: Mapping[str, Array]) -> dict[str, AnyVariable]:
    """The variables that `arrays` already has, with the encoding and the order of dimensions stored there."""
    stored = {name: stored_variable(array) for name, array in arrays.items()}
    # Together, since bounds take their units from the variable that names them.
    decoded, _, _ = conventions.decode_cf_variables(
        stored, {}, decode_timedelta=_durations(variables, stored)
    )
    encoded = {}
    for name, array in arrays.items():
        given, dimensions = variables[name].copy(deep=False), stored[name].dims
        if sorted(map(str, given.dims)) != sorted(map(str, dimensions)):
            raise ValueError(
                f"variable {name!r} has dimensions {given.dims}, but is stored with {dimensions}"
            )
        _check_kind(name, given, decoded[name], array)
        given.encoding = decoded[name].encoding
        result = encode(
            name, given if given.dims == dimensions else given.transpose(*dimensions), array.zarr_format
        )
        _check_units(name, result, decoded[name])
        encoded[name] = result
    return encoded


def _durations(variables: Mapping[str, AnyVariable], stored: Mapping[str, AnyVariable]) -> Any:
    """Whether "days" make a duration is not always stored, so the new values decide."""
    return {name: variables[name].dtype.kind == "m" for name in stored}


def _check_kind(name: str, given: AnyVariable, stored: AnyVariable, array: Array) -> None:
    """Refuses values that a cast to the stored type would change without a word."""
    is_time = "since" in str(stored.encoding.get("units"))
    if is_time != (given.dtype.kind == "M") and given.dtype.kind != "O" and "units" not in given.attrs:
        raise ValueError(f"variable {name!r} holds {given.dtype}, but is stored as {stored.dtype}")
    if array.dtype.kind in "US" and given.size:
        room = array.dtype.itemsize // (4 if array.dtype.kind == "U" else 1)
        # Only values in memory can be measured. For others the type must do.
        if given.chunks is None:
            fits = max(len(text) for text in np.asarray(given.values).flat) <= room
        else:
            fits = given.dtype.kind == array.dtype.kind and given.dtype.itemsize <= array.dtype.itemsize
        if not fits:
            raise ValueError(f"variable {name!r} is stored as {array.dtype}, which would cut its new strings")


def _check_units(name: str, encoded: AnyVariable, stored: AnyVariable) -> None:
    """If the stored units cannot express a time, xarray takes finer ones, which no reader would know."""
    old, new = stored.encoding.get("units"), encoded.attrs.get("units")
    if old is None or new is None or new == old:
        return
    if _unit(old) != _unit(new) or _epoch(old, stored) != _epoch(new, stored):
        raise ValueError(
            f"variable {name!r} is stored in {old!r}, but its new values need {new!r}: "
            f"create the dataset with encoding={{{name!r}: {{'units': {new!r}}}}}"
        )


def _unit(units: str) -> str:
    return units.split()[0].lower().removesuffix("s")


def _epoch(units: str, stored: AnyVariable) -> Any:
    """The same moment has many spellings."""
    if "since" not in units:
        return None
    zero = Variable((), 0, {"units": units, "calendar": stored.encoding.get("calendar", "standard")})
    return conventions.decode_cf_variable("epoch", zero).values[()]
