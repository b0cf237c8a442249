"""The stores of other libraries as places. The native module calls `resolve` for all but paths and URLs.

Each becomes a store of zarr-python's first, which is imported only then.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zshard._native import Source

if TYPE_CHECKING:
    from zshard._stores.root import Root

_LIBRARIES = {"zarr", "obstore", "fsspec", "zshard"}


def resolve(
    value: object, is_writing: bool, storage_options: Mapping[str, Any] | None
) -> tuple[Source | Path, str, Root]:
    """The engine's store or the folder that `value` stands for, the path in that, and the store object."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if not isinstance(value, str) and not libraries & _LIBRARIES:
        advice = ": pass its `store`" if hasattr(value, "store") else ""
        raise TypeError(f"a location is a path, a URL or a store, not {type(value).__name__}{advice}")
    if isinstance(value, str) and is_writing:
        raise ValueError(
            f"a chain of URLs such as {value.partition(':')[0]}:: is only read, since a write on top of a "
            "cached copy can undo another's: write to the last URL alone"
        )
    if importlib.util.find_spec("zarr") is None:
        raise ImportError("store objects and chains of URLs need zarr-python: pip install 'zshard[zarr]'")
    from zshard._stores.root import find

    root, path = find(value, storage_options)
    root.check(is_writing, None if isinstance(value, str) else storage_options)
    return root.open(), path, root
