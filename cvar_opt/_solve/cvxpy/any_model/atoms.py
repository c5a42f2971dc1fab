"""Recognising the CVXPY atoms that sum the tail of some rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression, multiply
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.transforms import indicator

from cvar_opt._data.types import Floats
from cvar_opt._solve.cvxpy.any_model.expressions import dense, entries, is_readable


@dataclass(frozen=True, eq=False)
class Match:
    """An atom whose every entry sums the tail of some entries of `losses`.

    With a `count` it is ``factor`` times the sum of that many of the largest. With None it is
    ``weights @ pos(losses)``, which is how `cvar_expression` writes it.
    """

    losses: cp.Expression
    count: float | None = None
    factor: float = 1.0
    weights: Floats | None = None
    axis: int | tuple[int, ...] | None = None


def match(node: cp.Expression) -> Match | None:
    """Return the tails that a node sums, if it does and their losses are piecewise linear."""
    found = None
    if isinstance(node, cp.sum_largest):
        found = Match(node.args[0], float(node.k), axis=getattr(node, "axis", None))
    elif isinstance(node, cp.dotsort):
        found = _match_dotsort(*node.args)
    elif isinstance(node, Sum) and node.size == 1:
        (arg,) = node.args
        found = _match_weighted(*arg.args) if isinstance(arg, multiply) else _match_hinge(arg, None)
    elif type(node) is MulExpression and node.size == 1:
        found = _match_weighted(*node.args)
    return found if found and is_readable(found.losses) else None


def tail_lengths(node: cp.Expression) -> Iterator[int]:
    """Yield the number of rows of each tail under a node."""
    if found := match(node):
        yield from [found.losses.size // node.size] * node.size
    elif isinstance(node, Atom):
        for arg in node.args:
            yield from tail_lengths(arg)


def is_unevaluated(node: cp.Expression) -> bool:
    """Tell whether CVXPY evaluates an atom to an absolute tolerance, so only in units near 1."""
    is_perspective = hasattr(node, "f_recession")  # CVXPY's releases differ on its class
    return is_perspective or isinstance(node, indicator | SuppFuncAtom)


def has_unevaluated(node: Any) -> bool:
    """Tell whether an expression holds an atom whose value only the solver can give."""
    return is_unevaluated(node) or (isinstance(node, Atom) and any(map(has_unevaluated, node.args)))


def _match_dotsort(losses: cp.Expression, weights: cp.Expression) -> Match | None:
    """Match equal weights and then a smaller one, which is `cvxpy.cvar` in CVXPY 1.7."""
    values = entries(weights.value)
    largest = values.max()
    if values.min() < 0 or largest == 0 or np.count_nonzero(values[values < largest]) > 1:
        return None
    return Match(losses, values.sum() / largest, largest)


def _match_weighted(left: cp.Expression, right: cp.Expression) -> Match | None:
    weights, hinge = (left, right) if left.is_constant() else (right, left)
    return _match_hinge(hinge, weights) if weights.is_constant() else None


def _match_hinge(hinge: cp.Expression, weights: cp.Expression | None) -> Match | None:
    """Match ``pos(losses)``, under weights that are not negative."""
    if not isinstance(hinge, cp.maximum) or len(hinge.args) != 2:
        return None
    zero, losses = hinge.args if hinge.args[0].is_constant() else hinge.args[::-1]
    if not zero.is_constant() or dense(zero.value).any() or losses.shape != hinge.shape:
        return None
    if weights is None:
        return Match(losses)
    if weights.is_complex() or weights.size != losses.size:
        return None
    values = entries(weights.value)
    return Match(losses, weights=values) if values.min() >= 0 and values.any() else None
