"""What HiGHS or Clarabel makes of a case, and an evaluation that shares no code with `certify`."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

import cvar_opt as co

if TYPE_CHECKING:
    from benchmarks.stress.cases import Case

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Reference:
    """The solver's status, and if its point is feasible, that point's objective in clean units."""

    status: str
    objective: float | None = None
    x: Floats | None = None


@dataclass(frozen=True)
class Measure:
    """A point's objective, the spread of its losses, and its worst relative breach of a limit."""

    objective: float
    spread: float
    breach: float


def solve_reference(case: "Case") -> Reference:
    """Solve in clean units: by HiGHS's simplex, or by Clarabel if there is a ridge."""
    program = co.to_cvxpy(case.clean().problem())
    if case.options.get("l2"):
        options = {
            "solver": "CLARABEL",
            "tol_gap_abs": 1e-11,
            "tol_gap_rel": 1e-11,
            "tol_feas": 1e-11,
        }
    else:
        options = {
            "solver": "HIGHS",
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
        }
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program.problem.solve(time_limit=20.0, **options)
    except (cp.SolverError, ValueError):
        return Reference("failed")
    if program.x.value is None:
        return Reference(program.problem.status)
    x = np.asarray(program.x.value, dtype=np.float64)
    found = measure(case, x)
    if found.breach > 1e-11 or np.abs(x).max() > 1e9:  # rounding can hide a breach
        return Reference("inaccurate")
    return Reference(program.problem.status, found.objective, x)


def measure(case: "Case", x: Floats) -> Measure:
    """Evaluate a point in clean units, straight from the definitions."""
    options, losses = case.options, _losses(case, x)
    p = np.asarray(options.get("sample_weight", np.ones(len(losses))), dtype=float)
    losses, p = losses[p > 0], p[p > 0] / p.sum()
    mean, mix = p @ losses, options.get("mean_weight", 0)
    ridge = options.get("l2", 0) * np.sum(_penalized(case, x) ** 2)
    objective = mix * mean + (1 - mix) * sorted_cvar(losses, p, options["beta"]) + ridge
    moved = (
        np.abs(case.matrix @ np.diag(x)).sum(axis=1).mean()
        if case.costs is None
        else np.ptp(case.costs, axis=1).mean()
    )
    own_spread = max(
        p @ np.abs(losses - mean),
        objective - ridge - mean,
        0.1 * moved,
        1e-3 * np.abs(case.matrix).mean() * abs(options.get("budget", 0.01)),
    )
    spread = max(own_spread, objective - mean)

    size, breaches = max(min(np.abs(x).max(), 1e3), abs(options.get("budget", 0)), 1e-3), [0.0]
    for name, sign in (("lower", -1), ("upper", 1)):
        if options.get(name) is not None:
            breaches.append(np.max(sign * (x - options[name])) / size)
    if "budget" in options:
        breaches.append(abs(x.sum() - options["budget"]) / size)
    for kind, side in (("eq", np.abs), ("ub", np.positive)):
        if (matrix := options.get(f"A_{kind}")) is not None:
            breaches.append(
                side(matrix @ x - options[f"b_{kind}"]).max()
                / (size * max(np.abs(matrix).max(), 1))
            )
    caps = [
        *options.get("max_cvar", {}).items(),
        *([(0, options["max_mean"])] if "max_mean" in options else []),
    ]
    # The ridge is left out, or a point that is far out would hide a broken cap behind it.
    breaches += [(sorted_cvar(losses, p, level) - cap) / (own_spread or 1) for level, cap in caps]
    return Measure(float(objective), float(spread), float(max(breaches)))


def sorted_cvar(losses: Floats, p: Floats, beta: float) -> float:
    """Fill the tail from the worst loss down."""
    if beta == 1:
        return float(losses.max())
    order = np.argsort(-losses)
    filled = np.diff(np.minimum(np.cumsum(p[order]), 1 - beta), prepend=0)
    return float(filled @ losses[order] / filled.sum())


def _losses(case: "Case", x: Floats) -> Floats:
    if case.costs is None:
        return case.matrix @ x + (0 if case.offset is None else case.offset)
    coef, intercept = _coefficients(case, x)
    scores, least = case.matrix @ coef.T + intercept, case.costs.min(axis=1)
    regrets = case.costs - least[:, None]
    if case.loss == "simplex hinge":
        return least + (regrets * np.maximum(scores, 0)).sum(axis=1)
    target = np.mean(scores, axis=1, where=regrets == 0, keepdims=True)
    return least + (regrets * (1 + scores - target)).max(axis=1)


def _penalized(case: "Case", x: Floats) -> Floats:
    return x if case.costs is None else _coefficients(case, x)[0]


def _coefficients(case: "Case", x: Floats) -> tuple[Floats, Floats]:
    return co.MarginLoss(case.matrix, case.costs).coefficients(x)
