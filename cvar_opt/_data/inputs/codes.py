"""Recognise the runs of nines that data vendors write in place of a missing value."""

from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Mask

FLOAT32_ERROR = 2e-7  # relative, of a float32 number that was divided by 100
NINES = np.array([99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999])


def _intervals(codes: Any) -> Floats:
    """Return, in order, the two ends of the values that round to each code."""
    return np.outer(np.unique(codes), [1 - FLOAT32_ERROR, 1 + FLOAT32_ERROR]).ravel()


# Losses may have been read as per cent. 0.99 is left out, as it is a common loss on default.
IN_LOSSES = _intervals(np.round([*NINES, *NINES[1:] / 100], 4))
IN_PRICES = _intervals([*NINES[2:], 99999.99])  # 99 and 99.9 are common prices


def is_code(values: Floats, intervals: Floats = IN_LOSSES) -> Mask:
    """Tell which positive values are runs of nines."""
    return intervals.searchsorted(values) % 2 == 1
