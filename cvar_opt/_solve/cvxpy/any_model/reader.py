"""Reading a CVXPY expression as `Rows`: constant matrices times short expressions, and kinks.

The reader walks down from the root with a sparse `selection`, the linear map from the entries of
the current node to the rows being read. Signs, factors, slices and sums only change that map, so a
tall matrix is never rescaled or sliced. An atom that the reader does not know becomes an input as
it stands, which is slower and just as right. Entries are in column order, as in CVXPY.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.reshape import reshape
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from scipy import sparse

from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.cvxpy.any_model.expressions import (
    dense,
    entries,
    is_readable,
    numbered,
    picking,
    reduced,
    signed_like,
    substituted,
)
from cvar_opt._solve.cvxpy.any_model.rows import Block, DenseOrSparse, Kink, Rows

TALL = 700  # entries: measured, the rounds of even a narrow model add up to this many groups
_REARRANGEMENTS = (
    index, special_index, reshape, transpose, Promote, broadcast_to, Hstack, Vstack, Concatenate,
)  # fmt: skip
_KINKS = cp.maximum, cp.minimum, cp.abs, cp.max, cp.min, cp.norm_inf

Parts = Iterator[Block | Kink | Floats]  # whose sum is the rows being read


def read_rows(expression: cp.Expression, chosen: Indices) -> Rows:
    """Return the chosen entries of a convex expression, at its parameters' present values."""
    return _gather(_read(expression, picking(chosen, expression.size)), len(chosen))


def condensed(node: Any) -> Any:
    """Return a short affine sum over tall rows, such as a mean return, with its sums worked out.

    Any other node comes back as it is. Otherwise CVXPY would compile the rows in every round.
    """
    sums_rows = isinstance(node, Sum) or type(node) is MulExpression
    if not sums_rows or node.size >= TALL or not (is_readable(node) and node.is_affine()):
        return node
    if not any(arg.size >= TALL and arg.args and not arg.is_constant() for arg in node.args):
        return node
    identity = sparse.eye_array(node.size, format="csr")
    rows = _gather(_expand(node, identity), node.size)
    return signed_like(node, cp.reshape(rows.combined(identity), node.shape, order="F"))


def _gather(parts: Parts, n_rows: int) -> Rows:
    blocks, kinks, offset = [], [], np.zeros(n_rows)
    for part in parts:
        if isinstance(part, Block):
            blocks.append(part)
        elif isinstance(part, Kink):
            kinks.append(part)
        else:
            offset += part
    return Rows(blocks, kinks, offset)


def _read(node: cp.Expression, selection: sparse.csr_array) -> Parts:
    """Yield the parts of ``selection @ flat(node)``."""
    if selection.nnz == 0:
        return
    if node.is_constant():
        yield selection @ entries(node.value)
    elif node.size >= TALL or (node.size == 1 and _is_elementwise(node)):
        yield from _expand(node, selection)
    else:
        yield Block(selection, None, substituted(node, condensed))


def _expand(node: Any, selection: sparse.csr_array) -> Parts:
    """Pass the selection through one atom."""
    if any(arg.is_complex() for arg in node.args):
        yield Block(selection, None, node)
    elif _is_elementwise(node):
        for arg, factor in _summands(node):
            factors = entries(np.broadcast_to(factor, node.shape))
            yield from _read(arg, selection @ picking(_broadcast(arg, node), arg.size, factors))
    elif isinstance(node, _REARRANGEMENTS):
        starts = np.cumsum([0, *(arg.size for arg in node.args)])
        places = [numbered(arg.shape, start) for arg, start in zip(node.args, starts, strict=False)]
        moved = selection @ picking(entries(node.numeric(places)).astype(np.intp), starts[-1])
        for arg, start in zip(node.args, starts, strict=False):
            yield from _read(arg, moved[:, start : start + arg.size])
    elif isinstance(node, Sum):
        yield from _read(node.args[0], selection @ _summing(node))
    elif type(node) is MulExpression and all(1 <= arg.ndim <= 2 for arg in node.args):
        yield from _product(node, selection)
    elif isinstance(node, cp.norm1):
        yield from _read(cp.abs(node.args[0]), selection @ _summing(node))
    elif isinstance(node, _KINKS) and selection.nnz <= max(selection.shape):
        yield _kink(node, selection)  # more terms than that would cost more than the atom itself
    else:
        yield Block(selection, None, node)


