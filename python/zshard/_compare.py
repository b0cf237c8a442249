"""What an array is compared with element by element."""

import datetime
from collections.abc import Sequence

import numpy as np


def has_values(other: object) -> bool:
    """False for a marker such as None, which is no reason to read an array, and for a lazy array."""
    if np.isscalar(other) or isinstance(other, Sequence | datetime.date | datetime.timedelta):
        return True
    # One with ufuncs of its own takes the comparison over.
    return hasattr(type(other), "__array__") and not hasattr(type(other), "__array_ufunc__")
