"""One round's problem: the template with each tail on a few rows."""

from typing import Any

import cvxpy as cp
from cvxpy.reductions.solution import Solution

from cvar_opt._data.rows.partition import Merged
from cvar_opt._solve.cvxpy.any_model.expressions import signed_like, substituted
from cvar_opt._solve.cvxpy.any_model.template import Template


def relax(template: Template, merged: list[Merged], radius: float | None) -> cp.Problem:
    """Return the template with each tail on its merged rows, in any trust region of this radius."""
    values, added = {}, []
    for tail, own in zip(template.tails, merged, strict=True):
        values[tail.placeholder.id], rows = tail.epigraph(own)
        added += rows if radius is None else rows + tail.trust_region(radius)

    def filled(node: Any) -> Any:
        is_placeholder = isinstance(node, cp.Variable) and node.id in values
        return signed_like(node, values[node.id]) if is_placeholder else node

    objective = substituted(template.objective, filled)
    constraints = [substituted(each, filled) for each in template.constraints + added]
    present = {each.id for part in (objective, *constraints) for each in part.variables()}
    for variable in template.variables:
        if variable.id not in present:
            objective += 0 * cp.sum(cp.abs(variable))  # only rows that do not count have it
    return cp.Problem(cp.Minimize(objective), constraints)


def adopt(template: Template, solution: Solution) -> None:
    """Give a round's point to the user's variables."""
    for variable in template.variables:
        variable.save_value(solution.primal_vars[variable.id])
