"""Limits that no portfolio of a few assets can meet are refuted without a tree."""

import itertools

import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._solve.branch_and_bound.clash import has_too_few_positions
from cvar_opt._solve.branch_and_bound.search import Search
from cvar_opt._solve.workspace import Workspace
from cvar_opt.datasets import make_scenarios
from cvar_opt.terms import Absolute, CVaR, Linear, Mean

SECTORS = [Linear(1.0 * (np.arange(30) % 6 == sector)) for sector in range(6)]


@pytest.mark.parametrize(
    ("limits", "too_few"),
    [
        ([Absolute(center=1 / 30) <= 0.5], 22),  # selling 8 holdings is a turnover of 16 / 30
        ([sector >= 0.05 for sector in SECTORS], 5),
        ([sector <= 0.18 for sector in SECTORS], 5),
        ([Absolute(1.0 * (np.arange(30) % 6 == at)) <= 0.18 for at in range(6)], 5),
    ],
    ids=["turnover", "floors", "caps", "gross caps"],
)
def test_one_asset_too_few_is_proved_so_at_the_root(limits, too_few, stats):
    risk = CVaR(make_scenarios(100, 30, random_state=0))
    with pytest.raises(co.InfeasibleError, match=f"max_assets={too_few}"):
        co.minimize(risk, limits, lower=0, budget=1, max_assets=too_few)
    assert stats.nodes < 70
    assert not is_refuted(risk, limits, lower=0, budget=1, max_assets=too_few + 1)


def test_caps_on_sectors_and_on_positions_are_counted_together():
    risk, caps = CVaR(make_scenarios(100, 30, random_state=0)), [each <= 0.17 for each in SECTORS]
    box = {"lower": 0, "upper": 0.12, "budget": 1}
    assert is_refuted(risk, caps, max_assets=11, **box)  # 5 * 0.17 + 0.12 is under 1
    assert not is_refuted(risk, caps, max_assets=12, **box)


def test_a_mean_that_is_zero_but_for_rounding_refutes_nothing():
    losses = make_scenarios(100, 6, random_state=0)
    for mean in (Mean(sign * (losses - losses.mean(axis=0)) + 1e-18) for sign in (1, -1)):
        assert not is_refuted(Absolute(), [mean <= 0], lower=0, budget=1, max_assets=2)


def test_the_few_portfolios_within_a_tight_turnover_limit_are_found():
    losses, held = make_scenarios(200, 30, random_state=0), np.random.default_rng(0).random(30) ** 3
    held /= held.sum()
    limit = Absolute(center=held) <= 2 * np.sort(held)[:-8].sum() + 1e-4
    problem = co.Problem.from_terms(CVaR(losses), [limit], lower=0, budget=1, max_assets=8)
    root = problem._model.positions.root(problem._model.constraints)
    incumbent = Search(Workspace(problem._model), problem, root).incumbent
    incumbent.try_careful_dive(held)
    assert set(np.flatnonzero(incumbent.verdict.x)) == set(np.argsort(held)[-8:])


def is_refuted(*given, **options):
    model = co.Problem.from_terms(*given, **options)._model
    return has_too_few_positions(Workspace(model), model, model.positions.root(model.constraints))


def has_a_portfolio(limits, lower, upper, most, least):
    sides = [(0, 0), (least, upper), *[(lower, -least)] * bool(lower < 0)]
    for choice in itertools.product(sides, repeat=4):
        if sum(side != (0, 0) for side in choice) <= most:
            low, high = np.array(choice, dtype=float).T
            try:
                co.minimize(Absolute(), limits, lower=low, upper=high, budget=1)
            except co.InfeasibleError:
                continue
            return True
    return False


def test_nothing_is_refuted_that_has_a_portfolio():
    refuted = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        lower, upper = rng.choice([0, -0.3, -np.inf]), rng.choice([0.6, np.inf])
        most, least = int(rng.integers(1, 4)), rng.choice([0, 0.2])
        limits = [
            Absolute(rng.random(4), center=rng.dirichlet(np.ones(4))) <= rng.uniform(0, 0.5),
            Linear(rng.integers(-1, 2, 4) + 0.5 * np.eye(4)[0]) >= rng.uniform(-0.3, 0.4),
        ]
        box = {"lower": lower, "upper": upper, "budget": 1}
        if is_refuted(Absolute(), limits, max_assets=most, min_position=least, **box):
            refuted += 1
            assert not has_a_portfolio(limits, lower, upper, most, least), seed
    assert 10 < refuted < 55
