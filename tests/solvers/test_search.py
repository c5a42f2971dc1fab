"""`max_assets` and `min_position`, against enumeration and an integer program."""

import itertools
import pickle
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvar_opt as co
from benchmarks.stress.cases import draw_case
from cvar_opt._solve import monitor
from cvar_opt._solve.branch_and_bound import search as branch_and_bound
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

LOSSES = co.datasets.make_scenarios(200, 6, kind="independent", random_state=0)
WIDER = co.datasets.make_scenarios(300, 25, kind="independent", random_state=0)
HELD = np.array([0.3, 0.3, 0.2, 0.2, 0, 0])


def by_enumeration(objective, limits, lower, upper, most, least, **options):
    """Solve a convex problem for each way of holding `most` variables or fewer."""
    lower, upper, least = (np.broadcast_to(each, 6) for each in (lower, upper, least))
    ways = [
        [(0, 0), (size, high), (low, -size)] if size else [(0, 0), (low, high)]
        for low, high, size in zip(lower, upper, least, strict=True)
    ]
    best = np.inf
    for box in itertools.product(*ways):
        low, high = np.array(box).T
        low, high, count = np.maximum(low, lower), np.minimum(high, upper), np.any(box, 1).sum()
        if 0 < count <= most and (low <= high).all():
            with suppress(co.InfeasibleError):
                found = co.minimize(objective, limits, lower=low, upper=high, **options)
                best = min(best, found.objective)
    return best


RISK = CVaR(LOSSES, 0.9)
CASES = {
    "a count": (RISK, [], 0, 1, 3, 0),
    "a size": (RISK, [], 0, 1, 6, 0.22),
    "sizes by asset": (RISK, [], 0, 1, 4, [0.4, 0, 0.3, 0.3, 0, 0.2]),
    "tight bounds": (RISK, [], 0, 0.34, 3, 0),
    "a forced asset": (RISK, [], [0, 0.01, 0, 0, 0, 0], 1, 2, 0.45),
    "short": (RISK + Linear([0.1, 0, 0, -0.02, 0, 0]), [], -0.5, 1.2, 2, 0.3),
    "no bounds": (RISK, [], -np.inf, np.inf, 2, 0),
    "fees": (RISK + Absolute(0.004, center=HELD), [Absolute(center=HELD) <= 1], 0, 1, 3, 0),
    "a ridge": (RISK + Quadratic(np.full(6, 0.02)), [], 0, 1, 2, 0),
    "a cap": (Mean(LOSSES), [RISK <= 0.0145], 0, 1, 2, 0.1),
}


@pytest.mark.parametrize("case", CASES)
def test_it_equals_enumeration(case):
    objective, limits, lower, upper, most, least = CASES[case]
    solution = co.minimize(
        objective, limits, lower=lower, upper=upper, budget=1, max_assets=most, min_position=least
    )
    assert solution.certificate.optimal
    assert solution.objective == pytest.approx(by_enumeration(*CASES[case], budget=1), abs=1e-8)
    assert np.count_nonzero(solution.x) <= most
    assert ((solution.x == 0) | (np.abs(solution.x) >= least)).all()
    again = co.certify(solution.problem, solution.x, solution.multipliers)
    assert again.optimal
    assert again.lower_bound == pytest.approx(solution.certificate.lower_bound, abs=1e-10)


@pytest.mark.parametrize("lower", [0, -0.4])
def test_it_agrees_with_its_integer_program(lower):
    losses = co.datasets.make_scenarios(120, 10, random_state=1)
    solution = co.minimize_cvar(losses, 0.9, lower=lower, upper=0.6, max_assets=4, min_position=0.1)
    program = co.to_cvxpy(solution.problem).problem
    assert program.is_mixed_integer()
    assert program.solve(solver="HIGHS", mip_rel_gap=0) == pytest.approx(solution.cvar, rel=1e-6)
    with pytest.raises(ValueError, match="needs a limit on the size"):
        co.to_cvxpy(co.Problem(losses, budget=1, max_assets=4))


