"""Solve for a book's shares with a certificate, and round them."""

from typing import NamedTuple

import numpy as np

from cvar_opt._certify.certificate import Certificate
from cvar_opt._data.errors import InfeasibleError, SolveError, TimeLimitError
from cvar_opt._data.types import Floats
from cvar_opt._solve.book.guess import first_guess
from cvar_opt._solve.book.program import BookProgram
from cvar_opt._solve.book.rounding import Rounding
from cvar_opt._solve.book.task import BookTask
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.solve import solve_in
from cvar_opt._solve.workspace import Workspace

_SEARCH_SECONDS = 10.0  # for whole actions, if limits are so tight that rounding finds none


class BookSolution(NamedTuple):
    """Shares that keep every limit. The certificate and the prices are those before rounding."""

    shares: Floats
    certificate: Certificate
    prices: dict[str, float]


def solve_book(task: BookTask, allocate: bool) -> BookSolution:
    """Return the best shares, which are all 0 or 1 unless `allocate`."""
    program = BookProgram(task, first_guess(task))
    problem = program.problem()
    solution = solve_in(Workspace(problem._model), problem, None)[0]
    shares, prices = program.shares(solution.x), task.prices(solution)
    if not allocate and shares.max(axis=1).min() < 1:
        values = task.priced(solution.tail_weights, prices)
        rounding = Rounding(task, shares, values - values.min(axis=1, keepdims=True))
        is_found = rounding.search()
        shares = np.eye(shares.shape[1])[rounding.actions] if is_found else _searched(program)
    return BookSolution(shares, solution.certificate, prices)


def _searched(program: BookProgram) -> Floats:
    """Find whole actions that keep the limits by branch and bound, or prove that there are none."""
    problem, way_out = program.problem(whole=True), "Loosen a limit, or set allocate=True."
    workspace = Workspace(problem._model, monitor=Monitor(_SEARCH_SECONDS))
    names = " and ".join(problem.limits)
    try:
        return program.shares(solve_in(workspace, problem, None, warn=False)[0].x).round()
    except InfeasibleError:
        raise InfeasibleError(
            f"Shares can meet {names}, but whole actions cannot. {way_out}"
        ) from None
    except TimeLimitError:
        raise SolveError(f"No whole actions were found that meet {names}. {way_out}") from None
