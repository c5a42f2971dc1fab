"""What Dinkelbach's method begins with: a floor under the CVaR, a first level and a start."""

from dataclasses import replace

import numpy as np

from cvar_opt._certify.bound import Lagrangian
from cvar_opt._certify.dual import Dual
from cvar_opt._data.errors import SolveError
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.algebra import row_of
from cvar_opt._model.terms.linear import Linear
from cvar_opt._portfolio.ratio.program import Portfolio, RatioProgram
from cvar_opt._portfolio.tail_risk import NEGLIGIBLE
from cvar_opt._solve.screening.start import Start
from cvar_opt._solve.solve import read_start, solve_in

_USEFUL_FLOOR = 1e-2  # of a diversified CVaR: a lower one magnifies each gap too much in the bound
_EXACT = 1.0  # how good a start the optimum is, as in `Start`


def least_cvar_and_guess(program: RatioProgram) -> tuple[float, Portfolio]:
    """Return a certified lower bound on the CVaR, and a safe portfolio. Raise if it has no risk."""
    if (found := _floor_by_inspection(program)) is not None:
        return found
    solution, safest = program.least_cvar(program.safest)
    return solution.certificate.lower_bound, safest


def first_step(
    program: RatioProgram, guess: Portfolio, start: Start | None
) -> tuple[float, Start | None]:
    """Return the first level and where its solve begins. They affect speed alone."""
    if start is not None:
        return program.portfolio(start.x).ratio, start
    if (best := _best_in_cone(program)) is not None:
        return best.ratio, Start(best.point.x, _EXACT, states=best.point.states)
    # A sample gives a better start than the guess, unless there are limits that the guess meets.
    meets_limits = program.limits and guess.point.violation <= program.tol
    x = guess.point.x if meets_limits else None
    return guess.ratio, read_start(program.safest, x, program.workspace.settings)


def _floor_by_inspection(program: RatioProgram) -> tuple[float, Portfolio] | None:
    """Bound a long-only CVaR with no solve, if every asset loses in a diversified tail."""
    model, constraints = program.safest._model, program.constraints
    budget, held = constraints.budget or 0.0, constraints.upper > 0
    spreads = model.terms[0].sizes.spreads
    if budget <= 0 or constraints.lower.min() < 0 or spreads[held].min() <= 0:
        return None
    x = np.divide(1, spreads, out=np.zeros(len(held)), where=held)
    spread = program.portfolio(x * (budget / x.sum()))
    dual = Dual.read_off(spread.point)
    prices = dual.linear.copy()
    prices[0] = -Lagrangian(model, dual).gradient[held].min()  # the budget's
    verdict = program.monitor.judge(spread.point, replace(dual, linear=prices), program.tol)
    floor = verdict.certificate.lower_bound
    enough = max(_USEFUL_FLOOR * spread.cvar, NEGLIGIBLE * spread.point.scale.of(0))
    return (floor, spread) if floor > enough else None


def _best_in_cone(program: RatioProgram) -> Portfolio | None:
    """Return the best portfolio in one solve, if only its signs and its sum are constrained.

    The ratio is then the same for all multiples of x, so the excess return can be fixed in place of
    the sum (Charnes and Cooper, 1962).
    """
    own, row = program.constraints, row_of(program.shortfall, program.safest._variables)
    bounds = np.array([own.lower, own.upper])
    only_signs = not bounds[np.isfinite(bounds)].any() and len(own.rhs) == 1 and not program.limits
    if row is None or not own.budget or not only_signs or program.has_offset:
        return None
    most = np.maximum(-row * (own.upper > 0), row * (own.lower < 0)).max()
    if most <= 0:
        return None
    # At the excess return of the best single asset, x is of about the budget's size.
    earns = Linear(-row) == most * abs(own.budget)
    problem = Problem.from_terms(program.risk, [earns], lower=own.lower, upper=own.upper)
    try:
        x = solve_in(program.workspace, problem, None, warn=False)[0].x
    except SolveError:
        return None
    return program.portfolio(x * (own.budget / x.sum())) if x.sum() * own.budget > 0 else None
