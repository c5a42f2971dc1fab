"""`Solution.limit_table`: how near each limit is, and what it costs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvar_opt._data.table import Figures
from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem

_COLUMNS = ["value", "bound", "slack", "price"]
_UNRESOLVED = 1e-6  # of its size: what an interior point leaves of a slack or a price that is zero
#: A limit's name, its value, its bound, the size of its parts, -1 for a floor or else 1, its price.
_Row = tuple[Any, float, float, float, float, float]


def limit_table(
    problem: Problem, x: Floats, capped: Floats, prices: Any, scale: float, bounds: bool
) -> Figures:
    """Return the table, given each cap's sum at x, the shadow prices and the objective's scale."""
    found = [*_of_terms(problem, x, capped, prices), *_of_rows(problem, x, prices, bounds)]
    found += _of_bounds(problem, x, prices) if bounds else []
    rows = {}
    for name, value, bound, size, side, given in found:
        slack = side * (bound - value) * (abs(bound - value) > _UNRESOLVED * size)
        is_idle = slack > 0 and abs(given) * size <= _UNRESOLVED * scale and size > slack
        figures = (
            float(each) + 0.0
            for each in (value if slack else bound, bound, slack, given * (not is_idle))
        )
        rows[name] = dict(zip(_COLUMNS, figures, strict=True))
    return Figures(rows, _COLUMNS)


def _of_terms(problem: Problem, x: Floats, capped: Floats, prices: Any) -> Iterator[_Row]:
    model = problem._model
    sums, sizes = model.constraints.matrix @ x, model.constraints.row_sizes(x)
    for named, slot in zip(problem._limits, problem._assembly.slots, strict=True):
        own, sides = (capped, model.caps) if slot.is_cap else (sums, model.constraints.rhs)
        bound, price = named.limit._turn * named.limit.bound, prices[named.path[0]]
        value = bound + slot.sign * (own[slot.index] - sides[slot.index])
        size = abs(sides[slot.index]) + abs(own[slot.index] if slot.is_cap else sizes[slot.index])
        price = price[named.path[1]] if named.path[1:] else price
        yield named.key, value, bound, size, slot.sign, price


def _of_rows(problem: Problem, x: Floats, prices: Any, with_budget: bool) -> Iterator[_Row]:
    constraints = problem._constraints
    sources = dict.fromkeys(constraints.sources.tolist())
    by_row = (price for source in sources for price in np.ravel(prices[source]))
    figures = constraints.matrix @ x, constraints.rhs, constraints.row_sizes(x)
    for name, value, bound, size, price in zip(problem._row_names(), *figures, by_row, strict=True):
        if with_budget or name != "budget":
            yield name, value, bound, abs(bound) + size, 1.0, price


def _of_bounds(problem: Problem, x: Floats, prices: Any) -> list[_Row]:
    """Return the bounds that x is on."""
    keys, rows = problem._variables.keys, list[_Row]()
    for name, side in (("lower", -1.0), ("upper", 1.0)):
        bounds = getattr(problem._constraints, name)
        for at in np.flatnonzero(x == bounds).tolist():
            rows.append((f"{name}[{keys[at]}]", x[at], bounds[at], 0.0, side, prices[name][at]))
    return rows
