"""A simulated log of parcels, each sent by post, by courier or insured."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

import cvar_opt as co
from cvar_opt._data.types import Floats


class Parcels(NamedTuple):
    """The features, what each action would have cost, and the log of the one that was taken."""

    X: Floats
    table: Floats
    logged: Any


def parcels(n_rows: int, seed: int) -> Parcels:
    """Draw parcels. The past policy leaned to the post for cheap ones, and insured dear ones."""
    rng = np.random.default_rng(seed)
    X, luck = rng.standard_normal((n_rows, 6)), rng.random(n_rows)
    value, risk = 40 * np.exp(0.8 * X[:, 0]), expit(1.1 * X[:, 1] - 2.6)
    costs = 4 + value * (luck < risk), 9 + value * (luck < risk / 3), 7 + value / 4
    table = np.column_stack(costs) + rng.normal(0, 0.5, (n_rows, 3))
    chances = 0.1 + 0.7 * softmax(X[:, [0, 1, 0]] * [-0.7, 0.5, 0.7], axis=1)
    actions = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    taken = np.arange(n_rows), actions
    return Parcels(X, table, co.logged_costs(actions, table[taken], propensity=chances[taken]))
