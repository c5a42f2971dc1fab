"""A first guess at each example's action, which leaves the solver only the doubtful ones to move.

At fixed tail weights and prices, every example can be decided alone. The best mixture of a few such
decisions of the whole book gives the next weights and prices (Dantzig and Wolfe's decomposition).
"""

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.linear import Linear
from cvar_opt._model.terms.risk.atoms import CVaR
from cvar_opt._solve.book.task import BookTask
from cvar_opt._solve.solution.solution import Solution
from cvar_opt._solve.solve import solve_in
from cvar_opt._solve.workspace import Workspace

_FEW_VARIABLES = 300  # the simplex takes so few from any guess in less time than this would
_MOST_DECISIONS = 30  # measured: by then the guess is right for all but a few dozen examples
_PENALTY = 1e3  # times what the decisions can change in the cost, for breaking a limit by as much
_TOL = 1e-6


def first_guess(task: BookTask) -> Indices:
    """Return an action for each example."""
    means, barred = task.scenarios.outcomes.means, np.where(task.allowed, 0.0, np.inf)
    found, examples = [(means + barred).argmin(axis=1)], np.arange(len(means))
    if means.size - len(means) <= _FEW_VARIABLES:
        return found[0]
    totals = [task.totals(np.eye(len(barred))[found[0]])]
    for _ in range(_MOST_DECISIONS):
        mixed = _best_mixture(task, np.array(found), np.column_stack(totals))
        actions = task.priced(mixed.tail_weights, task.prices(mixed)).argmin(axis=1)
        if any((actions == earlier).all() for earlier in found):
            break
        totals.append(totals[-1] + task.scenarios.change(found[-1], actions))
        found.append(actions)
    shares = np.zeros(means.shape)
    for weight, actions in zip(mixed.x[:-1], found, strict=False):
        shares[examples, actions] += weight
    return shares.argmax(axis=1)


def _best_mixture(task: BookTask, found: Indices, totals: Floats) -> Solution:
    """Weigh the decisions found so far. The last variable is how far they break the limits."""
    examples, means = np.arange(found.shape[1]), task.scenarios.outcomes.means
    unit = (
        float(np.ptp(task.scenarios.outcomes.costs[:, :, task.allowed], axis=(1, 2)).sum()) or 1.0
    )
    risk, limits = CVaR(np.column_stack([totals, np.zeros(len(totals))]), task.beta), {}
    for name, amounts, side in zip(task.names, task.amounts, task.sides.tolist(), strict=True):
        used, size = amounts[examples, found].sum(axis=1), np.ptp(amounts, axis=1).sum() or 1.0
        limits[name] = Linear(np.append(used, -size / _PENALTY)) <= side
    if task.max_cvar is not None:
        breach = np.append(np.zeros(len(found)), -unit / _PENALTY)
        limits["max_cvar"] = risk + Linear(breach) <= task.max_cvar
    of_mean, of_cvar = task.weights
    costs = Linear(np.append(of_mean * means[examples, found].sum(axis=1), unit))
    limits["whole"] = Linear(np.append(np.ones(len(found)), 0)) == 1
    problem = Problem.from_terms(of_cvar * risk + costs, limits, lower=0.0)
    return solve_in(Workspace(problem._model, "native", _TOL), problem, None, warn=False)[0]
