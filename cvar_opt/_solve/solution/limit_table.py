"""`Solution.limit_table`: how near each limit is, and what it costs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvar_opt._data.table import Figures
from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem

_COLUMNS = ["value", "bound", "slack", "price"]
_ROUNDING = 1e-12  # of a sum's parts: a vertex lies on its limits but for this
#: A limit's name, its value, its bound, 1 for an upper limit or else -1, and its price.
_Row = tuple[Any, float, float, float, float]


def limit_table(
    problem: Problem, x: Floats, capped: Floats, prices: dict[Any, Any], bounds: bool
) -> Figures:
    """Return the table, given each cap's sum at x and the solution's shadow prices."""
    found = [*_of_terms(problem, x, capped, prices), *_of_rows(problem, x, prices, bounds)]
    rows = {}
    for name, value, bound, side, price in (*found, *(_of_bounds(problem, x, prices) * bounds)):
        slack = side * (bound - value) * (abs(bound - value) > _ROUNDING * abs(bound))
        figures = (float(each) + 0.0 for each in (value, bound, slack, price))
        rows[name] = dict(zip(_COLUMNS, figures, strict=True))
    return Figures(rows, _COLUMNS)


def _of_terms(problem: Problem, x: Floats, capped: Floats, prices: Any) -> Iterator[_Row]:
    model = problem._model
    sums = model.constraints.matrix @ x
    for named, slot in zip(problem._limits, problem._assembly.slots, strict=True):
        own, sides = (capped, model.caps) if slot.is_cap else (sums, model.constraints.rhs)
        bound, price = named.limit.bound, prices[named.path[0]]
        value = bound + slot.sign * (own[slot.index] - sides[slot.index])
        yield named.key, value, bound, slot.sign, price[named.path[1]] if named.path[1:] else price


def _of_rows(problem: Problem, x: Floats, prices: Any, with_budget: bool) -> Iterator[_Row]:
    constraints = problem._constraints
    sources = dict.fromkeys(constraints.sources.tolist())
    by_row = (price for source in sources for price in np.ravel(prices[source]))
    rows = zip(problem._row_names(), constraints.matrix @ x, constraints.rhs, by_row, strict=True)
    for name, value, bound, price in rows:
        if with_budget or name != "budget":
            yield name, value, bound, 1.0, price


def _of_bounds(problem: Problem, x: Floats, prices: Any) -> list[_Row]:
    """Return the bounds that x is on."""
    keys, rows = problem._variables.keys, list[_Row]()
    for name, side in (("lower", -1.0), ("upper", 1.0)):
        bounds = getattr(problem._constraints, name)
        for at in np.flatnonzero(x == bounds).tolist():
            rows.append((f"{name}[{keys[at]}]", x[at], bounds[at], side, prices[name][at]))
    return rows
