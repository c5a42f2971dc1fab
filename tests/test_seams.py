"""A new loss is one small class, and nothing outside the losses and terms asks for their types."""

import ast
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import QuantileRegressor

import cvar_opt as co
from cvar_opt._model.losses.base import Loss, Rows
from cvar_opt._model.losses.piecewise import PiecewiseRows
from cvar_opt._model.terms.algebra import Atom
from cvar_opt._model.terms.base import State, Term
from cvar_opt._solve.screening.band import Band
from cvar_opt.terms import Absolute, CVaR, Mean


class PinballLoss(Loss):
    """``max(tau * r, (tau - 1) * r)`` of the residuals ``r = y - features @ coef - intercept``."""

    def __init__(self, features, y, tau):
        rates = np.array([[tau], [tau - 1]])
        slopes = -rates[None, :, None] * np.ones(len(y))
        self._rows = PiecewiseRows(features, np.zeros(len(y)), (rates * y)[None], slopes)


def regression(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, X @ [1, -2, 0] + rng.standard_t(4, n_rows)


@pytest.mark.parametrize("n_rows", [100, 4000])
def test_a_new_loss_is_solved_and_certified(n_rows):
    loss = PinballLoss(*regression(n_rows), 0.7)
    problem = co.Problem.from_terms(CVaR(loss, 0.9) + Mean(loss), [Absolute([1, 1, 1, 0]) <= 2])
    native, clarabel = (co.solve(problem, solver=name) for name in ("native", "clarabel"))
    assert native.certificate.optimal
    assert clarabel.certificate.optimal
    assert native.objective == pytest.approx(clarabel.objective, rel=1e-7)
    assert co.certify(problem, native.x, clarabel.multipliers).optimal
    assert not co.certify(problem, 0.99 * native.x).optimal


def test_its_mean_is_quantile_regression():
    X, y = regression(101)
    fitted = QuantileRegressor(quantile=0.7, alpha=0).fit(X, y)
    solution = co.minimize(Mean(PinballLoss(X, y, 0.7)), solver="native")
    np.testing.assert_allclose(solution.x, [*fitted.coef_, fitted.intercept_], atol=1e-5)


def family(cls):
    return {cls.__name__}.union(*map(family, cls.__subclasses__()))


def test_nothing_else_asks_a_loss_or_a_term_for_its_type():
    kinds, asked = set().union(*map(family, (Loss, Rows, Atom, Term, State, Band))), set()
    for path in (package := Path(co.__file__).parent).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
        foreign = {
            name.name for each in imports if each.module.startswith("cvxpy") for name in each.names
        }
        for node in nodes:
            is_test = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
            names = {getattr(each, "id", "") for each in ast.walk(node.args[1])} if is_test else ()
            if (kinds - foreign).intersection(names):
                asked.add(path.relative_to(package).parts[:2])
    assert asked
    assert asked <= {("_model", "losses"), ("_model", "terms")}
