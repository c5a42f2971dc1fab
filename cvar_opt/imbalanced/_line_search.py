"""The exact best value of one cost.

Raising a cost ``C[i, j]`` adds only to the expected cost of class ``j``, and raising the weight of
class ``j`` adds the same amount to that of every other class. Either way a row can only switch
between ``j`` and its *rival*, the cheapest other class, and does so at one threshold. Sorting the
thresholds lists every confusion matrix on the line.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cvar_opt._data.types import Floats, Indices
from cvar_opt.imbalanced._metrics import Metric, confusion_matrix, log_recall
from cvar_opt.imbalanced._probabilities import LabelledProbabilities

# Thresholds closer than this ratio differ by rounding alone; no cost could part their rows safely.
_DISTINCT = 1 + 1e-12
# Beyond this range, products and ratios of costs could overflow.
_SMALLEST, _LARGEST = 1e-150, 1e150


def best_weight(sample: LabelledProbabilities, metric: Metric, costs: Floats, k: int) -> Floats:
    """Return ``costs`` with the best amount added to, or taken from, every mistake on class k."""
    mistakes = np.arange(sample.n_classes) != k
    current = costs[k, mistakes].min()
    trial = costs.copy()
    trial[k, mistakes] -= current
    contest = _Contest(sample, metric, trial, k)
    thresholds = _divide(trial[:, k] @ contest.proba - contest.rival_cost, contest.proba[k])
    value = contest.best_value(thresholds, current, wins_above=True)
    trial[k, mistakes] += value
    return costs if value == current else trial


def best_column(sample: LabelledProbabilities, metric: Metric, costs: Floats, k: int) -> Floats:
    """Return ``costs`` with the costs of predicting k tuned: first together, then one by one."""
    trial = costs.copy()
    contest = _Contest(sample, metric, costs, k)
    # Scaling the column can bring in a class that shows only as doubt between other classes,
    # which no single cost can.
    thresholds = _divide(contest.rival_cost, costs[:, k] @ contest.proba)
    trial[:, k] *= contest.best_value(thresholds, 1.0, wins_above=False)
    for true in sample.class_order[sample.class_order != k]:
        current, trial[true, k] = trial[true, k], 0
        thresholds = _divide(contest.rival_cost - trial[:, k] @ contest.proba, contest.proba[true])
        trial[true, k] = contest.best_value(thresholds, current, wins_above=False)
    return trial


def _divide(gap: Floats, proba: Floats) -> Floats:
    """Return thresholds: infinite where a row never switches, NaN where it always ties."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return gap / proba


