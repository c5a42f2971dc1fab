"""Each bound and limit is held to its own size, and the gap to a scale that guesses at nothing."""

import numpy as np
import pytest

import cvar_opt as co
from cvar_opt import verify
from cvar_opt._io.container import write
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

L = co.datasets.make_scenarios(400, 3, random_state=1)
BUDGET = 1e9
#: Three holdings in currency, and a hedge ratio.
BOOK = CVaR(np.c_[L, -BUDGET * L.mean(axis=1)])
HOLDINGS, RATIO = np.array([1.0, 1, 1, 0]), np.array([0, 0, 0, 1.0])


@pytest.fixture
def verdicts(tmp_path):
    """Judge another x by a solution's multipliers: in `certify`, in `load` and in the verifier."""

    def judge(solution, x):
        solution.save(path := tmp_path / "proof.npz")
        header = verify.read(path)
        del header["checksum"], header["bytes"]
        header["x"] = np.asarray(x, dtype=float)
        header["claim"].update(objective=solution.problem.objective(x), lower_bound=None)
        write(path, header)
        certificate = co.certify(solution.problem, x, solution.multipliers)
        with verify.refusing(path):
            found = verify.check(verify.read(path))
        assert found["scale"] == pytest.approx(certificate.scale, rel=1e-6, abs=1e-10)
        assert found["violation"] == pytest.approx(certificate.violation, rel=1e-3, abs=1e-14)
        return {certificate.optimal, co.load(path).certificate.optimal, not found["failures"]}

    return judge


@pytest.mark.parametrize(
    "requirements",
    [
        {"subject_to": [Linear(RATIO) >= 0.31], "upper": [np.inf] * 3 + [0.3]},
        {"subject_to": [Linear(RATIO) >= 0.31, Linear(RATIO) <= 0.3]},
        {"subject_to": [Linear(RATIO) >= 0.31, Absolute(RATIO) <= 0.3]},
    ],
    ids=["a bound", "a row", "a cap"],
)
def test_a_large_budget_does_not_hide_a_clash_on_a_small_variable(requirements):
    with pytest.raises(co.InfeasibleError):
        co.minimize(BOOK, lower=0, budget=BUDGET, **requirements)


@pytest.mark.parametrize(
    "requirements",
    [{"upper": [np.inf] * 3 + [0.3]}, {"subject_to": [Linear(RATIO) <= 0.3]}],
    ids=["a bound", "a row"],
)
def test_a_large_budget_does_not_excuse_a_breach_by_a_small_variable(requirements, verdicts):
    solution = co.minimize(BOOK, lower=0, budget=BUDGET, **requirements)
    assert solution.x[3] == pytest.approx(0.3, rel=1e-9)
    assert verdicts(solution, solution.x) == {True}
    broken = np.append(solution.x[:3], 0.31)
    assert co.certify(solution.problem, broken).violation >= (0.31 - 0.3) / 0.31
    assert verdicts(solution, broken) == {False}


def test_a_budget_that_cash_soaks_up_does_not_widen_the_scale(verdicts):
    hedged = co.LinearLoss(np.c_[L[:, :2], np.zeros(400)], offset=-L[:, 2])
    solution = co.minimize(CVaR(hedged), lower=0, budget=BUDGET)
    assert solution.certificate.scale < 0.1
    assert verdicts(solution, solution.x + np.array([0.01, 0, -0.01])) == {False}


@pytest.mark.parametrize(("column", "passes"), [(1.0, True), (1e9, False)])
def test_a_bound_of_zero_is_held_to_what_the_breach_changes(column, passes, verdicts):
    solution = co.minimize_cvar(np.c_[L, column * (1 + L[:, 0])])
    assert solution.x[3] == 0
    assert verdicts(solution, solution.x - 1e-11 * RATIO) == {passes}


def test_a_variable_that_moves_nothing_must_keep_a_bound_of_zero(verdicts):
    limits = [Linear(HOLDINGS) == 1]
    solution = co.minimize(CVaR(np.c_[L, np.zeros(400)]), limits, lower=0)
    assert verdicts(solution, solution.x * HOLDINGS - 5 * RATIO) == {False}


