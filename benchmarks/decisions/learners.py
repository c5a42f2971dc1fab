"""One fit of the regressor and of the classifier, beside the same program written in CVXPY."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.decisions.race import Race
from cvar_opt._data.types import Floats

_BETA, _L2, _UNDER = 0.95, 1e-3, 3.0
# The classes overlap, so with no weight on the mean the best rule would be to toss a coin.
_MEAN_WEIGHT = 0.9


def races(quick: bool) -> Iterator[Race]:
    """Yield a race for each loss. Its figure is the optimum."""
    n_rows, n_features = (120, 3) if quick else (20_000, 20)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    X = (X - X.mean(axis=0)) / X.std(axis=0)  # as the estimators would
    signal = X @ rng.standard_normal(n_features) / np.sqrt(n_features)
    y = signal + 0.5 * rng.standard_t(5, n_rows)
    models = [
        (co.CVaRRegressor(_BETA, under=_UNDER, l2=_L2), y),
        (co.CVaRRegressor(_BETA, loss="squared", l2=_L2), y),
        (co.CVaRClassifier(_BETA, mean_weight=_MEAN_WEIGHT, l2=_L2), y > 0),
        (co.CVaRClassifier(_BETA, loss="hinge", mean_weight=_MEAN_WEIGHT, l2=_L2), y > 0),
    ]
    for model, target in models:
        # ECOS does not converge on the log loss at full size.
        wanted = ["CLARABEL"] if model.loss == "log" else ["CLARABEL", "ECOS"]
        solvers = [name for name in wanted if name in cp.installed_solvers()]
        yield Race(
            f"{type(model).__name__}, {model.loss} loss, {n_rows:,} x {n_features}",
            partial(_ours, model.set_params(solver="native"), X, target),
            {f"CVXPY, {name}": partial(_in_cvxpy, model, X, target, name) for name in solvers},
        )


def _ours(model: Any, X: Floats, y: Any) -> float:
    certificate = model.fit(X, y).certificate_
    if not certificate.optimal:
        raise RuntimeError(f"{model} is not certified.")
    return float(certificate.objective)


def _in_cvxpy(model: Any, X: Floats, y: Any, solver: str) -> float:
    w, b, alpha = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable()
    scores, constraints = X @ w + b, []
    losses: cp.Expression
    if model.loss == "absolute":
        losses, ridge = cp.maximum(_UNDER * (y - scores), scores - y), 1 / y.std()
    elif model.loss == "squared":
        losses, ridge = cp.square(y - scores), 1.0
    else:
        # The two classes' coefficients are w / 2 and -w / 2. A variable for the losses keeps
        # CVXPY from writing their cones twice, for the mean and for the tail.
        margins, losses, ridge = cp.multiply(2.0 * y - 1, scores), cp.Variable(len(y)), 0.5
        least = cp.logistic(-margins) if model.loss == "log" else cp.pos(1 - margins)
        constraints = [losses >= least]
    risk = alpha + cp.mean(cp.pos(losses - alpha)) / (1 - _BETA)
    if model.mean_weight:
        risk = model.mean_weight * cp.mean(losses) + (1 - model.mean_weight) * risk
    problem = cp.Problem(cp.Minimize(risk + _L2 * ridge * cp.sum_squares(w)), constraints)
    optimum = problem.solve(solver=solver)
    if problem.status != cp.OPTIMAL:
        raise RuntimeError(f"{solver} ended as {problem.status}.")
    return float(optimum)
