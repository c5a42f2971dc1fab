"""The answer and the verdict are the same in any units, and in any order of rows and columns."""

from dataclasses import dataclass

import numpy as np
import pytest

import cvar_opt as co
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

D = 6


@dataclass
class Desk:
    """One book, written as some user would. Its variables are ``(clean x * units)[columns]``."""

    seed: int
    awkward: bool

    def __post_init__(self):
        rng, n = np.random.default_rng(self.seed), (150, 400, 4000)[self.seed % 3]
        losses = co.datasets.make_scenarios(n, D, random_state=self.seed)
        self.forecast, self.held = rng.uniform(2e-4, 2e-3, D), rng.dirichlet(np.ones(D))
        self.units, self.money, self.columns, rows = np.ones(D), 1.0, np.arange(D), np.arange(n)
        self.cap, self.covariance = co.cvar(losses @ self.held), np.cov(losses.T)
        if self.awkward:
            self.units, self.money = 10 ** rng.uniform(-6, 9, D), 10 ** rng.uniform(-6, 9)
            self.columns, rows = rng.permutation(D), rng.permutation(n)
        self.losses = self.money * self.rate(losses[rows])
        self.benchmark = self.money * (losses @ self.held + 0.2 * losses[::-1, 0])[rows]
        self.budget = Linear(self.rate(np.ones(D))) == 1

    def rate(self, clean):
        return (clean / self.units)[..., self.columns]

    def amount(self, clean):
        return (clean * self.units)[self.columns]

    def clean(self, x):
        return x[np.argsort(self.columns)] / self.units

    def fees(self, rate):
        return Absolute(self.money * self.rate(rate), center=self.amount(self.held))

    @property
    def returns(self):
        return self.money * self.rate(self.forecast)


def long_only(desk):
    return co.minimize(CVaR(desk.losses), [desk.budget], lower=0, upper=desk.amount(0.4))


def long_short(desk):
    return co.minimize(CVaR(desk.losses) + desk.fees(1e-3), [desk.budget])


def capped(desk):
    limits = [CVaR(desk.losses) <= desk.money * desk.cap, desk.fees(1.0) <= desk.money * 0.5]
    return co.minimize(-Linear(desk.returns), [desk.budget, *limits], lower=0)


def tracking(desk):
    matrix = desk.money * desk.rate(desk.rate(desk.covariance).T)
    objective = CVaR(desk.losses) + 50 * Quadratic(matrix, center=desk.amount(desk.held))
    return co.minimize(objective, [desk.budget], lower=0)


def hedge(desk):
    return co.minimize(CVaR(co.LinearLoss(desk.losses, offset=-desk.benchmark)))


def no_budget(desk):
    limits = [Linear(desk.returns) >= desk.money * 1e-3]
    return co.minimize(CVaR(desk.losses) + 0.1 * Mean(desk.losses), limits, lower=0)


def holding_nothing(desk):
    return co.minimize(CVaR(desk.losses) + Quadratic(desk.money * desk.rate(1.0) ** 2))


def few_assets(desk):
    return co.minimize(CVaR(desk.losses), [desk.budget], lower=0, max_assets=3)


def two_sleeves(desk):
    sleeves = [Linear(desk.rate(np.arange(D) % 2 == side)) == 0.5 for side in (0, 1)]
    return co.minimize(CVaR(desk.losses), sleeves[:: -1 if desk.awkward else 1], lower=0)


def clashing_limits(desk):
    floor = Linear(desk.rate(np.arange(D) < 2)) >= 0.61
    return co.minimize(CVaR(desk.losses), [desk.budget, floor], lower=0, upper=desk.amount(0.3))


def cap_out_of_reach(desk):
    limits = [desk.budget, CVaR(desk.losses) <= desk.money * desk.cap / 20]
    return co.minimize(-Linear(desk.returns), limits, lower=0)


def no_end(desk):
    return co.minimize(CVaR(desk.losses) - 200 * Linear(desk.returns), lower=0)


def ratio(desk, **options):
    return co.maximize_ratio(desk.losses, expected_returns=desk.returns, budget=None, **options)


def bounded_ratio(desk):
    return ratio(desk, subject_to=[desk.budget], upper=desk.amount(0.4))


def ratio_after_fees(desk):
    return ratio(desk, subject_to=[desk.budget], lower=desk.amount(-0.2), costs=desk.fees(1e-4))


def ratio_of_any_size(desk):
    return ratio(desk, upper=desk.amount(1.0))


def ratio_with_no_maximum(desk):
    return ratio(desk, costs=Linear(0 * desk.returns) + desk.money * 1e-4)


SOLVABLE = [
    long_only,
    long_short,
    capped,
    tracking,
    hedge,
    no_budget,
    holding_nothing,
    few_assets,
    two_sleeves,
]
RATIOS = [bounded_ratio, ratio_after_fees, ratio_of_any_size]
UNSOLVABLE = {
    clashing_limits: co.InfeasibleError,
    cap_out_of_reach: co.InfeasibleError,
    no_end: co.UnboundedError,
    ratio_with_no_maximum: co.UnboundedError,
}
each_seed = pytest.mark.parametrize("seed", range(3))


@each_seed
@pytest.mark.parametrize("solve", SOLVABLE + RATIOS)
def test_the_answer_is_the_same(solve, seed):
    plain, desk = solve(Desk(seed, False)), Desk(seed, True)
    found = solve(desk)
    assert plain.certificate.optimal
    assert found.certificate.optimal
    assert found.objective / desk.money == pytest.approx(plain.objective, abs=1e-8)
    assert getattr(found, "ratio", 0) == pytest.approx(getattr(plain, "ratio", 0), rel=1e-6)
    assert desk.clean(found.x) == pytest.approx(plain.x, abs=1e-3)


@each_seed
@pytest.mark.parametrize("solve", UNSOLVABLE)
def test_the_error_is_the_same(solve, seed):
    for awkward in (False, True):
        with pytest.raises(UNSOLVABLE[solve]):
            solve(Desk(seed, awkward))


@each_seed
@pytest.mark.parametrize("solve", [long_only, long_short, capped, tracking, hedge, no_budget])
def test_a_near_miss_gets_the_same_figures(solve, seed):
    desks = Desk(seed, False), Desk(seed, True)
    plain, awkward = solutions = [solve(desk) for desk in desks]
    x = plain.x + 1e-4 * np.random.default_rng(seed).normal(size=D)
    first, second = (
        co.certify(each.problem, desk.amount(x), each.multipliers)
        for each, desk in zip(solutions, desks, strict=True)
    )
    assert not first.optimal
    assert not second.optimal
    assert second.scale / desks[1].money == pytest.approx(first.scale, rel=1e-6)
    assert second.violation == pytest.approx(first.violation, rel=1e-6)
    assert awkward.certificate.relative_gap == awkward.certificate.gap / awkward.certificate.scale