@pytest.mark.parametrize(("held", "passes"), [(1e-12, True), (1e-5, False)])
def test_a_limit_with_zero_on_both_sides_takes_its_size_from_its_variables(held, passes, verdicts):
    solution = co.minimize(CVaR(L), [Linear([1, 0, 0]) <= 0], lower=0, budget=1)
    assert verdicts(solution, solution.x + np.array([held, -held, 0])) == {passes}


@pytest.mark.parametrize("size", [1e12, 1e25])
def test_huge_positions_that_cancel_do_not_hide_a_breach_or_a_gap(size):
    twins = np.c_[L, L[:, 0], L[:, 1]]
    solution = co.minimize_cvar(twins, lower=None)
    nothing = size * np.array([1.0, 2, 0, -1, -2])
    assert co.certify(solution.problem, nothing, solution.multipliers).violation > 1e-5
    assert not co.certify(solution.problem, nothing + np.eye(5)[2]).optimal


@pytest.mark.parametrize("bound", [np.inf, 1e9])
def test_huge_positions_in_cash_do_not_excuse_a_broken_budget(bound, verdicts):
    with_cash = np.c_[L[:, 0], np.zeros((len(L), 2))]
    solution = co.minimize_cvar(with_cash, lower=[0.5, -bound, -bound], upper=bound)
    assert verdicts(solution, np.array([0.5, 1e7, 0.5 - 1e7])) == {True}
    assert verdicts(solution, np.array([0.5, 1e7, 0.45 - 1e7])) == {False}


def test_the_scale_does_not_depend_on_which_zero_rounds_highest():
    rows = np.array([[1.0, -1, 1e-6, -1e-6], [1, -1, 1, -1], [-1, 1, -2, 2]])
    problem, ulp = co.Problem(rows, 1.0, lower=0, budget=1), 2.0**-54
    nudges = [[0, 0, 0, 0], [ulp, 0, 0, ulp], [ulp, 0, ulp, 0], [0, ulp, 0, 0]]
    scales = [co.certify(problem, 0.25 + np.array(each)).scale for each in nudges]
    assert scales == pytest.approx([scales[0]] * 4, rel=1e-6, abs=0)


@pytest.mark.parametrize("unit", [1.0, 1e9])
def test_a_budget_that_is_zero_but_for_rounding_is_met(unit):
    budget = unit * 0.1 + unit * 0.2 - unit * 0.3 or 1e-16 * unit
    objective = CVaR(L) - Linear([0.05, 0, -0.05]) + Quadratic(0.1 / unit)
    neutral = co.minimize(objective, budget=0).objective
    assert co.minimize(objective, budget=budget).objective == pytest.approx(neutral, rel=1e-6)


def test_huge_positions_that_cancel_do_not_excuse_a_broken_cap(verdicts):
    twins, gains = np.c_[L, L[:, 0]], Linear([1e-3, 2e-3, 1e-3, 1e-3])
    solution = co.minimize(-gains, [CVaR(twins) <= 0.02], lower=-1e9, upper=1e9)
    doubled = 2 * solution.x + 1e8 * np.array([1, 0, 0, -1])
    assert co.certify(solution.problem, doubled).violation > 1e-3
    assert verdicts(solution, doubled) == {False}


@pytest.mark.parametrize(
    ("rows", "sides"),
    [
        ([[0.5, 1.5, 0.8, 1.2], [1, 1, 1, 1]], [1, 1]),
        ([[1, 1, 1, 1], [0.5, 1.5, 0.8, 1.2]], [1, 1]),
        ([[1, 1, 0, 0], [0, 0, 1, 1]], [0.5, 0.5]),
    ],
    ids=["budget last", "budget first", "two sleeves"],
)
def test_an_offset_that_any_equalities_fix_does_not_widen_the_scale(rows, sides, verdicts):
    losses = co.datasets.make_scenarios(500, 4, random_state=0) + 1e6
    solution = co.minimize(CVaR(losses), lower=0, A_eq=rows, b_eq=sides)
    assert solution.certificate.scale < 1
    assert verdicts(solution, np.full(4, 0.25)) == {False}


