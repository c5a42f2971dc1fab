"""Caps, the time limit, the logistic surrogate, and what a fitted joint rule says of itself."""

import itertools
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import cvar_opt as co
from benchmarks.defaults import triage
from cvar_opt import CVaRAllocator, CVaRPolicy
from cvar_opt._learn.joint import selection
from cvar_opt._solve import monitor
from cvar_opt._solve.first_order import choice

X, COSTS = co.datasets.make_synthetic(200, random_state=0)
FRAME = pd.DataFrame(X * [1, 50] + 3, columns=["age", "income"])
NAMED = pd.DataFrame(COSTS, columns=["steady", "noisy"])
both = pytest.mark.parametrize("Rule", [CVaRPolicy, CVaRAllocator])


def rare_outcome(n, rng):
    rows = rng.normal(size=(n, 1))
    happens = rng.random(n) < expit(rows[:, 0] - 3)
    return rows, co.cost_table(happens, fn_cost=900, fp_cost=70, tp_cost=100)


def surrogate_losses(rule):
    return rule.make_problem(X, COSTS).loss(rule.x_)


def test_the_default_finds_a_rare_outcome_on_which_the_margin_gives_up():
    rng = np.random.default_rng(0)
    train, test = rare_outcome(2000, rng), rare_outcome(50_000, rng)
    default = CVaRPolicy(0.9, mean_weight=0.85, cv=2).fit(*train)
    margin = CVaRPolicy(0.9, mean_weight=0.85, l2=1.0).fit(*train)
    assert (default.surrogate_, default.constant_action_, default.advice_) == (
        "logistic",
        None,
        None,
    )
    assert -default.score(*test) < 0.95 * -margin.score(*test)
    assert margin.constant_action_ == 1
    assert "surrogate='logistic'" in margin.advice_


def test_the_logistic_objective_is_as_documented_and_bounds_the_cost():
    rows, costs = triage(100, np.random.default_rng(0))
    rule = CVaRPolicy(0.8, surrogate="logistic", l2=0.05).fit(rows, costs)
    regrets = costs - costs.min(axis=1, keepdims=True)
    steps = np.log2(1 + np.exp(3 * rule.decision_function(rows) - 1))
    risk = co.cvar(costs.min(axis=1) + (regrets * steps).sum(axis=1), 0.8)
    ridge = 0.05 * regrets.mean(axis=0).min() * ((rule.coef_ * rows.std(axis=0)) ** 2).sum()
    assert rule.certificate_.optimal
    assert rule.certificate_.objective == pytest.approx(risk + ridge)
    assert -rule.score(rows, costs) <= risk


@both
@pytest.mark.parametrize("l2", [0.01, "auto"])
def test_a_cap_on_the_mean_binds_the_surrogate_and_so_holds_for_the_costs(Rule, l2):
    free, least = (Rule(0.95, mean_weight=w, l2=0.01).fit(X, COSTS) for w in (0, 1))
    cap = 0.2 * surrogate_losses(free).mean() + 0.8 * surrogate_losses(least).mean()
    rule = Rule(0.95, max_mean=cap, l2=l2, cv=2).fit(X, COSTS)
    assert rule.certificate_.optimal
    assert surrogate_losses(rule).mean() == pytest.approx(cap, abs=1e-6)
    assert co.realized_costs(rule.predict(X), COSTS).mean() <= cap + 1e-6


@both
@pytest.mark.parametrize("l2", [0.01, "auto"])
def test_caps_that_can_each_be_met_may_clash(Rule, l2):
    tail, mean = (Rule(0.95, mean_weight=w, l2=1e-4).fit(X, COSTS) for w in (0, 1))
    max_cvar = {0.95: co.cvar(surrogate_losses(tail), 0.95) + 1e-3}
    max_mean = surrogate_losses(mean).mean() + 1e-3
    alone = Rule(0.0, max_cvar=max_cvar, l2=l2, cv=2).fit(X, COSTS)
    assert co.cvar(surrogate_losses(alone), 0.95) <= max_cvar[0.95] + 1e-6
    with pytest.raises(co.InfeasibleError, match=r"max_(mean|cvar).*training loss"):
        Rule(max_mean=max_mean, max_cvar=max_cvar, l2=l2, cv=2).fit(X, COSTS)


