"""Which models are merged. Each pair of sizes lies around the point of equal costs."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt._solve.cvxpy.any_model.choice import TOO_SMALL, choose


def model(kind, losses):
    w = cp.Variable(losses.shape[1], nonneg=kind not in ("free", "norm"))
    risk, limits = cp.cvar(losses @ w, 0.95), [cp.sum(w) == 1]
    if kind == "norm":
        limits.append(cp.norm(w) <= 0.5)
    if kind == "covariance":
        risk += cp.quad_form(w, cp.psd_wrap(np.eye(w.size) + 0.1))
    if kind == "cap":
        return cp.Problem(cp.Maximize(w[0]), [*limits, risk <= 1])
    return cp.Problem(cp.Minimize(risk), limits)


@pytest.mark.parametrize(
    ("kind", "width", "fewer", "more"),
    [
        ("plain", 10, 1_200, 2_500),
        ("plain", 30, 800, 1_500),
        ("plain", 100, 1_500, 3_000),
        ("plain", 300, 4_500, 7_900),
        ("norm", 100, 1_500, 3_000),
        ("covariance", 100, 1_500, 3_500),
        ("cap", 30, 500, 900),
        ("cap", 100, 700, 2_000),
        ("free", 50, 3_000, 6_000),
    ],
)
def test_merging_starts_where_it_pays(kind, width, fewer, more):
    assert choose(model(kind, np.ones((fewer, width)))) == TOO_SMALL
    assert not isinstance(choose(model(kind, np.ones((more, width)))), str)


def test_sparse_rows_are_cheap_as_written_but_their_means_are_not():
    losses = sparse.random_array((8_000, 100), density=0.03, rng=np.random.default_rng(0))
    assert choose(model("plain", losses)) == TOO_SMALL


def test_kinks_that_every_round_would_repeat_are_solved_as_written():
    w = cp.Variable(10, nonneg=True)
    losses = cp.cumsum(cp.pos(np.ones((20_000, 10)) @ w))
    assert choose(cp.Problem(cp.Minimize(cp.cvar(losses, 0.95)))) == TOO_SMALL


def test_of_one_tail_within_another_the_inner_is_merged():
    w = cp.Variable(10, nonneg=True)
    losses = np.ones((800, 10)) @ w + cp.cvar(np.ones((20_000, 10)) @ w, 0.9)
    (tail,) = choose(cp.Problem(cp.Minimize(cp.cvar(losses, 0.95)))).tails
    assert len(tail.weights) == 20_000


def test_a_hard_model_just_past_the_switch_is_finished_in_rounds():
    losses = co.datasets.make_scenarios(1_300, 30, kind="independent", random_state=0)
    w = cp.Variable(30, nonneg=True)
    result = co.solve_cvxpy(cp.Problem(cp.Minimize(cp.cvar(losses @ w, 0.5)), [cp.sum(w) == 1]))
    assert result.as_written is None
    assert result.rounds <= 12
