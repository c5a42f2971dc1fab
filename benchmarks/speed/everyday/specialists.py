"""Two problems that have a package of their own."""

import numpy as np
from scipy import sparse

import cvar_opt as co
from benchmarks.speed.everyday.work import Options, Work, certified
from cvar_opt.terms import CVaR, Linear, Quadratic

_QUANTILE = 0.9
_BETA, _CAP = 0.95, 0.3


def quantile_regression(n_rows: int, n_features: int, options: Options) -> Work:
    """The 0.9 quantile of a linear target with heavy-tailed noise, and no ridge."""
    from pinball import QuantileRegressor

    n_rows = 600 if options.quick else n_rows
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    y = X @ rng.standard_normal(n_features) + rng.standard_t(5, n_rows)

    def ours() -> float:
        model = co.CVaRRegressor(0, under=_QUANTILE, over=1 - _QUANTILE, l2=0)
        return certified(model.fit(X, y).certificate_)

    def peer() -> float:
        fitted = QuantileRegressor(tau=_QUANTILE, method="pfn").fit(X, y)
        errors = y - X @ fitted.coef_ - fitted.intercept_
        return float(np.mean(errors * (_QUANTILE - (errors < 0))))

    return Work(f"quantile regression, {n_rows:,} x {n_features}", ours, {"pinball-qr, pfn": peer})


def quadratic_portfolio(n_rows: int, options: Options) -> Work:
    """cvqp's own example: mean and variance under a CVaR cap, on a mixture of two regimes."""
    import cvqp

    n_rows, n_assets = (200, 200) if options.quick else (n_rows, 2000)
    rng = np.random.default_rng(0)
    is_calm = rng.random((n_rows, 1)) < 0.8
    noise = rng.standard_normal((n_rows, n_assets))
    losses = -np.where(is_calm, 0.2 + noise, -0.2 + 2 * noise)
    means, covariance = losses.mean(axis=0), np.cov(losses, rowvar=False)

    def ours() -> float:
        objective, limits = Linear(means) + 0.5 * Quadratic(covariance), [CVaR(losses) <= _CAP]
        return certified(co.minimize(objective, limits, lower=0, budget=1).certificate)

    def peer() -> float:
        rows = sparse.vstack([np.ones((1, n_assets)), sparse.eye(n_assets)], format="csr")
        low, high = np.append(1, np.zeros(n_assets)), np.append(1, np.full(n_assets, np.inf))
        x = cvqp.solve(covariance, means, losses, rows, low, high, _BETA, _CAP).x
        return float(means @ x + x @ covariance @ x / 2)

    return Work(f"mean and variance under a cap, {n_rows:,} x {n_assets:,}", ours, {"cvqp": peer})
