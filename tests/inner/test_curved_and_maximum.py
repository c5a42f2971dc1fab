"""The eliminated Newton step of smooth losses and of maxima, against a dense KKT solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvar_opt as co
from cvar_opt._model.standard_form.program import Program
from cvar_opt._model.standard_form.tails import TailBlock
from cvar_opt._solve.interior_point import mehrotra as interior_point
from cvar_opt._solve.interior_point import newton
from cvar_opt._solve.interior_point.mehrotra import Goal
from tests.problem.test_smooth_losses import make

N, STEP = 6, 1e-4
P, LIMITS = np.full(N, 1 / N), np.full(N, 2 / N)


def derivative(function, at):
    steps = STEP * np.eye(len(at))
    return np.array([function(at + step) - function(at - step) for step in steps]).T / (2 * STEP)


@pytest.mark.parametrize("kind", ["logistic", "log", "squared", "maximum"])
def test_the_step_is_that_of_the_dense_kkt_system(kind):
    rng = np.random.default_rng(0)
    pieces = rng.normal(size=(5, N, 2))
    pieces[3:, :, 0] = 0  # the second maximum has only one of the variables
    has_maxima = kind == "maximum"
    loss = co.MaxLoss(*pieces[:3]) + co.MaxLoss(*pieces[3:]) if has_maxima else make(kind, N, 1)[0]
    d, unit = loss.n_variables, 50.0 if kind == "squared" else 1.0
    block, fixed = loss._rows.block(np.zeros(d), np.ones(d, bool), np.ones(d), np.zeros(d), unit)
    # Minimise the tail plus half the mean, with the mean plus a fifth of the tail capped.
    tails = TailBlock(block, P, fixed[None] / unit, LIMITS[None], np.ones(1), np.ones(1, bool))
    coupling, box = np.array([[1, 0.5], [0.2, 1]]), np.full(d, 3.0)
    program = Program(
        np.array([0, -0.3]), np.zeros((2, d)), (tails,), (coupling,), -box, box, 9.0, 1,
        np.zeros(1, bool), 20.0,
    )  # fmt: skip
    system = newton.NewtonSystem(program)
    iterates = interior_point._iterates(system, Goal(4.0, np.ones(1), 1e-9, 1.0))
    for _ in range(2):
        next(iterates)
    pairs, equations = system.pairs, system.blocks[0]
    point = [system.variables, system.elastic.pairs.slacks[1], equations.maxima[0]]
    if has_maxima:
        point.append((pieces @ system.variables[:d] + equations.loss.pairs.slacks)[[0, 3]].ravel())
    point = np.concatenate(point)
    system.factorize()
    pairs.rhs[:] = rng.normal(size=len(pairs.rhs)) * pairs.multipliers
    system.solve()

    def functions(values):
        """The objective, and then each pair's slack."""
        x, (alpha, breach), excess, maxima = np.split(values, [d, d + 2, d + 2 + N])
        maxima = maxima.reshape(-1, N)
        moved = maxima.sum(axis=0) if has_maxima else (loss(x) - fixed) / unit
        objective, capped = coupling @ [alpha + LIMITS @ excess, P @ moved]
        bounded, bounds = values[: d + 1], np.append(box, 9)
        slacks = [bounded + bounds, bounds - bounded, [breach - capped + 0.3, breach]]
        slacks += [excess - fixed / unit - moved + alpha, excess]
        slacks += list(maxima[[0, 0, 0, 1, 1]] - pieces @ x) if has_maxima else []
        return np.concatenate([[objective + 20 * breach], *slacks])

    def gradient(values):
        return np.append(1, -pairs.multipliers) @ derivative(functions, values)

    jacobian, n, m = derivative(functions, point)[1:], len(point), len(pairs.rhs)
    matrix = np.block(
        [
            [derivative(gradient, point), np.zeros((n, m)), -jacobian.T],
            [jacobian, -np.eye(m), np.zeros((m, m))],
            [np.zeros((m, n)), np.diag(pairs.multipliers / pairs.slacks), np.eye(m)],
        ]
    )
    target = np.concatenate([-gradient(point), pairs.slacks - functions(point)[1:], pairs.rhs])
    step, d_slacks, d_multipliers = np.split(np.linalg.solve(matrix, target), [n, n + m])
    assert_allclose(system.step[: d + 1], step[: d + 1], atol=1e-5)
    assert_allclose(pairs.d_slacks, d_slacks, atol=1e-5)
    assert_allclose(pairs.d_multipliers, d_multipliers, atol=1e-5)