def test_caps_are_judged_on_all_rows_where_the_selection_takes_a_sample(monkeypatch):
    monkeypatch.setattr(selection, "_SAMPLE_ROWS", 40)
    monkeypatch.setattr(selection, "_SAMPLE_TAIL_ROWS", 1)
    noise, costs = np.hsplit(np.random.default_rng(0).normal(size=(200, 12)), [10])
    cap = costs.mean(axis=0).min() - 1e-3  # just beyond every constant rule
    for seed in range(3):
        rule = CVaRAllocator(0.8, max_mean=cap, cv=2, random_state=seed).fit(noise, costs)
        assert -rule.set_params(mean_weight=1).score(noise, costs) <= cap + 1e-6


def test_constant_rules_obey_caps():
    rows, costs = np.eye(4), [[2, 4], [2, 0], [2, 0], [2, 0]]
    assert CVaRPolicy(0.75, l2=np.inf).fit(rows, costs).constant_action_ == 0
    assert CVaRPolicy(0.75, l2=np.inf, max_mean=1.5).fit(rows, costs).constant_action_ == 1
    shares = CVaRAllocator(0.75, l2=np.inf, max_mean=1.5).fit(rows, costs)
    assert_allclose(shares.predict(rows), 0.5, atol=1e-6)
    assert shares.constant_action_ is None
    assert "the same shares" in shares.advice_
    with pytest.raises(co.InfeasibleError, match=r"No single action meets max_mean=0\.5"):
        CVaRPolicy(l2=np.inf, max_mean=0.5).fit(rows, costs)


@both
def test_a_constant_action_is_named_and_forgotten_at_the_next_fit(Rule):
    rule = Rule(0.8, l2=0.01).fit(X, NAMED.assign(steady=NAMED["noisy"] + 1))
    assert rule.constant_action_ == "noisy"
    assert "'noisy'" in rule.advice_
    rule.fit(X, NAMED)
    assert rule.constant_action_ is rule.advice_ is None


def test_a_pickle_of_the_first_release_has_the_new_names():
    rule = pickle.loads((Path(__file__).parents[1] / "stored/1.0/policy.pickle").read_bytes())
    assert rule.constant_action_ is rule.advice_ is rule.max_cvar is rule.time_limit is None
    assert rule.fit(X, COSTS).certificate_.optimal


def test_the_selection_keeps_its_best_when_time_runs_out(monkeypatch):
    # Each solve of a fold takes one second of a clock that otherwise stands still.
    clock, ticks, general = (
        SimpleNamespace(now=0),
        itertools.count(1),
        choice.solve_by_general_solver,
    )

    def solve(*arguments):
        found, clock.now = general(*arguments), next(ticks)
        return found

    monkeypatch.setattr(monitor, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(choice, "solve_by_general_solver", solve)
    with pytest.warns(co.ConvergenceWarning, match="time_limit=12 ended the selection"):
        hurried = CVaRAllocator(0.8, cv=2, time_limit=12).fit(X, COSTS)
    assert clock.now == 8
    assert hurried.certificate_.optimal
    assert CVaRAllocator(0.8, cv=2, time_limit=1000).fit(X, COSTS).l2_ < hurried.l2_


def test_coefficients_by_name_give_the_scores():
    rule = CVaRPolicy(0.8, l2=0.01).fit(FRAME, NAMED)
    table = rule.coefficients()
    assert list(table.columns) == ["steady", "noisy"]
    scores = FRAME @ table.drop("intercept") + table.loc["intercept"]
    assert_allclose(scores, rule.decision_function(FRAME))
    assert list(rule.fit(X, COSTS).coefficients().index) == ["intercept", "x0", "x1"]
    with pytest.raises(ValueError, match="kernel='linear'"):
        rule.set_params(kernel="rbf", n_components=5).fit(X, COSTS).coefficients()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_cvar": 3}, r"max_cvar must map levels to caps.*\{0.99: 3\}"),
        ({"max_cvar": {95: 3}}, "level of max_cvar.*95"),
        ({"max_mean": np.nan}, "max_mean.*nan"),
        ({"time_limit": 0}, "time_limit.*0"),
        ({"surrogate": "logistic"}, "surrogate must be one of.*got 'logistic'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        CVaRAllocator(**options).fit(X, COSTS)
