"""A more exact reference, for a claim that the first one disputes. It too is independent.

The first reference errs in two ways. Its solver calls a badly scaled problem unbounded, and it
takes as feasible a point that breaks a cap by up to 1e-11, which can gain much where the cap's
price is huge. Here a dispute needs a witness: a point that lies strictly inside every cap.
"""

from dataclasses import replace

import numpy as np

from benchmarks.stress.definitions import Floats, Squares, Statement
from benchmarks.stress.reference import Reference, solve_reference

_BOXES = 1e3, 1e5, 1e7  # on every variable, in clean units
_FALL = 10.0  # an unbounded objective falls a hundredfold from one box to the next
_MARGINS = 1e-10, 1e-8, 1e-6  # of a cap's spread: by how much it is tightened, in turn
_CLEAR = 1e-14  # of a cap's spread: room that the rounding of the data cannot fake


def appeal(statement: Statement, first: Reference) -> Reference:
    """Return the first reference with its verdict confirmed, or with what is left of it."""
    if first.status == "unbounded":
        first = _in_boxes(statement)
    if first.x is None or _is_inside(statement, first.x):
        return first
    spreads = [statement.evaluate(parts, first.x)[1] for parts, _ in statement.caps]
    for margin in _MARGINS:
        pairs = zip(statement.caps, spreads, strict=True)
        caps = tuple((parts, cap - margin * spread) for (parts, cap), spread in pairs)
        found = solve_reference(replace(statement, caps=caps))
        if found.x is not None and _is_inside(statement, found.x):
            return replace(found, status=first.status)
    return Reference("no point inside the caps")


def _in_boxes(statement: Statement) -> Reference:
    """Return the best point in ever wider boxes, as unbounded only if its objective runs away."""
    (lower, upper), points = statement.bounds(), []
    for size in _BOXES:
        box = {"lower": np.maximum(lower, -size), "upper": np.minimum(upper, size)}
        found = solve_reference(replace(statement, options=statement.options | box))
        points += [] if found.objective is None else [(found.objective, found)]
    if not points:
        return Reference("unbounded")
    falls = -np.diff([objective for objective, _ in points])
    runs_away = len(falls) > 1 and falls[1] > _FALL * abs(falls[0]) > 1e-6 * abs(points[0][0])
    runs_away = runs_away and not _has_full_ridge(statement)
    best = min(points, key=lambda pair: pair[0])[1]
    return replace(best, status="unbounded" if runs_away else "optimal in a box")


def _has_full_ridge(statement: Statement) -> bool:
    """Tell whether the objective is strongly convex, and so has a minimum however far out."""
    return any(
        by > 0 and np.linalg.matrix_rank(part.factor) == statement.n_variables
        for by, part in statement.objective
        if isinstance(part, Squares)
    )


def _is_inside(statement: Statement, x: Floats) -> bool:
    figures = ((cap, *statement.evaluate(parts, x)) for parts, cap in statement.caps)
    return all(value <= cap - _CLEAR * spread for cap, value, spread in figures)
