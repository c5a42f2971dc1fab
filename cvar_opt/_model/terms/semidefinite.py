"""Read a matrix that should be positive semidefinite, and factorise it."""

from contextlib import suppress
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import as_numbers, check_floats
from cvar_opt._data.inputs.frames import labels_of
from cvar_opt._data.inputs.names import check_unique
from cvar_opt._data.types import Floats

_NAME = "Quadratic's matrix"
_EPS = np.finfo(np.float64).eps
# Rounding, as a share of the largest eigenvalue: what a sum over a million rows can lose in
# float64, or a few roundings of a coarser type.
_FLOAT64_ROUNDING, _COARSE_ROUNDINGS = 1e-10, 8
_NEGLIGIBLE = 64 * _EPS  # of the largest entry: a zero that was computed as a difference
_FULL_RANK = 1e-4  # a Cholesky pivot of a correlation matrix that rounding cannot have made


def read_matrix(matrix: Any) -> tuple[tuple[Any, ...] | None, Floats, Floats | None]:
    """Return the names, the diagonal, and F with ``matrix = F @ F.T`` unless it is diagonal."""
    given = as_numbers(matrix, _NAME)
    table, names = check_floats(given, _NAME, (2,)), labels_of(matrix, "columns")
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            f"{_NAME} must be square, got shape {table.shape}. Pass a covariance matrix, such as "
            "np.cov(losses, rowvar=False)."
        )
    check_unique(names, _NAME)
    table = _in_column_order(table, labels_of(matrix, "index"), names)
    precision = float(np.finfo(given.dtype).eps) if given.dtype.kind == "f" else 0.0
    rounding = max(_FLOAT64_ROUNDING, _COARSE_ROUNDINGS * precision)
    if (skew := np.abs(table - table.T).max()) > rounding * np.abs(table).max():
        raise ValueError(
            f"{_NAME} must be symmetric, but differs from its transpose by {skew:.3g}. If it is a "
            "factor F, pass F @ F.T; otherwise pass (matrix + matrix.T) / 2."
        )
    diagonal = np.maximum(table.diagonal(), 0)
    if np.count_nonzero(table) == np.count_nonzero(diagonal):
        return names, diagonal, None
    return names, diagonal, _factor((table + table.T) / 2, diagonal, rounding)


def not_semidefinite(eigenvalue: float) -> ValueError:
    """Word the error for a matrix with this negative eigenvalue."""
    return ValueError(
        f"{_NAME} is not positive semidefinite, so the term is not convex: it has the eigenvalue "
        f"{eigenvalue:.3g}. Estimate it from complete rows, or set its negative eigenvalues to 0."
    )


def _in_column_order(
    table: Floats, rows: tuple[Any, ...] | None, names: tuple[Any, ...] | None
) -> Floats:
    if rows is None or names is None or rows == names:
        return table
    if set(rows) == set(names):
        return table[[rows.index(name) for name in names]]
    if tuple(range(len(table))) not in (rows, names):
        raise ValueError(
            f"{_NAME} has the rows {list(rows)[:5]} and the columns {list(names)[:5]}. Give both "
            "the same names."
        )
    return table


def _factor(table: Floats, diagonal: Floats, rounding: float) -> Floats:
    """Work on the correlations, so that variables in small units keep their digits."""
    noise = _NEGLIGIBLE * np.abs(table).max()
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, noise))
    correlations = table / sizes / sizes[:, None]
    with suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(correlations)
        if lower.diagonal().min() > _FULL_RANK:
            return sizes[:, None] * lower
    # A row that is all rounding makes nonsense of its correlations, so try without such rows, too.
    for counted in (np.ones(len(table), dtype=bool), np.abs(table).max(axis=1) > noise):
        values, vectors = np.linalg.eigh(correlations * np.outer(counted, counted))
        if values[0] >= -rounding * values[-1]:
            kept = values > max(len(table) * _EPS * values[-1], -values[0])
            return (
                (sizes * counted * (diagonal > 0))[:, None]
                * vectors[:, kept]
                * np.sqrt(values[kept])
            )
    direction = vectors[:, 0] / sizes
    raise not_semidefinite(min(np.linalg.eigvalsh(table)[0], values[0] / (direction @ direction)))
