"""From optimal shares to one action each. A vertex splits few examples, so little is lost."""

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.book.task import BookTask

_MOST_CANDIDATES = 100  # examples that may move, beside the split ones: those nearest to a tie
_MOST_PARTNERS = 8  # moves that are tried as the first of a pair
_ROUNDING = 1e-12  # of a sum's parts


def round_shares(task: BookTask, shares: Floats, regrets: Floats) -> Indices | None:
    """Return an action for each example within all the limits, or None if none are found.

    `regrets` are what each action costs each example beyond its best, at the optimal prices.
    """
    if (nearest := _Search(task, shares, regrets, shares.argmax(axis=1))).run():
        return nearest.actions
    # A tight cap can split many examples. So start from safer decisions, and add risk to those.
    spreads = np.ptp(task.scenarios.outcomes.costs, axis=1)
    starts = [np.where(shares > 0, spreads, np.inf).argmin(axis=1)]
    starts += [np.full(len(shares), action) for action in np.flatnonzero(task.allowed)]
    searches = (_Search(task, shares, regrets, start) for start in starts)
    found = [(each.objective, each.actions) for each in searches if each.run()]
    return min(found, key=lambda pair: pair[0])[1] if found else None


class _Search:
    """A local search from some `actions`, which mends the limits and then lowers the objective."""

    def __init__(self, task: BookTask, shares: Floats, regrets: Floats, actions: Indices) -> None:
        self._task, self.actions = task, actions
        is_split, means = shares.max(axis=1) < 1, task.scenarios.outcomes.means
        nearness = np.where(is_split, -1, np.partition(regrets, 1, axis=1)[:, 1])
        count = np.count_nonzero(is_split) + _MOST_CANDIDATES
        self._examples = examples = np.argsort(nearness, kind="stable")[:count]
        # A state is one vector: the mean, what each limit uses, and the total in each scenario.
        sums, whole = np.concatenate([means[None], task.amounts]), np.eye(len(task.allowed))
        own = sums[:, examples].transpose(1, 2, 0), task.scenarios.of_examples(examples)
        self._parts = np.concatenate(own, axis=2)
        self._state = np.append(
            (sums * whole[self.actions]).sum(axis=(1, 2)), task.totals(whole[self.actions])
        )
        self._sizes = np.abs(task.amounts).max(axis=2).sum(axis=1) + np.abs(task.sides)
        used = np.abs(means).max(axis=1, where=shares > 0, initial=0)
        self._unit = float(used.sum() + np.ptp(task.totals(shares)))

    @property
    def objective(self) -> float:
        """That of the actions as they stand."""
        return float(self._merits(self._state[None])[0, 1])

    def run(self) -> bool:
        """Improve `actions` while one move or two can. Return whether they meet every limit."""
        while True:
            now = self._merits(self._state[None])[0]
            moves, changes = self._moves()
            merits = self._merits(self._state + changes)
            if self._is_better(merits[best := _best(merits)], now):
                self._make(moves[[best]], changes[best])
            elif not self._make_a_pair(moves, changes, merits, now):
                return bool(now[0] == 0)

    def _make_a_pair(self, moves: Indices, changes: Floats, merits: Floats, now: Floats) -> bool:
        """Try the moves that gain most, though they may break a limit, each with any second one."""
        for first in np.argsort(merits[:, 1], kind="stable")[:_MOST_PARTNERS]:
            both = self._merits(self._state + changes[first] + changes)
            both[moves[:, 0] == moves[first, 0]] = np.inf
            if self._is_better(both[second := _best(both)], now):
                self._make(moves[[first, second]], changes[first] + changes[second])
                return True
        return False

    def _moves(self) -> tuple[Indices, Floats]:
        """Return each candidate with each other action, and what that changes in the state."""
        current = self.actions[self._examples]
        moves = np.argwhere(
            self._task.allowed & (current[:, None] != np.arange(self._parts.shape[1]))
        )
        places, actions = moves.T
        return moves, self._parts[places, actions] - self._parts[places, current[places]]

    def _make(self, moves: Indices, change: Floats) -> None:
        self.actions[self._examples[moves[:, 0]]] = moves[:, 1]
        self._state = self._state + change

    def _merits(self, states: Floats) -> Floats:
        """Return a row for each state: how far it breaks the limits, and its objective."""
        task, (of_mean, of_cvar) = self._task, self._task.weights
        first = 1 + len(task.sides)
        risks, sizes = task.cvar(states[:, first:]), np.where(self._sizes > 0, self._sizes, 1)
        excess = (states[:, 1:first] - task.sides) / sizes
        if task.max_cvar is not None:
            excess = np.column_stack([excess, (risks - task.max_cvar) / (self._unit or 1)])
        breaches = np.where(excess > _ROUNDING, excess, 0).sum(axis=1)
        return np.column_stack([breaches, of_mean * states[:, 0] + of_cvar * risks])

    def _is_better(self, merit: Floats, now: Floats) -> bool:
        if merit[0] or now[0]:
            return bool(merit[0] < now[0] - _ROUNDING / 2)
        return bool(merit[1] < now[1] - _ROUNDING * self._unit)


def _best(merits: Floats) -> int:
    return int(np.lexsort(merits.T[::-1])[0])
