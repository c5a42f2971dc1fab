"""Factorise the reduced Newton matrix ``[[H, A.T], [A, -D]]``, with H and D semidefinite.

NumPy and SciPy each bring their own BLAS, and their two pools of threads fight over the cores
when calls alternate: solves take three times as long. So SciPy gets only what runs on one thread.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dgetrf, dgetrs

from cvar_opt._data.matrices.stepwise import cholesky, symmetric_product
from cvar_opt._data.types import Floats

Solve = Callable[[Floats], Floats]

_THREADED_SIZE = 100  # OpenBLAS runs an LU of fewer than 10,000 entries on one thread
# Added to a unit diagonal. Duplicate columns and redundant equalities would leave a pivot of zero.
_REGULARIZATION = 1e-15
# Tried in turn in the rare case that rounding makes a pivot negative. Refinement takes them out.
_EXTRA_SHIFTS = (1e-13, 1e-11, 1e-8)


def factorize(matrix: Floats, n_variables: int) -> Solve:
    """Return a function that solves with the matrix, or gives NaN. The matrix is overwritten."""
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    size = np.sqrt(np.abs(diagonal))
    if len(matrix) > n_variables:
        largest = np.abs(matrix[n_variables:, :n_variables] / size[:n_variables]).max(axis=1)
        np.maximum(size[n_variables:], largest, out=size[n_variables:])
    scale = 1 / size
    matrix *= scale * scale[:, None]
    diagonal[:n_variables] += _REGULARIZATION
    diagonal[n_variables:] -= _REGULARIZATION
    solve = _by_lu(matrix) if len(matrix) < _THREADED_SIZE else _by_cholesky(matrix, n_variables)
    return lambda target: scale * solve(scale * target)


def _by_lu(matrix: Floats) -> Solve:
    factors, pivots, singular = dgetrf(matrix.T, overwrite_a=True)
    if singular:  # as when an equality is stated twice, and rounding takes the regularisation
        zeros = np.flatnonzero(factors.diagonal() == 0)
        factors[zeros, zeros] = _REGULARIZATION
    return lambda target: dgetrs(factors, pivots, target)[0]


def _by_cholesky(matrix: Floats, n: int) -> Solve:
    """Factorise H, and then the small Schur complement of the constraints.

    At a vertex H alone is singular, as the active constraints fix some directions. Substituting
    ``y = y' + c A x`` for the prices adds their curvature to H, and leaves the solution as it is.
    """
    if n == len(matrix):
        only = _cholesky(matrix)
        return lambda target: _backward(only, _forward(only, target))
    rows, slack = matrix[n:, :n], -matrix[n:, n:]
    c = 1 / max(np.abs(slack).sum(axis=1).max(), 1)
    coupled = rows - c * slack @ rows
    upper = _cholesky(matrix[:n, :n] + symmetric_product((c * rows).T, (rows + coupled).T))
    border = np.array([_forward(upper, row) for row in coupled])
    schur = _cholesky(symmetric_product(border, border) + slack)

    def solve(target: Floats) -> Floats:
        half = _forward(upper, target[:n] + c * target[n:] @ rows)
        prices = _backward(schur, _forward(schur, border @ half - target[n:]))
        x = _backward(upper, half - prices @ border)
        return np.concatenate([x, prices + c * rows @ x])

    def refined(target: Floats) -> Floats:
        first = solve(target)
        return first + solve(target - matrix @ first)

    return refined


def _cholesky(matrix: Floats) -> NDArray[np.floating]:
    """Return the upper factor in the column order of BLAS, or NaN."""
    with suppress(np.linalg.LinAlgError):
        return cholesky(matrix).T
    for shift in _EXTRA_SHIFTS:
        with suppress(np.linalg.LinAlgError):
            return cholesky(matrix + np.diag(shift * matrix.diagonal())).T
    return np.full_like(matrix, np.nan, order="F")


def _forward(upper: NDArray[np.floating], target: Floats) -> Floats:
    return dtrsv(upper, target, trans=1)


def _backward(upper: NDArray[np.floating], target: Floats) -> Floats:
    return dtrsv(upper, target)
