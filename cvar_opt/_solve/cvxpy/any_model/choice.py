"""Whether merging a model's rows will pay. On a small model, deciding must cost next to nothing."""

import cvxpy as cp

from cvar_opt._solve.cvxpy.any_model.affine import TALL
from cvar_opt._solve.cvxpy.any_model.atoms import tail_lengths
from cvar_opt._solve.cvxpy.any_model.template import Template

NOTHING_TO_MERGE = "nothing to merge"
TOO_SMALL = "too small to gain"
INTEGER = "integer variables"
NOT_SETTLED = "merging did not settle it"

_ROW_COST = 10  # in entries: measured, what a row's own variable and constraints cost a solver
_LEAST_ENTRIES = 120_000  # measured: a model with fewer is solved in the time of about eight rounds
_USUAL_ROUNDS = 8  # each of which pays for the rest of the model again


def choose(problem: cp.Problem) -> Template | str:
    """Return the template to solve in rounds, or the reason to solve the model as written."""
    parts = [problem.objective, *problem.constraints]
    lengths = [n for part in parts for arg in part.args for n in tail_lengths(arg)]
    if not lengths or not problem.is_dcp():  # CVXPY words the error
        return NOTHING_TO_MERGE
    if problem.is_mixed_integer():  # each round would search the tree again
        return INTEGER
    n_variables = sum(variable.size for variable in problem.variables())
    if max(lengths) < TALL or sum(lengths) * (n_variables + _ROW_COST) < _LEAST_ENTRIES:
        return TOO_SMALL
    template = Template(problem)
    entries = sum(len(tail.weights) * (tail.n_columns + _ROW_COST) for tail in template.tails)
    if entries < max(_LEAST_ENTRIES, _USUAL_ROUNDS * template.other_entries()):
        return TOO_SMALL
    return template
