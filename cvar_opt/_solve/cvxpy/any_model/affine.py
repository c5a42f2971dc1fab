"""Reading an affine CVXPY expression as constant matrices times a few short expressions.

The reader walks down from the root with a sparse `selection`, the linear map from the entries of
the current node to the rows being read. Signs, factors, slices and sums only change that map, so a
tall matrix is never rescaled or sliced. An atom that the reader does not know becomes an input as
it stands, which is slower and just as right. Entries are in column order, as in CVXPY.
"""

from collections.abc import Iterator
from dataclasses import dataclass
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
    flat,
    is_readable,
    numbered,
    signed_like,
    substituted,
)

TALL = 1_000  # entries: measured, a solve on fewer rows takes less than a few rounds on groups
_REARRANGEMENTS = (
    index, special_index, reshape, transpose, Promote, broadcast_to, Hstack, Vstack, Concatenate,
)  # fmt: skip

DenseOrSparse = Any  # a NumPy array or a SciPy sparse one


@dataclass(frozen=True, eq=False)
class AffineBlock:
    """``selection @ matrix @ flat(inputs)``. A matrix of None is the identity."""

    selection: sparse.csr_array
    matrix: DenseOrSparse | None
    inputs: cp.Expression

    def times(self, x: Floats) -> Floats:
        """Return the block's rows at these values of its inputs."""
        return self.selection @ (x if self.matrix is None else self.matrix @ x)

    def combined(self, mix: sparse.csr_array) -> DenseOrSparse:
        """Return the coefficients of the rows that `mix` makes of the block's."""
        left = mix @ self.selection
        return left if self.matrix is None else left @ self.matrix


@dataclass(frozen=True, eq=False)
class AffineRows:
    """A vector of affine functions: the sum of some blocks and an offset."""

    blocks: list[AffineBlock]
    offset: Floats

    def inputs(self) -> list[Floats]:
        """Return the values of each block's inputs, at the variables' values."""
        return [entries(block.inputs.value) for block in self.blocks]

    def at(self, inputs: list[Floats]) -> Floats:
        """Return all the rows at these inputs."""
        parts = (block.times(x) for block, x in zip(self.blocks, inputs, strict=True))
        return sum(parts, self.offset)

    def combined(self, mix: sparse.csr_array) -> cp.Expression:
        """Return ``mix @ rows``, with the products of the constants worked out."""
        parts = [block.combined(mix) @ flat(block.inputs) for block in self.blocks]
        return sum(parts, cp.Constant(mix @ self.offset))


def read_rows(expression: cp.Expression, chosen: Indices) -> AffineRows:
    """Return the chosen entries of an affine expression, at its parameters' present values."""
    return _gather(_read(expression, _picking(chosen, expression.size)), len(chosen))


def condensed(node: Any) -> Any:
    """Return a short affine sum over tall rows, such as a mean return, with its sums worked out.

    Any other node comes back as it is. Otherwise CVXPY would compile the rows in every round.
    """
    sums_rows = isinstance(node, Sum) or type(node) is MulExpression
    if not sums_rows or node.size >= TALL or not is_readable(node):
        return node
    if not any(arg.size >= TALL and arg.args and not arg.is_constant() for arg in node.args):
        return node
    identity = sparse.eye_array(node.size, format="csr")
    rows = _gather(_expand(node, identity), node.size)
    return signed_like(node, cp.reshape(rows.combined(identity), node.shape, order="F"))


def _gather(parts: Iterator[AffineBlock | Floats], n_rows: int) -> AffineRows:
    blocks, offset = [], np.zeros(n_rows)
    for part in parts:
        if isinstance(part, AffineBlock):
            blocks.append(part)
        else:
            offset += part
    return AffineRows(blocks, offset)


def _read(node: cp.Expression, selection: sparse.csr_array) -> Iterator[AffineBlock | Floats]:
    """Yield the blocks and the offsets of ``selection @ flat(node)``."""
    if selection.nnz == 0:
        return
    if node.is_constant():
        yield selection @ entries(node.value)
    elif node.size >= TALL or (node.size == 1 and _is_elementwise(node)):
        yield from _expand(node, selection)
    else:
        yield AffineBlock(selection, None, substituted(node, condensed))


def _expand(node: cp.Expression, selection: sparse.csr_array) -> Iterator[AffineBlock | Floats]:
    """Pass the selection through one atom."""
    if _is_elementwise(node):
        for arg, factor in _summands(node):
            picked = np.broadcast_to(numbered(arg.shape), node.shape).ravel(order="F")
            factors = entries(np.broadcast_to(factor, node.shape))
            yield from _read(arg, selection @ _picking(picked, arg.size, factors))
    elif isinstance(node, _REARRANGEMENTS):
        starts = np.cumsum([0, *(arg.size for arg in node.args)])
        places = [numbered(arg.shape, start) for arg, start in zip(node.args, starts, strict=False)]
        moved = selection @ _picking(entries(node.numeric(places)).astype(np.intp), starts[-1])
        for arg, start in zip(node.args, starts, strict=False):
            yield from _read(arg, moved[:, start : start + arg.size])
    elif isinstance(node, Sum):
        (arg,) = node.args
        kept = np.broadcast_to(0, arg.shape).sum(axis=node.axis, keepdims=True).shape
        totals = np.broadcast_to(numbered(kept), arg.shape).ravel(order="F")
        yield from _read(arg, selection @ _picking(totals, node.size).T)
    elif type(node) is MulExpression and all(1 <= arg.ndim <= 2 for arg in node.args):
        yield from _product(node, selection)
    else:
        yield AffineBlock(selection, None, node)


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


def _product(node: MulExpression, selection: sparse.csr_array) -> Iterator[AffineBlock | Floats]:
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
    for column, place in enumerate(places):
        part = selection if count == 1 else selection[:, place]
        inputs = other if other.ndim == 1 else other[:, column] if on_left else other[column]
        if part.nnz:
            yield AffineBlock(part, matrix, substituted(inputs, condensed))


def _picking(chosen: Indices, size: int, factors: Floats | None = None) -> sparse.csr_array:
    """Return the matrix whose row i takes entry ``chosen[i]`` of a vector, times a factor."""
    values = np.ones(len(chosen)) if factors is None else factors
    return sparse.csr_array((values, chosen, np.arange(len(chosen) + 1)), (len(chosen), size))
