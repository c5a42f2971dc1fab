"""CVXPY models that can be written in any units, and with their rows and columns in any order."""

import cvxpy as cp
import numpy as np

import cvar_opt as co
from cvar_opt.datasets import make_scenarios

D = 5


class Book:
    """The same data in other units. Each model below has the same optimum in all of them.

    One unit of variable j holds ``price[j]`` in money, and the budget is `money`. With no `rng`
    all units are 1.
    """

    def __init__(self, n_rows, seed, rng=None):
        def unit(size=None):
            return np.ones(size or ()) if rng is None else 10 ** rng.uniform(-6, 9, size)

        def order(size):
            return np.arange(size) if rng is None else rng.permutation(size)

        self.unit, self.columns = unit, order(D)
        self.money, self.loss_unit = float(unit()), float(unit())
        self.price = self.money / unit(D)
        self.risk_unit = self.money * self.loss_unit
        plain = make_scenarios(n_rows, D, random_state=seed)
        self.cap = co.cvar(plain.mean(axis=1), 0.9)
        self.least = co.minimize_cvar(plain, 0.9).cvar
        self.gain = np.random.default_rng(seed).uniform(1e-4, 1e-3, D)[self.columns]
        self.returns = plain[order(n_rows)][:, self.columns]
        self.losses = self.loss_unit * self.returns

    def holdings(self, **attributes):
        """Return a new vector of variables, each in its own unit, as amounts of money."""
        return cp.multiply(self.price, cp.Variable(D, **attributes))

    def risk(self, w):
        return cp.cvar(self.losses @ w, 0.9)

    def mean_gain(self, w):
        return self.loss_unit * self.gain @ w


# Each returns the objective, the constraints, the holdings and the unit of the objective.
def least_risk(b):
    w = b.holdings(nonneg=True)
    return cp.Minimize(b.risk(w)), [cp.sum(w) - b.money == 0], w, b.risk_unit


def bounded(b):
    x = cp.Variable(D, bounds=[0 * b.price, 0.3 * b.money / b.price])
    w, t = cp.multiply(b.price, x), b.unit() * cp.Variable()
    risk = co.cvar_expression(b.losses @ w, 0.9)[0]
    return cp.Minimize(t - b.mean_gain(w)), [cp.sum(w) == b.money, risk <= t], w, b.risk_unit


def buys_and_sales(b):
    buy, sell = b.holdings(nonneg=True), b.holdings(nonneg=True)
    w = b.money / D + buy - sell
    cost = b.risk(w) + 0.001 * b.loss_unit * cp.sum(buy + sell)
    return cp.Minimize(cost), [cp.sum(buy) == cp.sum(sell), w >= 0], w, b.risk_unit


def market_impact(b):
    w = b.holdings(nonneg=True)
    impact = 0.01 * b.loss_unit / b.money**0.5 * cp.sum(cp.power(cp.abs(w - b.money / D), 1.5))
    return cp.Minimize(b.risk(w) + impact), [cp.sum(w) == b.money], w, b.risk_unit


def geometric_mean(b):
    w = b.holdings(nonneg=True)
    return cp.Maximize(cp.geo_mean(w)), [b.risk(w) <= b.cap * b.risk_unit], w, b.money


def at_most_the_budget(b):
    w = b.holdings(nonneg=True)
    limits = [b.risk(w) <= b.cap * b.risk_unit, cp.sum(w) <= b.money]
    return cp.Maximize(b.mean_gain(w)), limits, w, b.risk_unit


def liability(b):
    w = b.holdings(nonneg=True)
    short = b.loss_unit * (b.money - (1 - b.returns) @ w)
    return cp.Minimize(cp.sum(w)), [cp.cvar(short, 0.9) <= 0], w, b.money


def ridge(b):
    w = b.holdings()
    cost = b.risk(w) + 0.05 * b.loss_unit / b.money * cp.sum_squares(w)
    return cp.Minimize(cost), [cp.sum(w) == b.money], w, b.risk_unit


def norms(b):
    w, even = b.holdings(), b.money / D
    limits = [
        cp.sum(w) == b.money,
        cp.norm1(w - even) <= 0.3 * b.money,
        cp.norm(w - even) <= 0.15 * b.money,
        cp.sum_squares(w) <= 0.22 * b.money**2,
    ]
    return cp.Minimize(b.risk(w)), limits, w, b.risk_unit


def entropy(b):
    w = b.holdings(nonneg=True)
    spread = cp.sum(cp.entr(w)) >= b.money * np.log(4.8 / b.money)
    return cp.Minimize(b.risk(w)), [spread, cp.sum(w) == b.money], w, b.risk_unit


def parity(b):
    w = b.holdings()
    spread = cp.sum(cp.log(w)) >= D * np.log(b.money / D)
    return cp.Minimize(b.risk(w)), [spread], w, b.risk_unit


