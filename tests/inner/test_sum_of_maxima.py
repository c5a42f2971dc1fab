"""The Newton block of a sum of maxima alone, against a dense solve of each row's equations."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from cvar_opt._data.matrices.dense import Dense
from cvar_opt._model.standard_form.losses import MaximaBlock
from cvar_opt._model.standard_form.slopes import MatrixSlopes, Scores
from cvar_opt._solve.interior_point.equations import Pairs
from cvar_opt._solve.interior_point.maxima import Maxima
from cvar_opt._solve.interior_point.sum_of_maxima import MaximaEquations

N_ROWS, N_VARIABLES, N_EDGE = 5, 4, 2


def of_scores(rng, n_groups, n_pieces):
    """Return a block, its slopes written out as (pieces, rows, variables), and each one's group."""
    features, steps = rng.normal(size=(N_ROWS, 3)), rng.uniform(0.5, 2, N_VARIABLES)
    moving = np.array([0, 2, 3, 4])  # of the 3 coefficients of each of 2 scores
    offsets = rng.normal(size=(n_groups, n_pieces, N_ROWS))
    slopes = rng.normal(size=(n_groups, n_pieces, 2, N_ROWS))
    block = MaximaBlock.of_scores(Scores(Dense(features.T), 2, moving, steps), offsets, slopes)
    in_full = np.einsum("gpmn,nd->pgnmd", slopes, features).reshape(-1, N_ROWS, 6)
    written = np.concatenate([np.zeros((n_groups, N_ROWS, 6)), in_full])[..., moving] * steps
    return block, written, np.tile(np.arange(n_groups), 1 + n_pieces)


def of_matrices(rng, store):
    """Return the same for maxima of 3, 1 and 2 pieces, each on some of the variables."""
    groups, own = np.array([0, 0, 0, 1, 2, 2]), [slice(N_VARIABLES), np.array([0, 3]), slice(1, 2)]
    written, places = np.zeros((6, N_ROWS, N_VARIABLES)), [own[group] for group in groups]
    for piece, at in zip(written, places, strict=True):
        piece[:, at] = rng.normal(size=piece[:, at].shape)
    matrices = [store(piece[:, at].T) for piece, at in zip(written, places, strict=True)]
    slopes, offsets = MatrixSlopes(matrices, places, N_VARIABLES), rng.normal(size=(6, N_ROWS))
    return MaximaBlock([(3, 1), (1, 1), (2, 1)], offsets, slopes, np.arange(6)), written, groups


BLOCKS = {
    "one hinge": lambda rng: of_scores(rng, 1, 1),
    "three hinges": lambda rng: of_scores(rng, 3, 1),
    "two maxima of four pieces": lambda rng: of_scores(rng, 2, 3),
    "dense matrices": lambda rng: of_matrices(rng, np.asarray),
    "sparse matrices": lambda rng: of_matrices(rng, sparse.csc_array),
}


@pytest.fixture(params=BLOCKS)
def case(request):
    rng = np.random.default_rng(0)
    block, slopes, groups = BLOCKS[request.param](rng)
    pairs = Pairs(rng.uniform(0.1, 3, (7, *block.offsets.shape)))
    return MaximaEquations(block, rng.dirichlet(np.ones(N_ROWS)), pairs), slopes, groups, rng


