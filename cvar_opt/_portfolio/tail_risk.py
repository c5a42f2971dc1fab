"""What the best ratio and risk parity have in common: both divide by a CVaR."""

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._data.errors import ConvergenceWarning, UnboundedError, warn_caller
from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.risk.atoms import Sample
from cvar_opt._solve.monitor import Monitor

#: Of the scale: the default tol, at which a solve cannot tell a figure from zero.
NEGLIGIBLE = 1e-7
_MOST_NAMED = 4  # assets in the description of a portfolio
_WORTH_NAMING = 1e-3  # of the largest position


def check_linear(sample: Sample) -> None:
    """Refuse a loss with hinges, whose variables are not positions."""
    if not sample.loss._rows.is_affine:
        raise ValueError(
            f"losses must be scenarios of assets, got a {type(sample.loss).__name__}. Pass a "
            "matrix with a column for each asset."
        )


def check_tail_risk(problem: Problem, point: Point, cvar: float, consequence: str) -> None:
    """Raise if a feasible point has no tail risk, up to what a solve can resolve."""
    if cvar > NEGLIGIBLE * point.scale.of(0):
        return
    amount = f"{cvar:.6g}" if cvar < -NEGLIGIBLE * point.scale.of(0) else "0"
    raise UnboundedError(
        f"The portfolio {describe(problem, point.x)} has no tail risk (its CVaR is {amount}), so "
        f"{consequence}"
    )


def describe(problem: Problem, x: Floats) -> str:
    """Name a portfolio's largest positions."""
    sizes, keys = np.abs(x), problem._variables.keys
    count = int(np.count_nonzero(sizes > _WORTH_NAMING * sizes.max()))
    largest = np.sort(np.argsort(-sizes, kind="stable")[: min(count, _MOST_NAMED)])
    named = [f"{keys[place]!r}: {x[place]:.4g}" for place in largest.tolist()]
    return "{" + ", ".join(named + ["..."] * (count > _MOST_NAMED)) + "}"


def warn_unfinished(shortfall: str, monitor: Monitor) -> None:
    """Warn the caller of a public function that its answer is not certified."""
    warn_caller(f"{shortfall} {monitor.remedy}", ConvergenceWarning)
