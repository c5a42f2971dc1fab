"""Column generation: weigh the rules in hand jointly with alpha, then train one on the tail."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from sklearn.utils import _safe_indexing

from cvar_opt._data.measures import mean_cvar
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.base.decisions import rule_shares
from cvar_opt._learn.base.learners import fit_rule
from cvar_opt._learn.features.row_order import merge_rows
from cvar_opt._learn.validation.folds import fold_count, make_folds, positions_in
from cvar_opt._learn.validation.groups import group_codes
from cvar_opt._model.problem import Problem
from cvar_opt._solve.solve import solve

# An interior point leaves traces of tail weight on every row, and of gain on every column.
_TRACE = 1e-4


class WeightedRows(NamedTuple):
    """Some of the rows, each with a positive weight."""

    rows: Indices
    weights: Floats

    def take(self, places: Indices) -> "WeightedRows":
        """Return the rows at these positions."""
        return WeightedRows(self.rows[places], self.weights[places])


@dataclass(frozen=True)
class Task:
    """The data and the settings that every pool of one fit shares.

    `given` holds what each rule that was there from the start costs on each row.
    """

    X: Any
    costs: Floats
    given: Floats
    learner: Any
    beta: float
    mean_weight: float
    solver: str
    seed: int


class Pool:
    """Rules trained on some of the rows, and their best mixture on those rows."""

    def __init__(self, task: Task, sample: WeightedRows) -> None:
        self.task, self.sample = task, sample
        self.rules: list[Any] = []
        self.columns = task.given
        self.exhausted = False
        self._solve()

    def grow(self) -> bool:
        """Train a rule on the tail weights and add it, unless it cannot lower the objective."""
        if self.exhausted:
            return False
        task, rows, p = self.task, self.sample.rows, self.sample.weights / self.sample.weights.sum()
        prices = task.mean_weight * p + (1 - task.mean_weight) * self.solution.tail_weights
        counts = prices > _TRACE * p
        tail, weights = rows[counts], prices[counts] / prices[counts].mean()
        seed = task.seed + len(self.rules)
        rule = fit_rule(task.learner, _safe_indexing(task.X, tail), task.costs[tail], weights, seed)
        shares = rule_shares(rule, task.X, np.arange(task.costs.shape[1]))
        column = (shares * task.costs).sum(axis=1)

        # The prices are the objective's slope, so this is the column's reduced cost.
        change = column[rows] - self.losses(rows)
        noise = _TRACE * (prices @ np.abs(change)) + abs(self.solution.certificate.gap)
        self.exhausted = prices @ change >= -noise
        if not self.exhausted:
            self.rules.append(rule)
            self.columns = np.column_stack([self.columns, column])
            self._solve()
        return not self.exhausted

    def losses(self, rows: Indices) -> Floats:
        """Return what the mixture costs on some rows, whether trained on or not."""
        return self.columns[rows] @ self.solution.x

    def _solve(self) -> None:
        task = self.task
        problem = Problem(
            self.columns[self.sample.rows],
            task.beta,
            sample_weight=self.sample.weights,
            mean_weight=task.mean_weight,
            lower=0.0,
            budget=1.0,
        )
        self.solution = solve(problem, solver=task.solver)


def split_rows(
    task: Task, sample: WeightedRows, cv: Any, weights: Floats | None, groups: Any, rng: RandomState
) -> list[tuple[WeightedRows, WeightedRows]]:
    """Return the training and held-out rows of each fold. `sample` holds the distinct rows."""
    X, costs, n = task.X, task.costs, len(task.costs)
    codes, cheapest = group_codes(groups, n), costs.argmin(axis=1)
    if cv is None:
        return []
    if fold_count(cv) is None:
        every = np.ones(n) if weights is None else weights

        def merged(rows: Indices) -> WeightedRows:
            return WeightedRows(*merge_rows(X, costs, every * np.bincount(rows, minlength=n)))

        splits = make_folds(cv, costs, cheapest, groups, rows=np.flatnonzero(every))
        return [(merged(train), merged(test)) for train, test in splits]

    if codes is not None:  # equal rows of two groups stay apart
        sample = WeightedRows(*merge_rows(X, np.column_stack([costs, codes]), weights))
    order = sample.rows[np.argsort(rng.permutation(len(sample.rows)))]
    if len(order) == 1 and codes is None:
        return []
    splits = positions_in(sample.rows, make_folds(cv, costs, cheapest, groups, rows=order))
    return [(sample.take(train), sample.take(test)) for train, test in splits]


def choose_rounds(
    task: Task, splits: list[tuple[WeightedRows, WeightedRows]], n_rounds: int, patience: int
) -> tuple[int, Floats]:
    """Return how many rules to add, and the held-out objective after each number tried.

    One pool grows for each split, all in step. Their held-out costs are pooled before the tail is
    taken, since one fold's tail can be less than a row.
    """
    pools = [(Pool(task, training), test.rows) for training, test in splits]
    weights, objectives = np.concatenate([test.weights for _, test in splits]), []
    while True:
        losses = np.concatenate([pool.losses(rows) for pool, rows in pools])
        objectives.append(mean_cvar(losses, task.beta, task.mean_weight, weights))
        best = int(np.argmin(objectives))
        enough = len(objectives) > min(n_rounds, best + patience)
        if enough or sum(pool.grow() for pool, _ in pools) == 0:
            return best, np.array(objectives)
