"""HiGHS on the integer program of a limit on the number of assets."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

import cvar_opt as co
from benchmarks.speed.arrays import Floats


class Bounds(NamedTuple):
    """The best portfolio's CVaR, and what is proven of the optimum. Either may be missing."""

    objective: float
    lower_bound: float


def by_highs(
    losses: Floats, beta: float, most: int, least: float = 0.0, seconds: float = np.inf
) -> Bounds:
    """The variables are the weights, whether each is held, alpha, and the rows' excesses."""
    n, d = losses.shape
    eye, ones = sparse.eye_array(d), np.ones((1, d))
    matrix = sparse.block_array(
        [
            [sparse.csr_array(losses), None, -np.ones((n, 1)), -sparse.eye_array(n)],
            [eye, -eye, None, None],
            [-eye, least * eye, None, None],
            [None, ones, None, None],
            [ones, None, None, None],
        ]
    )
    sides = np.r_[np.full(n + 2 * d + 1, -np.inf), 1], np.r_[np.zeros(n + 2 * d), most, 1]
    result = optimize.milp(
        np.r_[np.zeros(2 * d), 1, np.full(n, 1 / ((1 - beta) * n))],
        constraints=optimize.LinearConstraint(matrix, *sides),
        integrality=np.r_[np.zeros(d), np.ones(d), np.zeros(n + 1)],
        bounds=optimize.Bounds(
            np.r_[np.zeros(2 * d), -np.inf, np.zeros(n)],
            np.r_[np.ones(2 * d), np.full(n + 1, np.inf)],
        ),
        options={"mip_rel_gap": 1e-7, "time_limit": seconds},
    )
    if result.x is None:
        return Bounds(np.inf, -np.inf)
    return Bounds(float(co.cvar(losses @ result.x[:d], beta)), result.mip_dual_bound)
