"""What the default settings choose."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

import cvar_opt as co
from benchmarks.defaults import assets, doses, triage
from cvar_opt import CVaRAllocator, CVaRPolicy
from cvar_opt._learn.joint import selection
from cvar_opt._solve.first_order import choice

X, COSTS = co.datasets.make_synthetic(300, random_state=0)


@pytest.fixture
def solves(monkeypatch):
    """The problems that the selection solves, each with its warm start."""
    calls, general = [], choice.solve_by_general_solver

    def solve(problem, solver, start, clock):
        calls.append((problem, start))
        return general(problem, solver, start, clock)

    monkeypatch.setattr(choice, "solve_by_general_solver", solve)
    return calls


@pytest.mark.parametrize(
    ("Rule", "beta", "optimum"),
    [(CVaRPolicy, 0.8, 0.569), (CVaRPolicy, 0.95, 0.804), (CVaRAllocator, 0.9, 0.675)],
)
def test_the_synthetic_rule_nears_the_population_optimum(Rule, beta, optimum):
    test = co.datasets.make_synthetic(30_000, random_state=99)
    samples = (co.datasets.make_synthetic(300, random_state=seed) for seed in range(3))
    assert np.mean([-Rule(beta).fit(*train).score(*test) for train in samples]) < 1.07 * optimum


@pytest.mark.parametrize(
    ("Rule", "make", "surrogate", "reference"),
    [
        (CVaRAllocator, doses, "margin", 0.82),
        (CVaRPolicy, triage, "logistic", 1.01),
        (CVaRAllocator, assets, "simplex_hinge", 0.62),
    ],
)
def test_with_several_actions_the_better_loss_is_found(Rule, make, surrogate, reference):
    rng = np.random.default_rng(0)
    rule = Rule(0.8, cv=3).fit(*make(1500, rng))
    assert rule.surrogate_ == surrogate
    assert -rule.score(*make(50_000, rng)) < 1.1 * reference


@pytest.mark.parametrize("Rule", [CVaRPolicy, CVaRAllocator])
def test_features_of_noise_cost_little_against_the_constant_rule(Rule):
    rng = np.random.default_rng(1)
    train = rng.normal(size=(300, 30)), COSTS
    test = rng.normal(size=(20_000, 30)), co.datasets.make_synthetic(20_000, random_state=rng)[1]
    constant, default, overfitted = (
        -Rule(0.8, l2=l2).fit(*train).score(*test) for l2 in (np.inf, "auto", 0.001)
    )
    assert default < 1.02 * constant < overfitted


@pytest.mark.parametrize("Rule", [CVaRPolicy, CVaRAllocator])
@pytest.mark.parametrize("foresight_helps", [False, True])
def test_a_tie_goes_to_the_constant_rule(Rule, foresight_helps, solves):
    costs = COSTS[:, 1:] + [1, 0]
    costs[np.argmax(costs[:, 1]), 0] -= 1.5 * foresight_helps
    rule = Rule(0.8, cv=2).fit(np.zeros_like(X), costs)
    assert bool(solves) == foresight_helps
    assert (rule.surrogate_, rule.l2_) == ("constant", np.inf)
    assert rule.certificate_.objective == pytest.approx(co.cvar(costs[:, 1], 0.8))


def test_constant_actions_that_tie_in_cvar_are_ranked_by_their_mean():
    costs = co.cost_table([0] * 3 + [1] * 7, [[0, 1], [1, 0]])
    assert CVaRPolicy(surrogate="constant").fit(X[:10], costs).predict(X[:1]) == 1


def test_two_actions_fix_the_loss_and_a_number_gives_one_solve(solves):
    assert CVaRPolicy(l2=1).fit(X, COSTS).surrogate_ == "margin"
    assert CVaRAllocator(l2=1).fit(X, COSTS).surrogate_ == "simplex_hinge"
    assert not solves


def test_a_fixed_ridge_still_chooses_among_the_losses():
    rule = CVaRAllocator(0.8, l2=0.01).fit(*doses(300, np.random.default_rng(0)))
    assert (rule.surrogate_, rule.l2_) == ("margin", 0.01)


def test_the_chosen_settings_give_the_same_problem_again():
    chosen = CVaRAllocator(0.8).fit(X, COSTS)
    again = CVaRAllocator(0.8, l2=chosen.l2_, surrogate=chosen.surrogate_).fit(X, COSTS)
    assert_allclose(again.coef_, chosen.coef_)
    for rule in (chosen, CVaRAllocator(0.8)):
        objective = rule.make_problem(X, COSTS).objective(chosen.x_)
        assert objective == pytest.approx(chosen.certificate_.objective)


def test_the_choice_ignores_units_and_rows_of_no_weight():
    plain = CVaRAllocator(0.8).fit(X, COSTS)
    rows, costs = np.vstack([X[:50] + 9, X]) * [1e6, 1e-3], np.vstack([-COSTS[:50], COSTS]) * 1e-7
    rule = CVaRAllocator(0.8).fit(rows, costs, [0] * 50 + [3] * 300)
    assert rule.l2_ == plain.l2_ < np.inf
    assert_allclose(rule.predict(rows[50:]), plain.predict(X), atol=1e-3)


def test_the_path_is_warm_started_and_stops_early(solves):
    CVaRPolicy(0.8).fit(X, COSTS)
    starts = [start for problem, start in solves if isinstance(problem.loss, co.MarginLoss)]
    assert sum(start is None for start in starts) == 1
    assert 5 < len(starts) < 5 * selection._MAX_RIDGES


@pytest.mark.parametrize(
    ("cv", "sizes"),
    [
        (3, {200}),
        (StratifiedKFold(2), {150}),
        (TimeSeriesSplit(2), {100, 200}),
        (list(KFold(2).split(X)), {150}),
    ],
)
def test_cv_sets_the_folds(cv, sizes, solves):
    assert CVaRAllocator(0.8, cv=cv).fit(X, COSTS).l2_ < np.inf
    assert {problem.loss.n_rows for problem, _ in solves} == sizes


def test_very_many_rows_are_sampled_without_missing_the_rare_costly_ones(solves, monkeypatch):
    monkeypatch.setattr(selection, "_SAMPLE_ROWS", 600)
    rows = np.random.default_rng(0).normal(size=(30_000, 2))
    fraud = rows[:, 0] > 3.1  # 1 in 1,000: a uniform sample would hold about none
    costs = np.column_stack([1000.0 * fraud, np.ones(len(rows))])
    rule = CVaRPolicy(0).fit(rows, costs)
    assert max(problem.loss.n_rows for problem, _ in solves) < 600
    assert -rule.score(rows, costs) < 0.1 * costs.mean(axis=0).min()


def test_a_large_kernel_is_selected_on_its_leading_components(solves, monkeypatch):
    monkeypatch.setattr(selection, "_COMPONENTS", 15)
    rows, test = np.random.default_rng(0).normal(size=(2, 200, 2))

    def costs(points):
        return co.cost_table((points**2).sum(axis=1) > 1.4, fp_cost=1, fn_cost=1)

    rule = CVaRPolicy(0, kernel="rbf").fit(rows, costs(rows))
    assert max(problem.n_variables for problem, _ in solves) == 16 < len(rule.x_)
    assert -rule.score(test, costs(test)) < 0.1


def test_the_constant_rule_is_tried_first_and_then_each_loss(monkeypatch):
    tried, trial = [], selection.Folds.trial

    def record(folds, setting):
        tried.append(trial(folds, setting))
        return tried[-1]

    monkeypatch.setattr(selection.Folds, "trial", record)
    rule = CVaRPolicy(0.8, cv=2).fit(X, COSTS)
    assert [each.setting.loss for each in tried[:3]] == ["constant", "margin", "logistic"]
    risks = {each.setting: each.risk for each in tried}
    assert risks[rule.surrogate_, rule.l2_] < risks["constant", np.inf]
    assert rule.certificate_.lower_bound == pytest.approx(rule.certificate_.objective)


@pytest.mark.parametrize("options", [{}, {"verbose": True}])
def test_only_verbose_prints(options, capsys):
    CVaRPolicy(0.8, cv=2, **options).fit(X, COSTS)
    assert bool(capsys.readouterr().out) == bool(options)