def test_the_step_is_that_of_a_dense_solve(case):
    equations, slopes, groups, rng = case
    pairs, members = equations.pairs, np.eye(groups.max() + 1)[groups]  # (pieces, maxima)
    response, border = rng.uniform(0, 2, N_ROWS), rng.normal(size=(N_EDGE, N_ROWS))
    dx, edge, by_tails = (rng.normal(size=size) for size in (N_VARIABLES, N_EDGE, N_ROWS))
    d_pieces, (n_pieces, n_maxima) = slopes @ dx, members.shape
    d_multipliers, d_maxima = np.empty((n_pieces, N_ROWS)), np.empty((n_maxima, N_ROWS))
    for row in range(N_ROWS):
        # Each pair's equation, and that each maximum's multipliers sum to the row's weight.
        scaling = pairs.scaling[:, row]
        matrix = np.block(
            [
                [np.eye(n_pieces), scaling[:, None] * members],
                [members.T, np.full((n_maxima, n_maxima), -response[row])],
            ]
        )
        by_pairs = pairs.rhs[:, row] + scaling * d_pieces[:, row]
        by_sums = np.full(n_maxima, edge @ border[:, row] + by_tails[row])
        step = np.linalg.solve(matrix, np.append(by_pairs, by_sums))
        d_multipliers[:, row], d_maxima[:, row] = np.split(step, [n_pieces])

    gram, side, corner = equations.eliminate(response, border)
    on_x, on_edge = equations.reduce(by_tails)
    d_losses = equations.move(dx, edge)
    equations.expand(response * d_losses + edge @ border + by_tails)

    assert_allclose(gram @ dx + edge @ side + on_x, np.einsum("qn,qnd->d", d_multipliers, slopes))
    assert_allclose(side @ dx + corner @ edge + on_edge, border @ d_maxima.sum(axis=0))
    assert_allclose(d_losses, d_maxima.sum(axis=0))
    assert_allclose(pairs.d_multipliers, d_multipliers)
    assert_allclose(pairs.d_slacks, members @ d_maxima - d_pieces)


def test_the_start_satisfies_the_pairs_linear_equations(case):
    equations, slopes, groups, rng = case
    x, weights, pairs = rng.normal(size=N_VARIABLES), rng.uniform(1, 2, N_ROWS), equations.pairs
    pieces = equations.block.offsets + slopes @ x
    maxima = np.array([pieces[groups == group].max(axis=0) for group in np.unique(groups)])
    assert_allclose(equations.losses(x), maxima.sum(axis=0))

    losses = equations.start_slacks(x, weights, 0.3 * weights)
    equations.start_multipliers(weights)
    assert_allclose(losses, maxima.sum(axis=0) + 0.3)
    assert_allclose(pieces + pairs.slacks, maxima[groups] + 0.3 / len(maxima))
    assert equations.mean(x) == pytest.approx(equations.p @ losses)
    for group in np.unique(groups):
        assert_allclose(pairs.multipliers[groups == group].sum(axis=0), weights)
    gradient = np.einsum("qn,qnd->d", pairs.multipliers, slopes)
    assert_allclose(equations.gradient(weights), gradient)
    assert_allclose(equations.result(), (pairs.multipliers / weights)[equations.block.own])


@pytest.mark.parametrize("leader", range(3))
def test_a_piece_that_leads_alone_loses_no_digits(leader):
    # Near the optimum, the leader's slack and the others' multipliers are about 1e-12.
    pairs, d_pieces, d_weight = Pairs(np.empty((7, 3, 1, 1))), [0.3, -1.7, 0.9], 0.4
    pairs.scaling[:], pairs.rhs[:] = 1e-12, -1e-12
    pairs.scaling[leader], pairs.rhs[leader] = 1e12, -1.0
    maxima = Maxima(pairs, np.empty((3, 2, 1, 1)), np.empty((2, 1, 1)))
    maxima.linearize()
    maxima.reduce()
    for step, deviation in zip(maxima.d_deviations, maxima.deviations(d_pieces)[0], strict=True):
        step[:] = deviation
    maxima.expand(np.array([d_weight]))

    exactly = np.vectorize(Fraction)
    scaling, rhs, steps = map(exactly, (pairs.scaling.ravel(), pairs.rhs.ravel(), d_pieces))
    d_slacks = (rhs.sum() + scaling @ steps - Fraction(d_weight)) / scaling.sum() - steps
    assert_allclose(pairs.d_slacks.ravel(), d_slacks.astype(float), rtol=1e-13)
    assert_allclose(pairs.d_multipliers.ravel(), (rhs - scaling * d_slacks).astype(float), 1e-13)
