from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cvar_opt as co
from benchmarks import report
from benchmarks.stress.__main__ import main, make_tables
from benchmarks.stress.cases import KINDS, draw_case
from benchmarks.stress.conic import Conic
from benchmarks.stress.definitions import Book, Risk, Statement
from benchmarks.stress.reference import solve_reference
from benchmarks.stress.trial import run_trial
from cvar_opt._model.losses.logistic import LogisticLoss


def outcome_of(seed, **kind):
    case = draw_case(seed, **kind)
    trial = run_trial(case, solve_reference(case.statement), "native")
    return trial.fault or trial.outcome


def test_a_short_run_finds_no_fault_and_stores_no_row(tmp_path):
    assert main(["--cases", "24", "--first-seed", "0", "--out", str(tmp_path)]) == 0
    summary = pd.read_csv(tmp_path / "stress-summary.csv").iloc[0]
    assert 4 <= summary.Screened < summary.Cases == 24
    assert pd.read_csv(tmp_path / "stress-failures.csv").empty


def test_the_report_shows_the_recorded_results():
    table = make_tables(pd.read_csv(report.RESULTS / "stress-summary.csv"))["stress"]
    assert report.markdown_table(table) in report.page("stress").read_text(encoding="utf-8")


def test_the_definitions_agree_with_every_kind_of_problem():
    seen = set()
    for case in map(draw_case, range(100, 160)):
        x = np.random.default_rng(0).dirichlet(np.ones(case.statement.n_variables))
        x *= case.statement.options.get("budget", 1)
        clean = case.problem().objective(x) / case.scale - case.shift
        assert clean == pytest.approx(case.statement.measure(x).objective, rel=1e-7, abs=1e-7)
        seen.add(case.loss)
    assert seen == set(KINDS)


def test_the_reference_on_groups_finds_the_optimum_of_all_rows():
    book = Book.of(None, np.random.default_rng(0).standard_t(3, (900, 4)), 0)
    statement = Statement(((1, Risk(book, 0.9)),), (), {"budget": 1}, 4)
    whole = Conic(statement, {book: book}).solve(*statement.bounds())[1]
    optimum = statement.measure(whole).objective
    assert solve_reference(statement).objective == pytest.approx(optimum, rel=1e-10)


def test_a_better_reference_or_a_crash_would_show_as_a_fault(monkeypatch):
    case = draw_case(0, basic=True)
    reference = solve_reference(case.statement)
    assert run_trial(case, reference, "native").fault == ""
    better = replace(reference, objective=reference.objective - 0.01)
    assert run_trial(case, better, "native").fault == "invalid bound"
    monkeypatch.setattr(co, "solve", lambda *_, **__: 1 / 0)
    assert run_trial(case, reference, "native").fault.startswith("crash")


@pytest.mark.parametrize("seed", [300481, 301063, 302421, 302855])
def test_a_variable_that_equalities_pin_to_within_rounding_certifies(seed):
    assert outcome_of(seed, basic=True) == "optimal"


@pytest.mark.parametrize("seed", [5077, 5590, 6194, 6220])
def test_a_wild_warm_start_is_given_up(seed):
    assert draw_case(seed).start == "wild"
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [288, 536, 5805, 7517])
def test_a_search_with_free_variables_and_no_portfolio_is_proven_infeasible(seed):
    assert outcome_of(seed) == "infeasible"


@pytest.mark.parametrize("seed", [5934, 7114, 7726, 10387])
def test_exact_multipliers_prove_what_the_barrier_spoils(seed):
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [7403, 7796])
def test_the_penalty_method_finds_prices_low_enough_for_a_proof(seed):
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [1_006_353, 1_009_027, 1_016_056, 1_001_292, 1_007_716])
def test_sums_over_repeated_rows_or_a_large_offset_keep_their_digits(seed):
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [1_004_201, 1_007_145, 1_010_930])
def test_very_light_rows_do_not_jam_the_interior_point(seed):
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [1_014_181, 1_016_041, 1_016_196, 1_017_029, 2_018_846])
def test_an_optimum_of_zero_is_met_with_no_floor_under_the_scale(seed):
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [1_004_947, 1_013_271, 3_001_791, 3_013_946])
def test_a_common_offset_comes_off_the_pieces_of_a_maximum(seed):
    assert "large common offset" in draw_case(seed).traits
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [2_004_327, 3_015_280])
def test_the_interior_point_clears_a_residual_that_rounding_left(seed):
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [3_006_237, 3_007_011])
def test_a_dispute_that_the_first_reference_got_wrong_is_no_fault(seed):
    case = draw_case(seed)
    trial = run_trial(case, solve_reference(case.statement), "native")
    assert (trial.outcome, bool(trial.dispute), trial.fault) == ("optimal", True, "")


def test_mixed_units_state_the_same_problem():
    cases = [draw_case(seed, mixed=True) for seed in range(100, 160)]
    for case in (mixed := [each for each in cases if "mixed units" in each.traits]):
        x = np.random.default_rng(0).dirichlet(np.ones(case.statement.n_variables))
        plain = draw_case(case.seed).problem().objective(x)
        assert case.problem().objective(x * case.units) == pytest.approx(plain, rel=1e-7)
    assert len(mixed) > 10


def test_the_reference_does_not_call_a_feasible_problem_infeasible():
    assert outcome_of(2_014_673) == "unbounded"


@pytest.mark.parametrize("seed", [1_008_623, 1_019_769])
def test_a_search_gets_past_boxes_whose_first_prices_are_far_too_low(seed):
    assert outcome_of(seed) == "optimal"


@pytest.mark.parametrize("seed", [4_001_052, 4_001_080, 4_007_208])
def test_a_singular_quadratic_that_can_reach_zero_certifies(seed):
    assert outcome_of(seed, mixed=True) == "optimal"


def test_the_region_grows_for_a_tail_that_one_outlier_makes():
    assert outcome_of(4_003_987, mixed=True) == "optimal"


def test_a_leaf_of_one_point_is_closed_by_the_scale_of_the_whole_problem():
    assert outcome_of(4_000_664, mixed=True) == "optimal"


def test_an_equality_that_is_stated_twice_does_not_break_the_factorisation():
    assert outcome_of(4_004_201, mixed=True) == "optimal"


def test_an_inequality_is_restored_after_snapping_to_the_bounds():
    assert outcome_of(5_001_377, mixed=True) == "optimal"


def test_a_ridge_on_every_variable_is_not_unbounded_however_far_out_its_optimum_lies():
    assert outcome_of(5_001_101, mixed=True) == "optimal"


@pytest.mark.parametrize("unit", [1e-12, 1.0])
def test_a_cap_under_costs_that_no_action_changes_is_not_met_in_any_unit(unit):
    loss = LogisticLoss([[1.0], [2.0]], unit * np.ones((2, 2)))
    problem = co.Problem(loss, 0.5, l2=unit, max_cvar={0.9: 0.99 * unit})
    certificate = co.certify(problem, np.zeros(problem.n_variables))
    assert not certificate.optimal
    # A constant is measured against a tenth of the sizes of the two sides.
    assert certificate.violation == pytest.approx(0.01 / (0.1 * (1 + 0.99)))