def _broadcast(arg: cp.Expression, node: cp.Expression) -> Indices:
    """Return the entry of an argument that goes into each entry of an elementwise atom."""
    return np.broadcast_to(numbered(arg.shape), node.shape).ravel(order="F")


def _summing(node: Any) -> sparse.csr_array:
    """Return the matrix that sums an atom's argument along the atom's axes."""
    places = reduced(node.args[0].shape, node.axis)
    starts = np.arange(0, places.size + 1, places.shape[1])
    return sparse.csr_array((np.ones(places.size), places.ravel(), starts))


def _kink(node: Any, selection: sparse.csr_array) -> Kink:
    """Read a term for each entry of the selection, with that entry as a factor of its pieces.

    The rows are convex, so a maximum has positive factors. A minimum has negative ones, which make
    it a maximum too.
    """
    terms = selection.sorted_indices().tocoo()
    if isinstance(node, cp.max | cp.min | cp.norm_inf):
        sources = [(node.args[0], reduced(node.args[0].shape, node.axis)[terms.col].T.ravel())]
    else:
        sources = [(arg, _broadcast(arg, node)[terms.col]) for arg in node.args]
    signs = _signs(node.args[0]) if isinstance(node, cp.abs | cp.norm_inf) else [1.0]
    n_rows, start, parts = len(signs) * sum(len(picked) for _, picked in sources), 0, []
    for arg, picked in sources:
        factors = np.outer(signs, np.resize(terms.data, len(picked))).ravel()
        rows = np.arange(start, start := start + len(factors))
        chosen = sparse.csr_array(
            (factors, (rows, np.tile(picked, len(signs)))), (n_rows, arg.size)
        )
        parts.append(_read(arg, chosen))
    # The terms of one row seldom have the same variables, so they start in different cells.
    cells = np.arange(terms.nnz) - selection.indptr[terms.row]
    return Kink(terms.row, _gather(chain(*parts), n_rows), cells)


def _signs(arg: cp.Expression) -> list[float]:
    """Return the pieces of an absolute value. CVXPY allows a curved argument only one sign."""
    return [1.0, -1.0] if arg.is_affine() else [1.0] if arg.is_nonneg() else [-1.0]


def _is_elementwise(node: cp.Expression) -> bool:
    return isinstance(node, AddExpression | NegExpression | multiply | DivExpression)


def _summands(node: Any) -> list[tuple[cp.Expression, Any]]:
    """Return an elementwise atom as a sum of expressions, each with its constant factor."""
    if isinstance(node, AddExpression | NegExpression):
        return [(arg, 1.0 if isinstance(node, AddExpression) else -1.0) for arg in node.args]
    left, right = node.args
    if isinstance(node, DivExpression):
        with np.errstate(divide="ignore"):  # the rows are checked for infinities later
            return [(left, 1 / dense(right.value))]
    return [(right, dense(left.value))] if left.is_constant() else [(left, dense(right.value))]


def _product(node: MulExpression, selection: sparse.csr_array) -> Parts:
    """Read ``matrix @ other`` a column of `other` at a time, or ``other @ matrix`` by rows."""
    on_left = node.args[0].is_constant()
    constant, other = node.args if on_left else node.args[::-1]
    matrix: DenseOrSparse = constant.value
    if constant.ndim == 1:
        matrix = entries(matrix)[None, :]
    elif not on_left:
        matrix = matrix.T
    # A sparse matrix times one in another layout would copy it in every round.
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.ascontiguousarray(matrix)
    n_rows, width = matrix.shape
    count = other.size // width
    if n_rows <= max(width, count):  # the rows are in `other`, and the matrix only mixes them
        factors = sparse.eye_array(count), sparse.csr_array(matrix)
        mixing = sparse.kron(*(factors if on_left else factors[::-1]), format="csr")
        yield from _read(other, selection @ mixing)
        return
    places = numbered((n_rows, count)).T if on_left else numbered((count, n_rows))
    by_column = selection.tocsc()  # so that a part's memory does not grow with `count`
    for column, place in enumerate(places):
        part = selection if count == 1 else by_column[:, place]
        inputs = other if other.ndim == 1 else other[:, column] if on_left else other[column]
        if part.nnz:
            yield Block(part, matrix, substituted(inputs, condensed))
