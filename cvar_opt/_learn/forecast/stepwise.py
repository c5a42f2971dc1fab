"""Forward selection: a least-squares fit on only those columns that clearly matter."""

import numpy as np
from scipy.special import stdtrit

from cvar_opt._data.types import Floats

_LEVEL = 0.05  # the chance that some column which does not matter is chosen
_MOST_COLUMNS = 12  # to bound the work; a price depends on a few features
_ROUNDING = 1e-12  # a variance this small beside the one at the start is all rounding


def stepwise_slopes(design: Floats, target: Floats, p: Floats) -> Floats:
    """Return a slope for each column, which is 0 unless the column passes a t-test.

    The rows have the probabilities p. Each step takes the column that explains most of what is
    left, and the level of its test is divided among all the columns (Bonferroni).
    """
    root, n_rows, slopes = np.sqrt(p), 1 / float(p @ p), np.zeros(design.shape[1])
    columns, values = root[:, None] * (design - p @ design), root * (target - p @ target)
    # What the chosen columns leave unexplained, of the other columns and of the target.
    free, left = columns.copy(), values.copy()
    chosen: list[int] = []
    for _ in range(min(_MOST_COLUMNS, len(slopes))):
        freedom, variances = n_rows - len(chosen) - 2, (free**2).sum(axis=0)
        if round(freedom, 6) < 1 or left @ left <= _ROUNDING * (values @ values):
            break
        variances[variances <= _ROUNDING] = np.inf  # the columns are of size 1
        gains = (left @ free) ** 2 / variances
        best = int(np.argmax(gains >= gains.max() * (1 - _ROUNDING)))  # the first of equals
        critical = stdtrit(freedom, _LEVEL / (2 * len(slopes)))
        if gains[best] * freedom <= critical**2 * max(left @ left - gains[best], 0):
            break
        chosen.append(best)
        unit = free[:, best] / np.sqrt(variances[best])
        left -= unit * (unit @ left)
        free -= np.outer(unit, unit @ free)
    slopes[chosen] = np.linalg.lstsq(columns[:, chosen], values)[0]
    return slopes
