"""Certified minimisation of CVaR (expected shortfall), for portfolios and learned rules.

The public names are those in ``__all__``: here, in `terms` and in the four subpackages. Whatever
needs CVXPY, scikit-learn or matplotlib loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cvar_opt._certificate import Certificate
from cvar_opt._errors import (
    ConvergenceWarning,
    InfeasibleError,
    InputWarning,
    SolveError,
    TimeLimitError,
    UnboundedError,
)
from cvar_opt._frontier import efficient_frontier
from cvar_opt._losses import LinearLoss, MarginLoss, MaxLoss, SimplexHingeLoss
from cvar_opt._minimize import minimize
from cvar_opt._parity import risk_parity
from cvar_opt._portfolio import minimize_cvar
from cvar_opt._problem import Problem
from cvar_opt._ratio import maximize_ratio
from cvar_opt._risk import cvar, value_at_risk
from cvar_opt._solution import Multipliers, Solution
from cvar_opt._solvers import certify, solve
from cvar_opt._versions import show_versions

if TYPE_CHECKING:
    from cvar_opt import baselines, datasets, imbalanced, plots, terms
    from cvar_opt._any_model import solve_cvxpy
    from cvar_opt._backtest.estimator import CVaRPortfolio
    from cvar_opt._backtest.walk import walk_forward
    from cvar_opt._comparison import compare
    from cvar_opt._comparison.bound import cvar_bound
    from cvar_opt._costs import cost_table, cvar_scorer, realized_costs
    from cvar_opt._estimators.classifier import CVaRClassifier
    from cvar_opt._estimators.ensemble import CVaREnsemble
    from cvar_opt._estimators.forecast import ForecastPolicy
    from cvar_opt._estimators.joint import CVaRAllocator, CVaRPolicy
    from cvar_opt._estimators.plug_in import PlugInPolicy
    from cvar_opt._estimators.regressor import CVaRRegressor
    from cvar_opt._estimators.rule_frontier import rule_frontier
    from cvar_opt._readers.events import losses_from_events
    from cvar_opt._readers.prices import losses_from_prices
    from cvar_opt._solvers.in_cvxpy import cvar_expression, to_cvxpy
    from cvar_opt._storage import load
    from cvar_opt._training_loss import cvar_loss

__version__ = "1.1.0"
__all__ = [
    "CVaRAllocator", "CVaRClassifier", "CVaREnsemble", "CVaRPolicy", "CVaRPortfolio",
    "CVaRRegressor", "Certificate", "ConvergenceWarning", "ForecastPolicy", "InfeasibleError",
    "InputWarning", "LinearLoss", "MarginLoss", "MaxLoss", "Multipliers", "PlugInPolicy", "Problem",
    "SimplexHingeLoss", "Solution", "SolveError", "TimeLimitError", "UnboundedError", "baselines",
    "certify", "compare", "cost_table", "cvar", "cvar_bound", "cvar_expression", "cvar_loss",
    "cvar_scorer", "datasets", "efficient_frontier", "imbalanced", "load", "losses_from_events",
    "losses_from_prices", "maximize_ratio", "minimize", "minimize_cvar", "plots", "realized_costs",
    "risk_parity", "rule_frontier", "show_versions", "solve", "solve_cvxpy", "terms", "to_cvxpy",
    "value_at_risk", "walk_forward",
]  # fmt: skip

_LAZY = {
    "CVaRAllocator": "_estimators.joint",
    "CVaRClassifier": "_estimators.classifier",
    "CVaREnsemble": "_estimators.ensemble",
    "CVaRPolicy": "_estimators.joint",
    "CVaRPortfolio": "_backtest.estimator",
    "CVaRRegressor": "_estimators.regressor",
    "ForecastPolicy": "_estimators.forecast",
    "PlugInPolicy": "_estimators.plug_in",
    "compare": "_comparison",
    "cost_table": "_costs",
    "cvar_bound": "_comparison.bound",
    "cvar_expression": "_solvers.in_cvxpy",
    "cvar_loss": "_training_loss",
    "cvar_scorer": "_costs",
    "load": "_storage",
    "losses_from_events": "_readers.events",
    "losses_from_prices": "_readers.prices",
    "realized_costs": "_costs",
    "rule_frontier": "_estimators.rule_frontier",
    "solve_cvxpy": "_any_model",
    "to_cvxpy": "_solvers.in_cvxpy",
    "walk_forward": "_backtest.walk",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