def test_any_solver_and_any_kind_of_data_give_the_same_portfolio():
    wanted = co.minimize_cvar(LOSSES, 0.9, max_assets=3, min_position=0.3).x
    for losses, options in [
        (LOSSES, {"solver": "highs"}),
        (sparse.csr_array(LOSSES), {}),
        (1e9 * LOSSES[::-1], {}),
        (np.tile(LOSSES, (600, 1)), {}),
        (LOSSES, {"warm_start": np.eye(6)[0]}),
    ]:
        found = co.minimize_cvar(losses, 0.9, max_assets=3, min_position=0.3, **options)
        np.testing.assert_allclose(found.x, wanted, atol=1e-6)


def test_sizes_go_by_name_and_only_the_users_bounds_have_prices():
    frame = pd.DataFrame(LOSSES, columns=list("abcdef"))
    solution = co.minimize_cvar(frame, 0.9, upper=0.9, max_assets=2, min_position={"f": 0.95})
    assert solution.weights["f"] == 0
    assert not solution.shadow_prices["upper"].any()
    assert "max_assets=2 and min_position" in repr(solution.problem)
    assert solution.contributions.sum() == pytest.approx(solution.cvar)


def test_rules_that_rule_nothing_out_need_no_search():
    assert co.minimize_cvar(LOSSES, max_assets=6, min_position=0).multipliers.leaves is None


def test_a_tree_must_cover_every_portfolio():
    solution = co.minimize_cvar(LOSSES, 0.9, max_assets=3)
    given = pickle.loads(pickle.dumps(solution.multipliers))
    branches, leaves = given.branches, list(given.leaves)
    assert co.certify(solution.problem, solution.x, replace(given, leaves=leaves)).optimal
    for changes, message in [
        ({"branches": branches[:-1], "leaves": leaves[:-1]}, "ends before its tree"),
        ({"branches": [*branches, -1]}, "after its tree ends"),
        ({"branches": [0, 0, -1, -1, -1]}, "not a variable that is undecided"),
        ({"leaves": leaves[1:]}, "entries, but the tree has"),
        ({"leaves": None}, "go together"),
    ]:
        with pytest.raises(ValueError, match=message):
            co.certify(solution.problem, solution.x, replace(given, **changes))


def test_no_multipliers_make_a_worse_or_forbidden_portfolio_optimal():
    best = co.minimize_cvar(LOSSES, 0.9, max_assets=3)
    worse = co.minimize_cvar(LOSSES, 0.9, upper=1.0 * (best.x == 0))
    alone = replace(worse.multipliers, branches=[-1], leaves=[worse.multipliers])
    shuffled = replace(best.multipliers, leaves=best.multipliers.leaves[::-1])
    for multipliers in (best.multipliers, alone, shuffled):
        result = co.certify(best.problem, worse.x, multipliers)
        assert not result.optimal
        assert result.lower_bound <= best.cvar + 1e-12
    assert co.certify(best.problem, worse.x).gap == pytest.approx(worse.cvar - best.cvar)
    assert co.certify(best.problem, best.x).optimal
    dense = co.certify(best.problem, co.minimize_cvar(LOSSES, 0.9).x, best.multipliers)
    assert dense.violation > 0.01
    assert not dense.optimal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_assets": 9, "upper": 0.1}, "No x meets max_assets=9 together"),
        ({"min_position": 0.4, "upper": 0.45, "max_assets": 2}, "min_position=0.4"),
        ({"min_position": 0.3, "upper": 0.2}, "No x meets min_position=0.3"),
        ({"min_position": 5}, "No x meets min_position=5"),
        ({"min_position": 0.21, "upper": 0.24}, "No x meets min_position=0.21"),
        ({"max_assets": 3, "lower": 0.01}, "keep 25 variables away from zero"),
        ({"min_position": 0.5, "lower": 0.01, "upper": 0.2}, "neither zero nor as large"),
        ({"max_assets": 1, "max_cvar": {0.9: 0.01}}, "No x meets max_assets=1"),
        ({"max_assets": 3, "max_cvar": {0.9: -1}}, "cannot be met"),
    ],
)
def test_a_clash_is_named(options, message):
    with pytest.raises(co.InfeasibleError, match=message):
        co.minimize_cvar(WIDER, **options)


