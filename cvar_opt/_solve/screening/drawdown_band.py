"""Screening for CDaR: solve on the rows that are near the threshold, and on the peaks in doubt.

At a reference point each row has a peak, and its drawdown is the sum of the losses since then. The
rows that share a peak are an *episode*. A *rival* is another row that may take the peak's place.
Each group of rivals gets a variable, for how much the best of them adds to the drawdowns after it.
Leaving out a row or a rival can only understate the CDaR, so the band's problem is a relaxation.

In an `index`, a number t under n is a row. ``n + s * n + t`` is a rival: a stretch from s to t.
"""

from functools import partial
from typing import Any, cast

import numpy as np

from cvar_opt._data.matrices.dense import Dense
from cvar_opt._data.rows.sample import spaced_rows
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock, TailResult
from cvar_opt._model.terms.base import OwnVariables, Part, Reading, State
from cvar_opt._model.terms.drawdown import DrawdownState
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.selection import NO_ROWS, Window
from cvar_opt._solve.settings import Settings

_FLOOR_LIMIT = 2.0  # of a row of zeros, which keeps the threshold from going under zero
_LEAST_SLOPE = 0.1  # of a variable's usual one, as the band's few rows may all miss it


class DrawdownBand(Band):
    """The rows in doubt, the rows that are frozen in the tail, and the rivals to their peaks."""

    def __init__(self, state: State, window: Window, active: Mask, settings: Settings) -> None:
        self._reference = reference = cast(DrawdownState, state)
        term, first, n_rows = reference.term, reference.first, reference.term.n_rows
        self._settings, size = settings, max(window.size, 1)
        is_kept = np.zeros(n_rows, bool)
        is_kept[_least(np.abs(reference.worst - reference.alpha), size)] = True
        is_kept[window.keep[window.keep < n_rows]] = True
        is_frozen = (reference.worst > reference.alpha) & ~is_kept
        self._rows, self._frozen = np.flatnonzero(is_kept), np.flatnonzero(is_frozen)
        counted = np.flatnonzero(is_kept | is_frozen)

        near = self._nearest_rivals(counted, int(size * settings.rivals_for_row) + 1)
        named = np.union1d(near, window.keep[window.keep >= n_rows])
        begins, ends = np.divmod(named - n_rows, n_rows)
        # A rival stands for every counted row of its episode that comes after it.
        places = np.searchsorted(counted, np.maximum(begins, first[ends]))
        heads = counted[np.minimum(places, len(counted) - 1)]
        is_live = (heads >= begins) & (first[heads] == first[ends]) & (begins != first[ends])
        rivals = np.unique(_named(begins, heads, n_rows)[is_live])
        self._begins, self._heads = np.divmod(rivals - n_rows, n_rows)
        self._groups = np.unique(self._heads)
        peaks = _named(first[self._groups], self._groups, n_rows)  # the rivals of a later round
        self.index = np.append(self._rows, np.union1d(named, peaks))

        self._sums = term.stretches(first[self._rows], self._rows + 1)
        own = self._sums.column_sizes() / len(self._rows)
        self.slopes = np.maximum(own, _LEAST_SLOPE * term.sizes.spreads)

    def moved_to(self, state: State, active: Mask) -> Band | None:
        return None

    def n_entries(self, columns: Mask) -> int:
        n_own, n_free = len(self._groups), int(np.count_nonzero(columns))
        return (len(self._rows) + len(self._begins) + n_own) * (n_free + n_own)

    def standard_form(self, columns: Mask, steps: Floats) -> Part:
        reference, groups, frozen = self._reference, self._groups, self._frozen
        term, first, alpha = reference.term, reference.first, reference.alpha
        moves = self.slopes * steps
        unit = float(moves[columns].max(initial=0) or moves.max() or 1)

        def in_steps(sums: Any, rows: Indices, sign: float) -> Floats:
            """Return the slopes of some stretches, and then those in the groups that reach them."""
            reached = (first[groups] == first[rows, None]) & (groups <= rows[:, None])
            return np.hstack([sums.by_variable(columns, steps / unit), sign * reached])

        design = in_steps(self._sums, self._rows, 1.0)
        design = np.vstack([design, np.zeros(design.shape[1])])
        limits = np.append(np.full(len(self._rows), term.limit), _FLOOR_LIMIT)
        remainder = max(1 - term.limit * len(frozen), 0.0)
        block = TailBlock(
            loss=LinearBlock(Dense(np.ascontiguousarray(design.T)), slice(design.shape[1])),
            p=np.full(len(limits), 1 / term.n_rows),
            excess=(np.append(reference.worst[self._rows], 0) - alpha)[None] / unit,
            limits=limits[None],
            remainders=np.array([remainder]),
            moving=np.ones(1, dtype=bool),
        )
        gains = term.stretches(self._begins, first[self._heads])
        after = np.searchsorted(first[frozen], first[groups], "right") - np.searchsorted(
            frozen, groups
        )
        own = OwnVariables(
            slopes=term.limit * after,
            matrix=in_steps(gains, self._heads, -1.0),
            constants=gains.evaluate(reference.x)[0] / unit if len(groups) else np.empty(0),
        )
        sums = term.weights_of(first[frozen], frozen + 1, np.full(len(frozen), term.limit))
        value = term.limit * reference.worst[frozen].sum() + remainder * alpha
        gradient, members = term.minorant(sums, 0).gradient, np.array([[1.0, 0.0]])
        read = partial(self._read, unit)
        return Part(np.array([value]), gradient[None], read, block, unit, members, own)

    def violators(self, state: Any, reading: Reading, binding: Mask) -> tuple[Indices, bool]:
        if not binding.any():
            return NO_ROWS, True
        assert reading.alphas is not None
        before, n_rows = self._reference, len(state.worst)
        inside = state.worst > reading.alphas[0]
        crossed = np.flatnonzero(inside != (before.worst > before.alpha))
        moved = np.flatnonzero(inside & (state.first != before.first))
        changes = _named(state.first[moved], before.first[moved], n_rows)
        known = _named(self._begins, before.first[self._heads], n_rows)
        changes, places = np.unique(changes, return_index=True)
        moved = moved[places[~np.isin(changes, known)]]
        crossed = np.setdiff1d(crossed, self._rows, assume_unique=True)
        most = len(self._rows) // 2 + self._settings.least_entering
        are_few = len(crossed) + len(moved) <= most
        crossed, moved = (each[spaced_rows(len(each), most)] for each in (crossed, moved))
        rivals = [_named(each.first[moved], moved, n_rows) for each in (state, before)]
        return np.setdiff1d(np.concatenate([crossed, *rivals]), self.index), are_few

    def _read(self, unit: float, result: TailResult | None, move: Floats) -> Reading:
        reference = self._reference
        term, first = reference.term, reference.first
        if result is None:
            return Reading(reference.exact_multipliers(np.ones(1, bool)), np.array([np.inf]))
        rows = np.append(self._frozen, self._rows)
        amounts = term.limit * np.append(np.ones(len(self._frozen)), result.shares[0][:-1])
        weights = term.weights_of(first[rows], rows + 1, amounts)
        # A rival's price is the weight that it takes from the peak.
        peaks, prices = first[self._heads], np.maximum(result.pieces, 0)
        weights += term.weights_of(self._begins, peaks, prices * (self._begins < peaks))
        weights -= term.weights_of(peaks, self._begins, prices * (self._begins > peaks))
        return Reading(weights, reference.alpha + unit * result.alphas)

    def _nearest_rivals(self, counted: Indices, count: int) -> Indices:
        """Return the rivals that are nearest to the peak of the next counted row on their path."""
        reference = self._reference
        first, paths = reference.first, np.cumsum(reference.term.starts)
        begins = np.arange(counted[-1] + 1)
        ends = np.repeat(counted, np.diff(counted, prepend=-1))
        # One episode's peak is also a rival in the next, if the gain between the two is small.
        heads = counted[np.diff(first[counted], prepend=-1) > 0]
        begins, ends = np.append(begins, first[heads[:-1]]), np.append(ends, heads[1:])
        apart = np.abs(begins - first[ends]) * (paths[begins] == paths[ends])
        begins, ends, apart = (each[apart > 0] for each in (begins, ends, apart))
        levels = np.cumsum(reference.losses) - reference.losses
        short = np.maximum(reference.alpha - reference.worst[ends], 0)  # of being in the tail
        chosen = _least((levels[begins] - levels[first[ends]] + short) / np.sqrt(apart), count)
        return _named(begins[chosen], ends[chosen], len(first))


def _named(begins: Indices, ends: Indices, n_rows: int) -> Indices:
    return n_rows + begins * n_rows + ends


def _least(values: Floats, count: int) -> Indices:
    return (
        np.arange(len(values)) if count >= len(values) else np.argpartition(values, count)[:count]
    )
