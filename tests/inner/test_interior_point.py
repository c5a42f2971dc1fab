"""The interior point alone, against slow and obvious versions of its parts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cvar_opt._model.standard_form.program import Status
from cvar_opt._solve.interior_point import factor, newton
from cvar_opt._solve.interior_point import mehrotra as interior_point
from cvar_opt._solve.interior_point.mehrotra import Goal
from tests.inner.programs import SHAPES, as_program, stored, written_out

each_program = pytest.mark.parametrize("name", SHAPES)


def goal(target=1e-9):
    return Goal(gap=4.0, cap_prices=np.ones(1), target=target, radius=1.0)


def all_variables(system):
    """Read the eliminated variables off their slacks: each is the slack of its own sign."""
    found = [system.variables, system.elastic.pairs.slacks[1]]
    for block in (each for each in system.blocks if hasattr(each, "tails")):
        found.append(block.maxima.ravel())
        found += [block.loss.stacks[0].pairs.slacks[0].ravel()] if block.has_pairs else []
    return np.concatenate(found)


def derivative(function, at):
    """Central differences, which are exact for a quadratic."""
    return np.array([(function(at + step) - function(at - step)) / 2 for step in np.eye(len(at))]).T


@each_program
@pytest.mark.parametrize("threaded_size", [100, 0], ids=["LU", "Cholesky"])
def test_the_eliminated_step_is_that_of_the_dense_kkt_system(name, threaded_size, monkeypatch):
    monkeypatch.setattr(factor, "_THREADED_SIZE", threaded_size)
    spec = stored(name)
    system = newton.NewtonSystem(as_program(spec))
    iterates = interior_point._iterates(system, goal())
    for _ in range(3):
        next(iterates)
    pairs, point = system.pairs, all_variables(system)
    system.factorize()
    pairs.rhs[:] = np.random.default_rng(0).normal(size=len(pairs.rhs)) * pairs.multipliers
    system.solve()

    def functions(values):
        numbers = iter(values)
        objective, slacks = written_out(spec, lambda count: np.fromiter(numbers, float, count))
        return np.array([objective, *slacks])

    def gradient(values):
        return np.append(1, -pairs.multipliers) @ derivative(functions, values)

    jacobian, n, m = derivative(functions, point)[1:], len(point), len(pairs.rhs)
    hessian = derivative(gradient, point) if "quadratic" in name else np.zeros((n, n))
    matrix = np.block(
        [
            [hessian, np.zeros((n, m)), -jacobian.T],
            [jacobian, -np.eye(m), np.zeros((m, m))],
            [np.zeros((m, n)), np.diag(pairs.multipliers / pairs.slacks), np.eye(m)],
        ]
    )
    target = np.concatenate([-gradient(point), pairs.slacks - functions(point)[1:], pairs.rhs])
    step, d_slacks, d_multipliers = np.split(np.linalg.solve(matrix, target), [n, n + m])
    assert_allclose(system.step[: system.n_variables], step[: system.n_variables], atol=1e-8)
    assert_allclose(pairs.d_slacks, d_slacks, atol=1e-8)
    assert_allclose(pairs.d_multipliers, d_multipliers, atol=1e-8)


@each_program
def test_a_stored_program_reaches_its_stored_optimum(name):
    spec = stored(name)
    result = interior_point.interior_point(as_program(spec), goal(), bool)
    assert result.status is Status.CONVERGED
    assert result.trace[-1][1] == pytest.approx(spec["optimum"], abs=1e-7)
    assert len(result.trace) < 25


def test_the_status_says_why_it_stopped(monkeypatch):
    program = as_program(stored("one tail"))
    assert interior_point.interior_point(program, goal(), lambda: True).status is Status.TIME_LIMIT
    assert interior_point.interior_point(program, goal(1e-25), bool).status is Status.STALLED
    monkeypatch.setattr(interior_point, "_MOST_ITERATIONS", 3)
    assert interior_point.interior_point(program, goal(), bool).status is Status.ITERATION_LIMIT
    monkeypatch.setattr(newton, "factorize", lambda *_: lambda target: np.nan * target)
    broken = interior_point.interior_point(program, goal(), bool)
    assert broken.status is Status.BROKE_DOWN
    assert np.isfinite(broken.x).all()


def test_a_large_system_is_factorised_once_though_its_hessian_is_singular(monkeypatch):
    rng, n, sizes = np.random.default_rng(0), 120, []
    root, rows = rng.normal(size=(n, n - 2)), rng.normal(size=(3, n))
    matrix = np.block([[root @ root.T, rows.T], [rows, -np.diag([0, 1e-12, 5])]])
    cholesky = np.linalg.cholesky
    monkeypatch.setattr(
        np.linalg, "cholesky", lambda part: sizes.append(len(part)) or cholesky(part)
    )
    solve = factor.factorize(matrix.copy(), n)
    for target in rng.normal(size=(2, n + 3)):
        assert_allclose(matrix @ solve(target), target, atol=1e-8)
    assert sizes == [n, 3]