def test_bounds_that_just_fill_the_budget_are_no_clash():
    solution = co.minimize_cvar(WIDER[:, :12], max_assets=10, upper=0.1)
    assert solution.certificate.optimal
    assert np.sort(solution.x)[2:] == pytest.approx(0.1)
    thirds = co.minimize_cvar(LOSSES, min_position=0.1, upper=0.1, budget=0.3)
    assert np.count_nonzero(thirds.x) == 3


def test_only_a_ray_on_few_enough_assets_is_unbounded():
    losses = LOSSES[:, :4].copy()
    losses[:, 0] = (losses[:, 1] + losses[:, 2]) / 2 - 0.001
    assert co.minimize_cvar(losses, lower=None, max_assets=2).certificate.optimal
    with pytest.raises(co.UnboundedError):
        co.minimize_cvar(losses, lower=None, max_assets=3)


def check_stopped_short(solution):
    result = solution.certificate
    assert not result.optimal
    assert np.count_nonzero(solution.x) <= 6
    assert co.minimize_cvar(WIDER).cvar - 1e-9 <= result.lower_bound < result.objective
    again = co.certify(solution.problem, solution.x, solution.multipliers)
    assert again.lower_bound == pytest.approx(result.lower_bound)


def test_at_the_time_limit_it_gives_the_best_portfolio_and_its_gap(monkeypatch, capsys):
    ticks = itertools.count()
    monkeypatch.setattr(monitor.time, "perf_counter", lambda: next(ticks) / 100)
    with pytest.warns(co.ConvergenceWarning, match="Raise time_limit"):
        solution = co.minimize_cvar(WIDER, max_assets=6, time_limit=25, verbose=True)
    check_stopped_short(solution)
    _, objectives, bounds, _ = np.array(solution.history).T
    assert (np.diff(objectives) <= 0).all()
    assert (np.diff(bounds) >= 0).all()
    assert bounds[-1] > bounds[0]
    assert capsys.readouterr().out.count("lower bound") == len(bounds)


def test_it_stops_before_it_outgrows_memory(monkeypatch):
    monkeypatch.setattr(branch_and_bound, "machine_memory", lambda: 1e6)
    with pytest.warns(co.ConvergenceWarning, match="outgrow memory"):
        check_stopped_short(co.minimize_cvar(WIDER, max_assets=6))


@pytest.mark.parametrize(
    "options",
    [{"max_assets": 0}, {"max_assets": 2.5}, {"min_position": -0.1}, {"min_position": [0.1, 0.1]}],
)
def test_bad_input_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        co.minimize_cvar(LOSSES, **options)


def test_a_leaf_of_one_point_that_breaks_a_limit_is_proven_empty():
    losses = LOSSES[:, :3]
    single = co.minimize_cvar(losses, 0.9, max_assets=1, lower=-0.5, min_position=0.5)
    some = co.minimize(CVaR(losses, 0.9), [Linear([1, 1, 1]) >= 0.1], lower=0, min_position=0.5)
    least = co.cvar(losses, 0.9).min()
    for solution, wanted in ((single, least), (some, least / 2)):
        assert co.certify(solution.problem, solution.x, solution.multipliers).optimal
        assert solution.objective == pytest.approx(wanted)


def test_a_clash_with_a_cap_is_proven_without_bounds():
    near = Absolute(center=HELD) <= 0.5
    with pytest.raises(co.InfeasibleError, match="max_assets=2"):
        co.minimize(RISK, [near], budget=1, max_assets=2)


def test_a_warm_start_may_lie_outside_the_bounds():
    start = -np.eye(6)[1]
    solution = co.minimize(Mean(LOSSES), lower=0, upper=1, min_position=0.1, warm_start=start)
    assert solution.objective == pytest.approx(LOSSES.mean(axis=0).clip(max=0).sum())


@pytest.mark.filterwarnings("ignore::cvar_opt.ConvergenceWarning")
def test_a_ray_in_an_empty_box_is_not_unbounded():
    solution = co.solve(draw_case(1_013_327).problem(), solver="native")
    assert solution.objective == pytest.approx(1.3679478231)