def _up_to_the_last_gain(turn: Floats, gains: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Select the rows worth sorting: once k has all its own rows, recalls can only fall.

    The next row stays too, to mark where the last useful interval ends.
    """
    last = np.where(gains, turn, 0).max() * _DISTINCT
    return turn <= np.where(turn > last, turn, np.inf).min()


class _Contest:
    """Class ``k`` against each row's rival, on the rows whose outcome can move the metric."""

    def __init__(
        self, sample: LabelledProbabilities, metric: Metric, costs: Floats, k: int
    ) -> None:
        expected = sample.proba @ costs
        expected[:, k] = np.inf
        rival = expected.argmin(axis=1)
        # A row that is wrong either way leaves every recall alone.
        rows = np.flatnonzero((sample.y == k) | (sample.y == rival) | (not metric.recalls_only))
        self.k, self.metric = k, metric
        self.y, self.rival, self.weight = sample.y[rows], rival[rows], sample.weight[rows]
        self.proba = np.ascontiguousarray(sample.proba.take(rows, axis=0).T)
        self.rival_cost = expected[rows, self.rival]
        self.rivals_win = sample.tally(rival)

    def best_value(self, thresholds: Floats, current: float, *, wins_above: bool) -> float:
        """Find the best positive value, when k wins a row above (or below) that row's threshold.

        Of equally good values, take the nearest to ``current``.
        """
        rows = np.flatnonzero((thresholds > _SMALLEST) & (thresholds < _LARGEST))
        if rows.size == 0:
            return current
        if self.metric.recalls_only:
            turn = thresholds[rows] if wins_above else 1 / thresholds[rows]
            rows = rows[_up_to_the_last_gain(turn, self.y[rows] == self.k)]
        rows = rows[np.argsort(thresholds[rows])]
        edges = thresholds[rows]
        values = np.concatenate([edges[:1] / 2, np.sqrt(edges[:-1] * edges[1:]), edges[-1:] * 2])
        distinct = np.concatenate([[True], edges[1:] > edges[:-1] * _DISTINCT, [True]])

        # Walk from the end of the line at which k has the fewest rows, and hand it one at a time.
        if wins_above:
            always = thresholds <= _SMALLEST
        else:
            always = thresholds >= _LARGEST
            rows, values, distinct = rows[::-1], values[::-1], distinct[::-1]
        always |= np.isnan(thresholds) & (self.k < self.rival)
        start = self._confusion(np.flatnonzero(always))
        walk = _Walk(start, self.k, self.y[rows], self.rival[rows], self.weight[rows])
        best = walk.best_stops(self.metric, np.flatnonzero(distinct))

        below, above = np.searchsorted(edges, [current / _DISTINCT, current * _DISTINCT])
        if below == above and (below if wins_above else len(edges) - below) in best:
            return current
        return float(values[best[np.abs(np.log(values[best]) - np.log(current)).argmin()]])

    def _confusion(self, won: Indices) -> Floats:
        """Return the confusion matrix when k wins these rows and no others."""
        if won.size == 0:
            return self.rivals_win
        moved = confusion_matrix(self.y[won], self.rival[won], self.weight[won], len(self.proba))
        confusion = np.maximum(self.rivals_win - moved, 0)
        confusion[:, self.k] = moved.sum(axis=1)
        return confusion


@dataclass(frozen=True)
class _Walk:
    """From the confusion matrix ``start``, rows pass in turn from their rival to class ``k``."""

    start: Floats
    k: int
    y: Indices
    rival: Indices
    weight: Floats

    def best_stops(self, metric: Metric, stops: Indices) -> Indices:
        """Return those of ``stops``, which count the rows passed, that rank highest."""
        if metric.term is None:
            scores = self._scores(metric, stops)
            stops = stops[scores == scores.max()]
        gains = self._gains(metric)[stops]
        return stops[gains >= gains.max() - 1e-10]

    def _scores(self, metric: Metric, stops: Indices) -> Floats:
        """Call a user's metric at each stop."""
        confusion, scores, passed = self.start.copy(), np.empty(len(stops)), 0
        for position, stop in enumerate(stops):
            for row in range(passed, stop):
                true, rival, weight = self.y[row], self.rival[row], self.weight[row]
                confusion[true, rival] = max(confusion[true, rival] - weight, 0.0)
                confusion[true, self.k] += weight
            scores[position], passed = metric.score(confusion), stop
        return scores

    def _gains(self, metric: Metric) -> Floats:
        """Return how far the sum of the metric's terms has risen at each stop."""
        own = self.y == self.k
        if metric.recalls_only:
            # Each row is a hit either for k or for its rival, and moves only that recall.
            change = np.where(own, self.weight, -self.weight)
            return _totals(self._steps(metric, self.y, change, None))
        lost = self._steps(metric, self.rival, -self.weight * (self.y == self.rival), -self.weight)
        won = self._steps(metric, np.full(len(own), self.k), self.weight * own, self.weight)
        return _totals(lost + won)

    def _steps(
        self, metric: Metric, classes: Indices, hits: Floats, predicted: Floats | None
    ) -> Floats:
        """Return each row's change to one class's term, given its change to that class's counts."""
        # Grouping by class (a radix sort, for small integers) gives all running totals at once.
        order = np.argsort(classes.astype(np.min_scalar_type(len(self.start))), kind="stable")
        classes = classes[order]
        first = np.searchsorted(classes, np.arange(len(self.start)))

        def before_and_after(start: Floats, changes: Floats) -> Floats:
            totals = _totals(changes[order])
            offset = (start - totals[first])[classes]
            return np.array([totals[:-1] + offset, totals[1:] + offset])

        terms = (metric.term or log_recall)(
            before_and_after(self.start.diagonal(), hits),
            np.zeros(1) if predicted is None else before_and_after(self.start.sum(0), predicted),
            self.start.sum(axis=1)[classes],
        )
        steps = np.empty(len(order))
        steps[order] = terms[1] - terms[0]
        return steps


def _totals(values: Floats) -> Floats:
    """Return the running totals, beginning with 0."""
    return np.concatenate([[0.0], np.cumsum(values)])
