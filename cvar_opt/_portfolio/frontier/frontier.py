"""The efficient frontier between the least CVaR and the least mean."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from cvar_opt._data.errors import ConvergenceWarning, TimeLimitError
from cvar_opt._data.inputs.checks import check_count
from cvar_opt._model.terms.algebra import Expression
from cvar_opt._portfolio.frontier.tracer import Tracer
from cvar_opt._portfolio.least_cvar import portfolio_problem
from cvar_opt._solve.monitor import start_monitor
from cvar_opt._solve.solution.solution import Solution

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Frontier(Sequence[Solution]):
    """A sequence of certified solutions, from the least CVaR to the least mean."""

    _points: tuple[Solution, ...]
    _means: tuple[float, ...]

    @property
    def means(self) -> np.ndarray:
        """Each point's mean loss, or its value of the term that was given as `mean`."""
        return np.array(self._means)

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> "Frontier": ...
    def __getitem__(self, index: int | slice) -> "Solution | Frontier":
        if isinstance(index, slice):
            return Frontier(self._points[index], self._means[index])
        return self._points[index]

    def __len__(self) -> int:
        return len(self._points)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each point: mean, cvar, value_at_risk, optimal, and then the weights."""
        import pandas as pd

        figures = [(one.cvar, one.value_at_risk, one.certificate.optimal) for one in self]
        table = pd.DataFrame(figures, columns=["cvar", "value_at_risk", "optimal"])
        table.insert(0, "mean", self.means)
        return pd.concat([table, pd.DataFrame([one.weights for one in self])], axis=1)

    def __repr__(self) -> str:
        lines = [
            f"{place:5} {self._means[place]:12.6g} {one.cvar:12.6g} {np.count_nonzero(one.x):7} "
            f"{one.certificate.optimal!s:>8}"
            for place, one in enumerate(self)
        ]
        return "\n".join(["point         mean         cvar  assets  optimal", *lines])


def efficient_frontier(
    losses: Any,
    beta: float = 0.95,
    *,
    n_points: int | None = 20,
    sample_weight: Any = None,
    l2: Any = 0.0,
    lower: Any = 0.0,
    upper: Any = None,
    budget: float | None = 1.0,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    max_cvar: Any = None,
    mean: Expression | None = None,
    subject_to: Any = None,
    solver: str = "auto",
    tol: float = 1e-7,
    time_limit: float | None = None,
    verbose: bool = False,
) -> Frontier:
    """Trace the least CVaR for each mean loss, from the least CVaR of all to the least mean.

    Each point after the first is `minimize_cvar` with a `max_mean`, evenly spaced, and has its own
    certificate. Its ``shadow_prices["max_mean"]`` is the frontier's slope. If several portfolios
    tie for the least CVaR, the first point is the one with the least mean.

    Parameters
    ----------
    n_points : int or None, default 20
        At least 2. None gives the exact frontier: its corners, between which it is straight and
        mixes the weights in proportion. With a ridge or a `Quadratic` it is curved, and has none.
    mean : a term, optional
        What to trade against CVaR in place of the scenarios' mean, such as ``Linear(-forecast)``,
        or that plus fees. Larger is worse.
    subject_to : list or dict of limits, optional
        As in `minimize`. They hold at every point.
    time_limit : float, optional
        Seconds for the whole frontier. When they run out, the points so far come with a warning.
        They are those of least CVaR, so the other end is missing.
    losses, beta, sample_weight, l2, lower, upper, budget, A_ub, b_ub, A_eq, b_eq, max_cvar
        As in `minimize_cvar`.
    solver, tol, verbose
        As in `solve`.

    Returns
    -------
    Frontier
        A sequence of `Solution`. It prints as a table, ``to_frame()`` gives a DataFrame, and
        `means` each point's mean, or its value of the term `mean`.

    Examples
    --------
    >>> efficient_frontier([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75, n_points=3)
    point         mean         cvar  assets  optimal
        0     0.666667      1.33333       2     True
        1     0.583333      1.66667       2     True
        2          0.5            2       1     True
    """
    if n_points is not None:
        n_points = check_count(n_points, "n_points, unless it is None for every corner,", minimum=2)
    monitor = start_monitor(time_limit, verbose)
    problem = portfolio_problem(
        losses, beta, sample_weight=sample_weight, l2=l2, lower=lower, upper=upper, budget=budget,
        A_ub=A_ub, b_ub=b_ub, A_eq=A_eq, b_eq=b_eq, max_cvar=max_cvar,
    )  # fmt: skip
    tracer = Tracer(problem, mean, subject_to, solver, tol, monitor)
    found = []
    try:
        for solution, value in tracer.corners() if n_points is None else tracer.points(n_points):
            found.append((solution, value))
    except TimeLimitError:
        if not found:
            raise
        count = (
            f"{len(found)} corners" if n_points is None else f"{len(found)} of {n_points} points"
        )
        message = (
            f"time_limit={time_limit:g} ran out after {count}. The frontier stops at a mean of "
            f"{found[-1][1]:.6g}, short of its end. With fewer points it gets further."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if tracer.unproven_edges:
        message = f"{tracer.unproven_edges} edges are not proven straight, and may hide corners."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    solutions, means = zip(*found, strict=True)
    return Frontier(solutions, means)
