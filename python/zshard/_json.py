"""Values cross to the native module as JSON text."""

import json
from collections.abc import Mapping

import numpy as np


def dumps(value: object) -> str:
    """JSON for `value`, which may hold NumPy's numbers and arrays."""
    return json.dumps(value, default=_plain)


def _plain(value: object) -> object:
    # Dates and long doubles have no Python value that JSON holds exactly.
    if (
        isinstance(value, np.ndarray | np.generic)
        and value.dtype.kind not in "Mm"
        and value.dtype.char != "g"
    ):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be stored as JSON")
