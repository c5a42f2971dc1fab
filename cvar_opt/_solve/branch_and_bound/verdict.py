"""Solve and certify under `max_assets` and `min_position`."""

import math
import warnings
from dataclasses import replace

import numpy as np

from cvar_opt._certify.bound import Lagrangian
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict, verdict_under
from cvar_opt._certify.multipliers import Multipliers, overlay
from cvar_opt._certify.point import Point
from cvar_opt._certify.tree import is_empty, leaf_bound, leaves_of
from cvar_opt._data.errors import ConvergenceWarning, InfeasibleError, SolveError, TimeLimitError
from cvar_opt._data.inputs.checks import as_numbers
from cvar_opt._data.types import Floats
from cvar_opt._model.positions import Node
from cvar_opt._model.problem import Problem
from cvar_opt._solve.branch_and_bound.search import Search
from cvar_opt._solve.diagnosis import check_bounds, check_feasibility, check_rays, name_variable
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.solution.solution import Solution, build_solution

_MESSAGE_TOL = 1e-7  # for a figure that is written to six digits
_MESSAGE_SECONDS = 2.0  # the most that an error waits for its figure, which is then only a bound


def solve_by_search(
    problem: Problem, solver: str, tol: float, monitor: Monitor, guess: Floats | None, warn: bool
) -> tuple[Solution, Point]:
    """Return the best portfolio, under the least bound of a tree's leaves."""
    search = _searched(problem, solver, tol, monitor, guess)
    if search.unbounded is not None:
        check_rays(problem, search.unbounded.lagrangian.model, monitor)
    if (best := search.incumbent.verdict) is None:
        raise _no_portfolio(search)
    branches, leaves, rests = search.proof()
    point = Point(problem._model, best.point.x, best.point.states)
    verdict = verdict_under(point, best.lagrangian, search.lower_bound, rests, tol)
    monitor.say(f"{search.relaxer.n_solves:,} solves, {len(leaves):,} leaves")
    monitor.record(verdict)
    if warn and not verdict.certificate.optimal:
        warnings.warn(_stopped_short(search, verdict), ConvergenceWarning, stacklevel=4)
    name = "native" if solver == "auto" else solver
    solution = build_solution(problem, verdict, name, tuple(monitor.history))
    multipliers = replace(solution.multipliers, branches=branches, leaves=leaves)
    return replace(solution, multipliers=multipliers), point


def judge_by_tree(problem: Problem, point: Point, given: Multipliers, tol: float) -> Verdict:
    """Check a point against each leaf of a tree. If none is given, a search proposes one."""
    branches, leaves = given.branches, given.leaves
    if branches is None and leaves is None:
        branches, leaves, _ = _searched(problem, "native", tol / 10, Monitor(), point.x).proof()
    if branches is None or leaves is None:
        raise ValueError("multipliers.branches and multipliers.leaves go together. Pass both.")
    variables = as_numbers(branches, "multipliers.branches").ravel().astype(int).tolist()
    nodes, model = list(leaves_of(_root(problem), variables)), point.model
    if len(nodes) != len(leaves):
        raise ValueError(
            f"multipliers.leaves has {len(leaves)} entries, but the tree has {len(nodes)} leaves."
        )
    exact = Dual.read_off(point, model.used)

    def lagrangian_on(node: Node, multipliers: Multipliers) -> Lagrangian:
        with np.errstate(all="ignore"):  # absurd multipliers overflow into a bound of -inf
            box = model.within(node.lower, node.upper)
            return Lagrangian(box, overlay(problem, exact, multipliers).repaired(box))

    least, rests = math.inf, False
    for node, multipliers in zip(nodes, leaves, strict=True):
        bound = leaf_bound(node, lagrangian := lagrangian_on(node, multipliers), point)
        if bound.value >= least or not is_empty(node, lagrangian, point):
            least, rests = min(least, bound.value), rests or bound.rests_on_residuals(model)
    return verdict_under(point, lagrangian_on(_root(problem), given), least, rests, tol)


def _root(problem: Problem) -> Node:
    """Return the root of the tree, or raise if the bounds alone rule out every portfolio."""
    positions, constraints = problem._model.positions, problem._model.constraints
    assert positions is not None
    root = positions.root(constraints)
    if (constraints.lower > constraints.upper).any():
        check_bounds(problem)
    if (clash := root.lower > root.upper).any():
        place = int(np.argmax(clash))
        raise InfeasibleError(
            f"The bounds keep {name_variable(problem, place)} between {constraints.lower[place]:g} "
            f"and {constraints.upper[place]:g}, which is neither zero nor as large as min_position="
            f"{positions.least[place]:g}. Relax one of them."
        )
    if root.room < 0:
        raise InfeasibleError(
            f"The bounds keep {positions.most - root.room} variables away from zero, and "
            f"max_assets={positions.most}. Let lower be 0, and use min_position for a least size."
        )
    return root


def _searched(
    problem: Problem, solver: str, tol: float, monitor: Monitor, guess: Floats | None
) -> Search:
    search = Search(problem, _root(problem), solver, tol, monitor)
    search.run(guess)
    return search


def _unmet_cap(search: Search) -> InfeasibleError | None:
    """Find a cap that is under its least value, given the limits on positions and all else."""
    problem, monitor = search.problem, search.monitor.aside().for_seconds(_MESSAGE_SECONDS)
    for named, slot in zip(problem._limits, problem._assembly.slots, strict=True):
        if not slot.is_cap or named.limit.sense != "<=" or monitor.expired:
            continue
        others = tuple(each for each in problem._limits if each is not named)
        freed = problem._restated(named.limit.term, others)
        least = _searched(freed, "native", _MESSAGE_TOL, monitor, None)
        if least.incumbent.verdict is not None and least.lower_bound > named.limit.bound:
            return InfeasibleError(
                f"{named.label} cannot be met: the {named.noun} under {problem._model.positions} "
                f"and the other requirements is {least.lower_bound:.6g}"
                f"{' or more' * monitor.expired}. Raise the cap."
            )
    return None


def _no_portfolio(search: Search) -> SolveError:
    problem, monitor = search.problem, search.monitor
    rules = problem._model.positions
    if search.first is not None and not search.first.verdict.feasible and not monitor.expired:
        try:
            check_feasibility(problem._relaxed(), None, monitor)
        except InfeasibleError as error:  # whose figure leaves out the limits on positions
            return _unmet_cap(search) or error
    if search.proves_infeasible():
        return InfeasibleError(
            f"No x meets {rules} together with the other requirements, which can be met without. "
            "Allow more assets, smaller positions or wider bounds, or loosen a limit."
        )
    if monitor.expired:
        return TimeLimitError(
            f"time_limit={monitor.time_limit:g} ran out before a feasible point was found. "
            "Raise it, or give one as warm_start."
        )
    why = "before its tree outgrew memory" if search.out_of_memory else "and no proof of a clash"
    return SolveError(
        f"The search found no x that meets {rules} with the other requirements, {why}. Try finite "
        "bounds or looser limits, or give a feasible point as warm_start."
    )


def _stopped_short(search: Search, verdict: Verdict) -> str:
    remedy = (
        "Raise time_limit." if search.monitor.expired else "Try finite bounds, or a larger tol."
    )
    if search.out_of_memory:
        remedy = "Its tree would outgrow memory. Try a larger tol, or tighter bounds."
    result = verdict.certificate
    return (
        f"The search stopped short of tol={result.tol:g}, with a feasible point whose objective "
        f"is {result.objective:.6g}. None is below {result.lower_bound:.6g}. {remedy}"
    )
