"""Other formats' attributes and names, as Zarr can hold them."""

import datetime
import enum
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

METADATA_NAMES = {"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"}


def text(value: str | bytes) -> str:
    """Old files hold Latin-1 where they promise ASCII or UTF-8."""
    raw = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


def is_node_name(name: str | bytes) -> bool:
    return isinstance(name, str) and bool(name.strip(".")) and name not in METADATA_NAMES


def plain(value: Any) -> Any:
    """`value` as JSON holds it. Raises TypeError for what JSON cannot hold."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.names is not None and value.ndim == 0:
            return {name: plain(value[name]) for name in value.dtype.names}  # type: ignore[index]
        if value.dtype.kind in "biuf":
            return value.astype(float).tolist() if value.dtype.kind == "f" else value.tolist()
        if value.ndim > 0:
            return [plain(item) for item in value]  # type: ignore[union-attr]
        if value.dtype.kind == "V":
            raise TypeError("binary data")
        value = value.item()
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, bytes) and b"\0" in value.rstrip(b"\0"):
        raise TypeError("binary data")
    if isinstance(value, str | bytes):
        return text(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {text(str(name)): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    kind = type(value).__name__
    raise TypeError("a reference" if kind.endswith("Reference") else f"a value of type {kind}")


def portable(items: Iterable[tuple[str, Any]], owner: str, left_out: list[str]) -> dict[str, Any]:
    """The attributes that JSON can hold. The others are added to `left_out`."""
    kept = {}
    for name, value in items:
        try:
            kept[text(name)] = plain(value)
        except TypeError as error:
            left_out.append(f"{owner}@{text(name)}: {error}")
    return kept
