"""Whether merging a model's rows will pay.

Each way has a cost in entries, as a solver's time grows with the coefficients that it is given. The
cheaper is taken, so the two take about as long where the choice changes. The constants were
measured with Clarabel, on 10 to 100 variables, where an entry takes a few microseconds.
"""

from typing import Any

import cvxpy as cp
from cvxpy.constraints import Equality

from cvar_opt._solve.cvxpy.any_model.atoms import tail_lengths
from cvar_opt._solve.cvxpy.any_model.reader import TALL
from cvar_opt._solve.cvxpy.any_model.tails import TailSum
from cvar_opt._solve.cvxpy.any_model.template import Template

NOTHING_TO_MERGE = "nothing to merge"
TOO_SMALL = "too small to gain"
INTEGER = "integer variables"
NOT_SETTLED = "merging did not settle it"

_ROW_COST = 10  # in entries: a row's own variable and constraints
_ROUND_COST = 2_500  # in entries: building, compiling and checking a round, however small
_USUAL_ROUNDS = 8  # each of which pays for the rest of the model again
# The sampled rows and groups that all rounds add up to. Where nothing limits the variables, the
# early rounds stray far, and more of them are needed.
_GROUPS_PER_COLUMN, _GROUPS_PER_FREE_COLUMN = 22, 80
_CELLS_PER_GROUP = 2  # for each term of a kink
_CAP_SLOWDOWN = 1.7  # as written, a cap's sum over all rows costs a solver more iterations


def choose(problem: cp.Problem) -> Template | str:
    """Return the template to solve in rounds, or the reason to solve the model as written."""
    parts = [problem.objective, *problem.constraints]
    lengths = [n for part in parts for arg in part.args for n in tail_lengths(arg)]
    if not lengths or not problem.is_dcp():  # CVXPY words the error
        return NOTHING_TO_MERGE
    if problem.is_mixed_integer():  # each round would search the tree again
        return INTEGER
    if max(lengths) < TALL:  # on a small model, deciding must cost next to nothing
        return TOO_SMALL
    template = Template(problem)
    repeated = (_USUAL_ROUNDS - 1) * template.other_entries()
    return template if _cost_merged(template) + repeated < _cost_written(template) else TOO_SMALL


def _cost_written(template: Template) -> float:
    """Return the cost of the tails on all their rows."""
    capped = {place for cap in template.caps for place in template.held_by(cap)}
    costs = enumerate(map(_entries, template.tails))
    return sum(cost * (_CAP_SLOWDOWN if place in capped else 1) for place, cost in costs)


def _cost_merged(template: Template) -> float:
    """Return the cost of all the rounds, less the rest of the model."""
    cost, limited = float(_USUAL_ROUNDS * _ROUND_COST), _limited_variables(template)
    for tail in template.tails:
        n_free = sum(each.size for each in tail.variables if each.id not in limited)
        is_free = 2 * n_free > sum(each.size for each in tail.variables)
        per_column = _GROUPS_PER_FREE_COLUMN if is_free else _GROUPS_PER_COLUMN
        n_groups = max(per_column * tail.n_columns, TALL)
        width = _entries(tail) / len(tail.weights) * (_CELLS_PER_GROUP if tail.rows.kinks else 1)
        cost += n_groups * max(width, tail.n_columns + _ROW_COST)  # a mean of sparse rows is dense
    return cost


def _entries(tail: TailSum) -> float:
    """Return the cost of a tail's rows, and of their pieces."""
    return tail.n_coefficients + _ROW_COST * sum(len(each.offset) for each in tail.rows.levels())


def _limited_variables(template: Template) -> set[int]:
    """Return the ids of those with a sign, bounds, a penalty, or an inequality that is no cap."""
    parts: list[Any] = [
        each
        for each in template.constraints
        if not isinstance(each, Equality | cp.Zero) and not template.held_by(each)
    ]
    parts += [each for each in template.variables if each.domain]
    if not template.objective.is_affine():
        parts.append(template.objective)
    return {variable.id for part in parts for variable in part.variables()}