def semidefinite(b):
    w, t = b.holdings(nonneg=True), cp.Variable((1, 1))
    column = cp.reshape(w, (D, 1), order="F")
    square = cp.bmat([[t, column.T], [column, np.eye(D)]]) >> 0
    cost = b.risk(w) + 0.05 * b.loss_unit / b.money * cp.sum(t)
    return cp.Minimize(cost), [cp.sum(w) == b.money, square], w, b.risk_unit


def power_cone(b):
    w = b.holdings(nonneg=True)
    first, second = np.argsort(b.columns)[:2]
    cone = cp.PowCone3D(w[first], w[second] / b.money, cp.Constant(0.3 * b.money**0.3), 0.3)
    return cp.Minimize(b.risk(w)), [cp.sum(w) == b.money, cone], w, b.risk_unit


def no_tail(b):
    w = b.holdings(nonneg=True)
    variance = cp.quad_form(w, cp.psd_wrap(np.cov(b.losses, rowvar=False)))
    return cp.Minimize(variance), [cp.sum(w) == b.money], w, b.risk_unit**2


def few_assets(b):
    w, held = b.holdings(nonneg=True), cp.Variable(D, boolean=True)
    limits = [cp.sum(w) == b.money, w <= b.money * held, cp.sum(held) <= 2]
    return cp.Minimize(b.risk(w)), limits, w, b.risk_unit


def far_limits(b):
    w = b.holdings(nonneg=True)
    limits = [cp.sum(w) == b.money, w <= 1e9 * b.money, b.risk(w) <= 1e9 * b.risk_unit]
    return cp.Minimize(b.risk(w)), limits, w, b.risk_unit


def dust(b):
    """What is held is the answer of an earlier solve, whose zeros are not exact."""
    w, held = b.holdings(nonneg=True), b.money * np.array([1, 1e-11, 3e-13, 1e-17, 1e-12])
    limits = [cp.sum(w) == b.money, cp.norm1(w - held[b.columns]) <= 0.4 * b.money]
    return cp.Minimize(b.risk(w)), limits, w, b.risk_unit


def rounding_errors(b):
    """Many rows hold the positions with coefficients that should have been 0."""
    w, idle = b.holdings(nonneg=True), cp.Variable(len(b.returns))
    noise = idle + 1e-15 * b.returns @ w == b.money
    limits = [cp.sum(w) == b.money, noise, b.risk(w) <= b.cap * b.risk_unit]
    return cp.Maximize(b.mean_gain(w)), limits, w, b.risk_unit


def carried_forward(b):
    """Copies of the holdings, which only equalities tie to any size."""
    w = [b.holdings(nonneg=True), *(b.holdings() for _ in range(10))]
    limits = [cp.sum(w[0]) == b.money, *(w[k + 1] == w[k] for k in range(10))]
    cost = b.risk(w[0]) + 0.05 * b.loss_unit * cp.max(w[-1])
    return cp.Minimize(cost), limits, w[0], b.risk_unit


def hold_nothing(b):
    w = b.holdings(nonneg=True)
    return cp.Minimize(b.risk(w)), [cp.sum(w) <= b.money], w, b.risk_unit


def perfect_tracking(b):
    w = b.holdings(nonneg=True)
    return cp.Minimize(b.risk(w - b.money / D)), [cp.sum(w) == b.money], w, b.risk_unit


def cap_out_of_reach(b):
    w = b.holdings(nonneg=True)
    limits = [cp.sum(w) == b.money, b.risk(w) <= 0.999 * b.least * b.risk_unit]
    return cp.Maximize(b.mean_gain(w)), limits, w, b.risk_unit


def small_variable_in_conflict(b):
    w, hedge = b.holdings(nonneg=True), cp.Variable(2)
    unit = b.unit()
    limits = [cp.sum(w) == b.money, hedge <= 0.3 * unit, cp.sum(hedge) >= 0.61 * unit]
    return cp.Minimize(b.risk(w - b.money / unit * hedge[0])), limits, w, b.risk_unit


def infeasible_with_a_ray(b):
    objective, limits, w, unit = cap_out_of_reach(b)
    return cp.Maximize(objective.expr + b.unit() * cp.Variable()), limits, w, unit


def arbitrage(b):
    w = b.holdings(nonneg=True)
    cost = b.risk(w) - 1.01 * b.least * b.loss_unit * cp.sum(w)
    return cp.Minimize(cost), [cp.sum(w) >= b.money], w, b.risk_unit


SOLVABLE = [
    least_risk, bounded, buys_and_sales, market_impact, geometric_mean, at_most_the_budget,
    liability, ridge, norms, entropy, parity, semidefinite, power_cone, no_tail, few_assets,
    far_limits, dust, hold_nothing, perfect_tracking, rounding_errors, carried_forward,
]  # fmt: skip
STATUSES = dict.fromkeys(SOLVABLE, "optimal") | {
    cap_out_of_reach: "infeasible",
    small_variable_in_conflict: "infeasible",
    infeasible_with_a_ray: "infeasible",
    arbitrage: "unbounded",
}