def test_a_fixed_variable_does_not_widen_the_scale(verdicts):
    losses, limits = np.c_[L, np.full(400, 1e7)], [Linear(HOLDINGS) == 1]
    solution = co.minimize(CVaR(losses), limits, lower=RATIO, upper=1)
    assert verdicts(solution, [1, 0, 0, 1]) == {False}


def test_positions_that_tie_give_the_same_scale_in_any_order():
    slopes = np.r_[np.ones(9), -9]
    problems = (
        co.Problem.from_terms(Linear(c) + 5, lower=0, budget=1)
        for c in (slopes + 1, 1 + slopes[::-1])
    )
    first, second = (co.certify(each, np.full(10, 0.1)).scale for each in problems)
    assert first == pytest.approx(second)


def test_a_large_multiple_of_a_bounded_variable_is_no_ray():
    rows = {"A_ub": [[1, -1e12, 0], [0, 1, 0]], "b_ub": [0, 1]}
    solution = co.minimize(Linear([-1, 0, 0]), lower=[0, 0, -np.inf], budget=1, **rows)
    assert solution.objective == pytest.approx(-1e12)


def test_a_quadratic_can_be_capped_at_zero(verdicts):
    held = np.array([0.2, 0.3, 0.5])
    no_tracking_error = Quadratic(np.cov(L.T), center=held) <= 0
    solution = co.minimize(CVaR(L), [no_tracking_error], lower=0, budget=1)
    assert solution.x == pytest.approx(held, abs=1e-4)
    assert verdicts(solution, solution.x) == {True}
    assert verdicts(solution, held + np.array([1e-3, -1e-3, 0])) == {False}


def test_cash_needs_no_residuals():
    assert not co.minimize_cvar(np.c_[L, np.zeros(400)]).certificate.rests_on_residuals


AT_ZERO = {
    "cash": lambda **given: co.minimize_cvar(np.c_[L, np.zeros(400)], **given),
    "a perfect hedge": lambda **given: co.minimize_cvar(np.c_[L, -L[:, 0]], **given),
    "nothing, long only": lambda **given: co.minimize(CVaR(L), lower=0, **given),
    "nothing, in a box": lambda **given: co.minimize(CVaR(L), lower=-1, upper=1, **given),
    "nothing, free": lambda **given: co.minimize(CVaR(L) + Quadratic(1), budget=0, **given),
    "no trade": lambda **given: co.minimize(Absolute(center=[0.2, 0.3, 0.5]), budget=1, **given),
    "a centre": lambda **given: co.minimize(Quadratic(np.cov(L.T), center=[1, 2, 3]), **given),
}


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("kind", AT_ZERO)
def test_an_optimum_of_zero_is_certified_and_a_point_beside_it_is_not(kind, solver, verdicts):
    solution = AT_ZERO[kind](solver=solver)
    assert solution.objective == pytest.approx(0, abs=1e-11)
    assert verdicts(solution, solution.x) == {True}
    beside = solution.x + 1e-9 * np.array([1, 1, -2] if len(solution.x) == 3 else [0, 1, 0, -1])
    assert not co.certify(solution.problem, beside).optimal


def test_the_relative_gap_is_the_gap_over_the_scale():
    solution = co.minimize_cvar(L, 0.9)
    certificate = co.certify(solution.problem, [0.2, 0.3, 0.5])
    tail = np.sort(L @ [0.2, 0.3, 0.5])[-40:]
    assert certificate.scale == pytest.approx(np.abs(tail - tail.mean()).mean())
    assert certificate.relative_gap == certificate.gap / certificate.scale
    assert certificate.to_dict()["scale"] == certificate.scale


def test_prices_that_cancel_do_not_hide_the_gradient_of_a_variable_in_small_units():
    # The second variable lowers the objective for ever, by a little for each of its tiny units.
    rows = {"A_ub": [[0, 1, -1], [0, -1, 1]], "b_ub": [0, 0]}
    problem = co.Problem.from_terms(Linear([1, -1e-12, 0]), lower=[1, -np.inf, -np.inf], **rows)
    for price in 10.0 ** np.arange(12):
        assert not co.certify(problem, [1, 0, 0], co.Multipliers(linear=[price] * 2)).optimal


