"""Seeded random sums of terms on the native solver alone, against models written by hand."""

import numpy as np
import pytest

import cvar_opt as co
from benchmarks.stress.mandates import draw_mandate


def agrees(mandate, peer):
    status, x = mandate.solve_by_hand(peer)
    if status.startswith("unbounded"):
        with pytest.raises(co.UnboundedError):
            co.solve(mandate.problem(), solver="native")
        return
    solution = co.solve(mandate.problem(), solver="native")
    assert solution.certificate.optimal
    assert mandate.breach(solution.x) < 1e-7
    assert solution.objective == pytest.approx(mandate.objective.value(solution.x), abs=1e-12)
    assert solution.objective == pytest.approx(mandate.objective.value(x), rel=1e-6, abs=1e-7)
    assert co.certify(solution.problem, solution.x, solution.multipliers).optimal


@pytest.mark.parametrize(("size", "seed"), [("small", 40), ("wide", 10), ("tall", 5)])
def test_sums_of_terms_agree_with_clarabel(size, seed):
    for each in range(seed):
        agrees(draw_mandate(each, size=size), "CLARABEL")


@pytest.mark.parametrize(("size", "count"), [("small", 30), ("wide", 6)])
def test_piecewise_linear_ones_agree_with_highs(size, count):
    for seed in range(100, 100 + count):
        agrees(draw_mandate(seed, quadratic=False, size=size), "HIGHS")


@pytest.mark.parametrize("seed", range(12))
def test_to_cvxpy_and_the_other_solvers_state_the_same_problem(seed):
    problem = draw_mandate(seed, size="small").problem()
    optimum = pytest.approx(co.solve(problem, solver="native").objective, rel=1e-6, abs=1e-7)
    assert co.to_cvxpy(problem).problem.solve(solver="CLARABEL") == optimum
    assert co.solve(problem, solver="clarabel", tol=1e-6).objective == optimum


@pytest.mark.parametrize("seed", range(12))
def test_each_limit_may_have_units_of_its_own(seed):
    mandate = draw_mandate(seed, size="small")
    scales = 10 ** np.random.default_rng(seed).uniform(-9, 9, 1 + len(mandate.limits))
    plain, scaled = (co.solve(mandate.problem(each), solver="native") for each in (None, scales))
    assert scaled.objective / scales[0] == pytest.approx(plain.objective, rel=1e-6, abs=1e-8)


def test_shadow_prices_lie_between_the_finite_differences():
    step, binding = 1e-4, 0
    for seed in range(200, 240):
        mandate = draw_mandate(seed, size="small")
        if not np.isfinite(mandate.options["lower"]).all() or "budget" not in mandate.options:
            continue
        base = co.solve(mandate.problem(), solver="native", tol=1e-9)
        for name, (_, cap) in mandate.limits.items():
            below, above = (
                co.solve(
                    mandate.with_cap(name, cap + side * step).problem(), solver="native", tol=1e-9
                )
                for side in (-1, 1)
            )
            # The optimum is convex in the cap, and has kinks.
            left, right = np.diff([below.objective, base.objective, above.objective]) / step
            assert left - 1e-4 <= base.shadow_prices[name] <= right + 1e-4
            binding += right < -1e-3 and left == pytest.approx(right, rel=1e-2)
    assert binding >= 10
