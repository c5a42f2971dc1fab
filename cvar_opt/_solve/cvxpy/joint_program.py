"""The joint program, written directly in CVXPY. It is the reference, and the one to teach from."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvar_opt._data.inputs.checks import check_fraction, check_weights
from cvar_opt._data.memory import check_memory
from cvar_opt._data.types import Floats
from cvar_opt._model.constraints import Constraints
from cvar_opt._model.losses.parts import Form
from cvar_opt._model.model import Model
from cvar_opt._model.problem import Problem, check_problem
from cvar_opt._model.terms.risk.term import cvxpy_limits

_BYTES_FOR_ENTRY = 300  # what CVXPY and a sparse solver take between them


@dataclass(frozen=True, eq=False)
class JointProgram:
    """A `Problem` in CVXPY.

    Attributes
    ----------
    problem : cvxpy.Problem
        To extend it, build another from its ``objective`` and ``constraints``.
    x : cvxpy.Variable of shape (d,)
    alpha : cvxpy.Variable
        At the optimum, a value at risk of the first CVaR term's losses. It is unused at beta 0 or
        `mean_weight=1`, and None if the problem has no CVaR or mean.
    losses : cvxpy.Expression of shape (n,)
        That term's. For a hinge loss, upper bounds that are tight wherever the objective presses
        on them.
    """

    problem: cp.Problem
    x: cp.Variable
    alpha: cp.Variable
    losses: cp.Expression


def cvar_expression(
    losses: cp.Expression, beta: float = 0.95, *, sample_weight: Any = None
) -> tuple[cp.Expression, cp.Variable]:
    """Return ``F = alpha + E[max(losses - alpha, 0)] / (1 - beta)``, and its new variable alpha.

    The least F over alpha is the CVaR. So minimise it, or cap it, together with your variables.

    Parameters
    ----------
    losses : cvxpy.Expression of shape (n,)
        Any convex losses; larger is worse.
    beta : float, default 0.95
        The level: 0.95 means the worst 5%, 0 the mean and 1 the maximum.
    sample_weight : array-like of shape (n,), optional
        Relative probabilities.

    Returns
    -------
    F : cvxpy.Expression
    alpha : cvxpy.Variable

    Examples
    --------
    >>> x = cp.Variable()
    >>> risk, alpha = cvar_expression(cp.abs(np.array([0, 1, 2, 10]) - x), 0.5)
    >>> round(float(cp.Problem(cp.Minimize(risk)).solve(solver="CLARABEL")), 4)
    5.0
    """
    if not isinstance(losses, cp.Expression) or losses.ndim != 1:
        raise ValueError(
            f"losses must be a 1-D CVXPY expression, got {type(losses).__name__} of shape "
            f"{getattr(losses, 'shape', '?')}. Flatten it, or for plain numbers call cvar()."
        )
    weights = check_weights(sample_weight, losses.size)
    p = np.full(losses.size, 1 / losses.size) if weights is None else weights / weights.sum()
    alpha = cp.Variable(name="alpha")
    return alpha + cvxpy_limits(p, check_fraction(beta, "beta")) @ cp.pos(losses - alpha), alpha


def to_cvxpy(problem: Problem) -> JointProgram:
    """Write a `Problem` in CVXPY, in the user's units, to read, solve or extend.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    JointProgram
        It has the CVXPY `problem`, its variables `x` and `alpha`, and the vector of `losses`. Name
        the solver when you solve it: CVXPY's default for a ridge is OSQP.

    Examples
    --------
    >>> program = to_cvxpy(Problem([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75, lower=0, budget=1))
    >>> round(float(program.problem.solve(solver="CLARABEL")), 4), program.x.value.round(4)
    (1.3333, array([0.3333, 0.6667]))
    """
    check_problem(problem)
    model, x = problem._model, cp.Variable(problem.n_variables, name="x")
    check_size(model)
    forms = [term.to_cvxpy(x, used) for term, used in model.by_term(model.used)]
    objective, *capped = outputs(model.mix, forms)
    constraints = [each for form in forms for each in form.constraints]
    constraints += [value <= cap for value, cap in zip(capped, model.caps, strict=True)]
    constraints += linear_constraints(x, model.constraints).values()
    constraints += _on_positions(x, model)
    program = cp.Problem(
        cp.Minimize(objective + model.constant if model.constant else objective), constraints
    )
    return JointProgram(program, x, *_first_risk(problem, model, forms))


def check_size(model: Model) -> None:
    """Refuse, before any pass over its rows, a model whose CVXPY form would not fit in memory."""
    for term in model.scenario_terms.values():
        check_memory(
            _BYTES_FOR_ENTRY * term.n_entries,
            f"A CVXPY program of {term.n_rows:,} rows and {term.n_variables:,} variables",
            "Use solver='native'.",
        )


def outputs(mix: Floats, forms: list[Form]) -> list[cp.Expression]:
    """Return the weighted sums of the terms' values: the objective, and then each cap's."""
    values = [value for form in forms for value in form.values]
    sums = ([weights[each] * values[each] for each in np.flatnonzero(weights)] for weights in mix)
    return [sum(parts[1:], parts[0]) if parts else cp.Constant(0) for parts in sums]


def linear_constraints(x: cp.Expression, given: Constraints) -> dict[str, cp.Constraint]:
    """Return the bounds, the equalities and the inequalities, those that there are, by name."""
    named = {}
    if (bounded := np.flatnonzero(np.isfinite(given.lower))).size:
        named["lower"] = x[bounded] >= given.lower[bounded]
    if (bounded := np.flatnonzero(np.isfinite(given.upper))).size:
        named["upper"] = x[bounded] <= given.upper[bounded]
    if (rows := given.equal).any():
        named["equal"] = given.matrix[rows] @ x == given.rhs[rows]
    if (rows := ~given.equal).any():
        named["at most"] = given.matrix[rows] @ x <= given.rhs[rows]
    return named


def _on_positions(x: cp.Variable, model: Model) -> list[cp.Constraint]:
    """Write `max_assets` and `min_position` with a binary variable for each side of each x."""
    if model.positions is None:
        return []
    (lower, upper), least = model.constraints.implied_box, model.positions.least
    if not np.isfinite(upper - lower).all():
        raise ValueError(
            f"An integer program for {model.positions} needs a limit on the size of every "
            "variable. Set lower and upper."
        )
    long, short = (cp.Variable(x.size, boolean=True, name=name) for name in ("long", "short"))
    return [
        x <= cp.multiply(upper, long) - cp.multiply(least, short),
        x >= cp.multiply(least, long) + cp.multiply(lower, short),
        long + short <= 1,
        short <= (lower < 0),
        cp.sum(long + short) <= model.positions.most,
    ]


def _first_risk(problem: Problem, model: Model, forms: list[Form]) -> tuple[Any, Any]:
    """Return the alpha and the losses of the term that a solution reports on."""
    if problem._risk is None:
        return None, None
    term, place = model.owners[problem._assembly.values[problem._risk]]
    return forms[term].alphas[place], forms[term].losses