def test_the_verifier_does_not_say_proved_of_a_bound_that_rests_on_residuals(tmp_path, capsys):
    solution = co.minimize_cvar(L, lower=None)
    assert solution.certificate.optimal
    assert solution.certificate.rests_on_residuals
    solution.save(path := tmp_path / "proof.npz")
    assert verify.main([str(path)]) == 3
    assert "PROVED" not in (printed := capsys.readouterr().out)
    assert "rests on residuals" in printed.splitlines()[-1]


def test_a_negated_mean_is_not_certified_on_data_that_has_changed():
    losses = L.copy()
    solution = co.minimize(-Mean(losses), [CVaR(losses) <= 9], lower=0, budget=1)
    assert co.certify(solution.problem, solution.x).optimal
    losses[:] = losses[:, ::-1].copy()
    with pytest.raises(ValueError, match="changed"):
        co.certify(solution.problem, solution.x, solution.multipliers)


def test_a_ratio_that_fees_keep_under_its_limit_has_no_maximum():
    losses = co.datasets.make_scenarios(200, 3, random_state=19)
    fees = Absolute(1e-4, center=1 / 3)
    with pytest.raises(co.UnboundedError, match="no maximum"):
        co.maximize_ratio(losses, expected_returns=[3e-4, 5e-4, 8e-4], budget=None, costs=fees)


def test_a_turnover_that_few_assets_force_is_named_in_full():
    losses, turnover = co.datasets.make_scenarios(100, 5, random_state=0), Absolute(center=0.2)
    upper = [0.1, 1, 1, 1, 1]  # alone, this would force a turnover of 0.2
    with pytest.raises(co.InfeasibleError, match=r"is 0\.8\b"):
        co.minimize(CVaR(losses), [turnover <= 0.01], upper=upper, budget=1, max_assets=3)


def test_free_variables_that_stop_a_proof_get_advice_that_helps(monkeypatch):
    monkeypatch.setattr("cvar_opt._certify.bound.ZERO_GRADIENT", 0.0)
    with pytest.warns(co.ConvergenceWarning, match="Set lower and upper"):
        co.minimize_cvar(
            co.datasets.make_scenarios(200, 12, random_state=0), lower=None, solver="native"
        )


def test_a_slack_cap_does_not_let_huge_positions_excuse_a_broken_budget(verdicts):
    risk, slack = (
        CVaR(np.c_[np.abs(L[:, :1]), np.zeros((400, 2))]),
        Quadratic([1, 1e-30, 1e-30]) <= 1,
    )
    solution = co.minimize(risk, [slack], lower=[0, -np.inf, -np.inf], budget=1)
    assert verdicts(solution, x := [0, 1e12, 1.25 - 1e12]) == {False}
    assert co.certify(solution.problem, x).violation > 1e-5


def test_a_tail_of_equal_losses_that_x_cannot_change_has_one_scale_everywhere(verdicts):
    solution = co.minimize_cvar(np.r_[L, np.full((1, 3), 0.7)], beta=1)
    assert solution.certificate.scale == pytest.approx(0.07)
    assert verdicts(solution, solution.x) == {True}


@pytest.mark.parametrize("seed", range(6))
def test_judge_and_verifier_agree_on_a_perfect_hedge_between_near_twins(seed, tmp_path):
    losses = 0.02 * np.random.default_rng(seed).standard_t(4, (200, 5))
    losses[:, 1] = 1.001 * losses[:, 0]
    solution = co.minimize_cvar(losses, lower=None, solver="native")
    solution.save(path := tmp_path / "hedge.npz")
    with verify.refusing(path):
        checked = verify.check(verify.read(path))
    assert solution.certificate.optimal
    assert not checked["failures"]
    assert checked["scale"] == pytest.approx(solution.certificate.scale, rel=1e-3)
