"""Dense algebra in steps, as one call of BLAS on thousands of variables lasts for seconds."""

import numpy as np

from cvar_opt._data.clock import check_clock
from cvar_opt._data.types import Floats

_STEP = 2e9  # multiplications: about a tenth of a second
_LEAST_BLOCK = 192  # rows: BLAS is slower on thinner blocks


def symmetric_product(left: Floats, right: Floats) -> Floats:
    """Return ``left @ right.T``, which is known to be symmetric."""
    size, length = left.shape
    if size * size * length <= 2 * _STEP:
        return left @ right.T
    result, step = np.empty((size, size)), max(int(_STEP / left.size), _LEAST_BLOCK)
    for start in range(0, size, step):
        check_clock()
        rows, end = slice(start, start + step), start + step
        result[rows, :end] = left[rows] @ right[:end].T
        result[:start, rows] = result[rows, :start].T
    return result


def cholesky(matrix: Floats) -> Floats:
    """Return the lower factor, or raise `LinAlgError`."""
    size = len(matrix)
    if size**3 <= 3 * _STEP:
        return np.asarray(np.linalg.cholesky(matrix), dtype=np.float64)
    from scipy.linalg import solve_triangular  # SciPy is slow to import

    lower, step = np.zeros((size, size)), 2 * _LEAST_BLOCK
    for start in range(0, size, step):
        check_clock()
        own, below = slice(start, start + step), slice(start + step, size)
        panel = matrix[start:, own] - lower[start:, :start] @ lower[own, :start].T
        lower[own, own] = top = np.linalg.cholesky(panel[:step])
        lower[below, own] = solve_triangular(top, panel[step:].T, lower=True, check_finite=False).T
    return lower
