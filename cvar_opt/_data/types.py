"""The types of the arrays that the package passes around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
#: Some places in a vector. A slice is much the faster, so it is used wherever it can be.
Index = slice | Indices


def as_index(places: Indices) -> Index:
    """Return sorted, distinct places as a slice if they form one."""
    if len(places) == 0:
        return slice(0, 0)
    first, last = int(places[0]), int(places[-1])
    return slice(first, last + 1) if last - first + 1 == len(places) else places


def joined(arrays: list[Floats]) -> Floats:
    """Concatenate arrays, or return the only one as it is."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
