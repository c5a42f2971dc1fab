"""Small tools for CVXPY's expressions and their values. Entries are in column order, as there."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap
from cvxpy.atoms.atom import Atom
from scipy import sparse

from cvar_opt._data.types import Floats, Indices


def is_readable(expression: cp.Expression) -> bool:
    """Tell whether an expression is real and piecewise linear, and has variables."""
    is_piecewise_linear = expression.is_affine() or expression.is_pwl()
    return is_piecewise_linear and not expression.is_constant() and not expression.is_complex()


def signed_like(original: cp.Expression, replacement: cp.Expression) -> cp.Expression:
    """Declare the original's sign, on which the convexity of the atoms around it may rest."""
    if original.is_nonneg():
        return replacement if replacement.is_nonneg() else nonneg_wrap(replacement)
    return nonpos_wrap(replacement) if original.is_nonpos() else replacement


def flat(expression: cp.Expression) -> cp.Expression:
    """Return an expression as a vector."""
    return expression if expression.ndim == 1 else cp.vec(expression, order="F")


def dense(value: Any) -> Floats:
    """Return a CVXPY value as an array of floats."""
    return np.asarray(value.toarray() if sparse.issparse(value) else value, dtype=np.float64)


def entries(value: Any) -> Floats:
    """Return a CVXPY value as a vector."""
    return dense(value).ravel(order="F")


def numbered(shape: tuple[int, ...], start: int = 0) -> Indices:
    """Return an array of this shape that holds each entry's position."""
    return np.arange(start, start + np.prod(shape, dtype=np.intp)).reshape(shape, order="F")


def reduced(shape: tuple[int, ...], axis: int | tuple[int, ...] | None) -> Indices:
    """Return a row for each entry of a sum along these axes, with the positions that it sums."""
    axes = np.arange(len(shape)) if axis is None else np.atleast_1d(axis)
    ahead = np.moveaxis(numbered(shape), tuple(axes), tuple(range(len(axes))))
    return ahead.reshape(np.prod(ahead.shape[: len(axes)], dtype=np.intp), -1, order="F").T


def picking(chosen: Indices, size: int, factors: Floats | None = None) -> sparse.csr_array:
    """Return the matrix whose row i takes entry ``chosen[i]`` of a vector, times a factor."""
    values = np.ones(len(chosen)) if factors is None else factors
    return sparse.csr_array((values, chosen, np.arange(len(chosen) + 1)), (len(chosen), size))


def with_args(node: Any, args: list[cp.Expression]) -> Any:
    """Return an atom or a constraint with these arguments: itself, if they are its own."""
    is_same = all(new is old for new, old in zip(args, node.args, strict=True))
    return node if is_same else node.copy(args)


def substituted(node: Any, rule: Callable[[Any], Any]) -> Any:
    """Apply a rule from the root down, as far as the first node on each path that it changes."""
    if (new := rule(node)) is not node or not isinstance(node, Atom | cp.Constraint):
        return new
    return with_args(node, [substituted(arg, rule) for arg in node.args])
