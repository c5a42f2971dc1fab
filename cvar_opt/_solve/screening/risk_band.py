"""Row screening: solve on the rows that are in doubt, and freeze the rest into a linear term.

A row is frozen as it stands at a reference point: in or out of each tail, each piece on or off.
That can only understate its cost, so the band's problem is a relaxation. If no frozen row has
changed sides at its solution, that solution is exact.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from cvar_opt._data.rows.backend import Array, Backend
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.sample import spaced_rows
from cvar_opt._data.rows.weights import RowWeights, take_weights
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.nonlinear import NonlinearRows, merged
from cvar_opt._model.losses.parts import Minorant
from cvar_opt._model.losses.rotation import Rotation
from cvar_opt._model.standard_form.tails import TailBlock, TailResult
from cvar_opt._model.terms.base import Part, Reading, State
from cvar_opt._model.terms.risk.state import RiskState, Weights
from cvar_opt._model.terms.risk.term import RiskTerm
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.merge import member_weights, parted
from cvar_opt._solve.screening.selection import NO_ROWS, Selector, Window
from cvar_opt._solve.screening.sweep import Screened, screen
from cvar_opt._solve.settings import Settings

_EPS = float(np.finfo(np.float64).eps)
_CANCELLED = 100 * _EPS  # what a step of about 1 back to zero leaves of x. It affects speed alone
_LEAST_LIMIT = 1e-40  # in the program, so that no square of a row's weight underflows
_CARRIES_WEIGHT = 3e-3  # of the heaviest row's, in a solve that stopped at a gap of a thousandth


@dataclass(frozen=True, eq=False)
class RiskBand(Band):
    """The rows in doubt at `reference`, and for each value the frozen rows' sum and weights."""

    reference: RiskState
    active: Mask
    tails: Indices  # the active values that have a tail
    means: Mask  # those that are means of a loss with pieces
    x: Floats
    rows: Rows
    centers: Floats
    slopes: Floats
    frozen: tuple[Minorant, ...]
    p: Floats  # of the rows in doubt
    remainders: Floats  # for each tail, the weight that its frozen rows leave
    pieces: Any  # the piece weights that are exact at the reference
    leaders: Array | None  # if rows were merged: see `merge.py`
    index: Indices = field()
    width: float = field()

    @classmethod
    def around(
        cls, reference: RiskState, window: Window, active: Mask, settings: Settings
    ) -> "RiskBand":
        """Keep the rows that are closest to changing sides, and those that the window names."""
        term, x = reference.term, reference.x
        if term.rows.is_affine and 0 < np.abs(x).max() < _CANCELLED:
            reference = term.evaluate(0 * x)  # rounding alone ranks the rows, which tie at zero
        tails = np.flatnonzero(active & ~term.is_mean)
        means = active & term.is_mean & (not term.rows.is_affine)
        pieces = reference.piece_weights()
        selector = Selector(window, term.n_rows, _least_p(term, tails), settings)
        if term.rows.is_affine and len(tails):
            found = screen(reference, selector, tails)
        else:
            found = _screen_pieces(reference, selector, tails, bool(means.any()), pieces)
        frozen = [Minorant(0.0, np.zeros(term.n_variables))] * term.n_values
        for value, own in zip(tails, found.frozen, strict=True):
            frozen[value] = own
        for value in np.flatnonzero(active & term.is_mean):
            frozen[value] = _frozen_mean(term, found.index, pieces)
        rows = found.rows
        alpha, slopes = (
            reference.alphas[tails].min(initial=np.inf),
            term.sizes.robust_slopes(reference.x),
        )
        centers, slopes = rows.local_sizes(reference.x, alpha, slopes)
        if any(term.levels[value].alpha is not None for value in tails):
            centers, slopes = 0 * centers, slopes + np.abs(centers)  # no alpha can take them up
        return cls(
            reference, active, tails, means, x, rows, centers, slopes, tuple(frozen), found.p,
            1 - found.masses, pieces, found.leaders, found.index, found.width,
        )  # fmt: skip

    def moved_to(self, state: State, active: Mask) -> Band | None:
        # The frozen rows' sum is below them at any point, and for any weights on the values.
        is_same = state.term is self.reference.term and np.array_equal(active, self.active)
        return replace(self, x=state.x) if is_same and self.rows.is_affine else None

    def n_entries(self, columns: Mask) -> int:
        return self.rows.n_entries(int(columns.sum()))

    def standard_form(self, columns: Mask, steps: Floats) -> Part:
        term, tails = self.reference.term, self.tails
        gradients = np.array([each.gradient for each in self.frozen])
        values = np.array([each.constant for each in self.frozen]) + gradients @ self.x
        if len(self.index) == 0:
            return Part(values, gradients, partial(self._read, 0.0))
        alphas, remainders = self.reference.alphas[tails], self.remainders
        values[tails] += remainders * alphas
        gradients[tails] += remainders[:, None] * self.centers

        unit = float(
            (self.slopes * steps)[columns].max(initial=0) or (self.slopes * steps).max() or 1
        )
        loss, fixed = self.rows.block(self.x, columns, steps, self.centers, unit)
        p = np.maximum(self.p, _LEAST_LIMIT)
        values[self.means] += p @ fixed
        gradients[self.means] += p.sum() * self.centers
        limits = [term.levels[each].limits(HOST, self.p) for each in tails]
        block = TailBlock(
            loss=loss,
            p=p,
            excess=(fixed - alphas[:, None]) / unit,
            limits=np.maximum(np.reshape(limits, (len(tails), len(p))), _LEAST_LIMIT),
            remainders=remainders,
            moving=np.array([term.levels[each].alpha is None for each in tails], dtype=bool),
        )
        members = np.column_stack([np.eye(term.n_values)[:, tails], self.means])
        return Part(values, gradients, partial(self._read, unit), block, unit, members)

    def _read(self, unit: float, result: TailResult | None, move: Floats) -> Reading:
        term, alphas = self.reference.term, self.reference.alphas.copy()
        tails: list[RowWeights | None] = [None] * term.n_values
        for place, value in enumerate(self.tails):
            shares = 0.0 if result is None else result.shares[place]
            weights = term.levels[value].limits(HOST, self.p) * shares
            tails[value] = self._with_frozen(value, weights)
        if result is None:
            return Reading(Weights(tuple(tails), self.pieces), alphas)
        alphas[self.tails] += unit * result.alphas + self.centers @ move
        pieces = term.nonlinear and merged(self.pieces, self.index, result.pieces)
        return Reading(Weights(tuple(tails), pieces), alphas)

    def _with_frozen(self, value: int, weights: Floats) -> RowWeights:
        """Return a value's tail weights on all rows, from those of the band."""
        before, term = self.reference, self.reference.term
        if self.leaders is None:
            return before.above(value).assigned(self.index, weights)
        shared = term.levels[value], float(before.alphas[value]), self.index, weights / self.p
        vector = term.backend.mapped(member_weights, (self.leaders, before.losses, term.p), *shared)
        return RowWeights(term.backend, term.rows.n_rows, vector)

    def violators(self, state: Any, reading: Reading, binding: Mask) -> tuple[Indices, bool]:
        term, before = self.reference.term, self.reference
        if self.width == np.inf and self.leaders is None:
            return NO_ROWS, True
        assert reading.alphas is not None
        crossed = term.nonlinear.crossed(state.pieces, self.pieces) if term.nonlinear else None
        changed = crossed if (binding & self.means).any() else None
        for value in self.tails[binding[self.tails]]:
            inside = state.losses > float(reading.alphas[value])
            moved = inside != (before.losses > float(before.alphas[value]))
            moved = moved if crossed is None else moved | (crossed & inside)
            if self.leaders is not None:
                moved = term.backend.mapped(parted, (self.leaders, inside, moved)) > 0
            changed = moved if changed is None else changed | moved
        if changed is None:
            return NO_ROWS, True
        if not isinstance(term.p, float):
            changed = changed & (term.p > _least_p(term, self.tails))
        # They are few if they would add at most half to the band, which has rows that change too.
        most = len(self.index) // 2 + 1
        ((count, rows),) = term.backend.wait(
            term.backend.sweep(_some_changed, _thinned, (changed,), most)
        )
        violators = np.setdiff1d(rows, self.index, assume_unique=True)
        return violators, count <= 3 * most and len(violators) <= most

    def support(self, reading: Reading) -> Indices:
        if not len(self.tails):
            return self.index
        tail = reading.multipliers.tails[self.tails[0]].full[self.index]
        return self.index[tail > _CARRIES_WEIGHT * tail.max()]

    def row_space(self) -> tuple[Rotation, Band] | None:
        vectors = [self.x, *(each.gradient for each in self.frozen)]
        found = None if self.rows.is_affine else cast(NonlinearRows, self.rows).row_space(vectors)
        if found is None:
            return None
        rotation, rows = found
        sizes = rows.sizes(np.full(rows.n_rows, 1 / rows.n_rows))
        typical = np.sqrt(np.mean(sizes.spreads[rows.penalized] ** 2))
        return rotation, replace(
            self,
            x=rotation.reduce(self.x),
            rows=rows,
            centers=rotation.reduce(self.centers),
            slopes=np.where(rows.penalized, typical, sizes.spreads),
            frozen=tuple(
                Minorant(each.constant, rotation.reduce(each.gradient)) for each in self.frozen
            ),
        )


def _some_changed(local: Backend, start: int, changed: Array, most: int) -> tuple[int, Indices]:
    rows = local.select(changed)
    return len(rows), start + (
        rows if len(rows) <= 3 * most else rows[spaced_rows(len(rows), most)]
    )


def _thinned(parts: list[tuple[int, Indices]], most: int) -> tuple[int, Indices]:
    """Return how many rows changed, and those rows, or about `most` of them if they are many."""
    count = sum(own for own, _ in parts)
    if count <= 3 * most:
        return count, np.concatenate([rows for _, rows in parts])
    drawn = (rows[spaced_rows(len(rows), own * most // count + 1)] for own, rows in parts)
    return count, np.concatenate(list(drawn))


def _least_p(term: RiskTerm, tails: Indices) -> float:
    """Return a probability so small that all such rows weigh under a rounding in any tail."""
    highest = max((term.levels[value].beta for value in tails), default=0.0)
    return (1 - highest) * _EPS / term.rows.n_rows


def _screen_pieces(
    state: RiskState, selector: Selector, tails: Indices, of_mean: bool, pieces: Any
) -> Screened:
    """Return the band of a loss that has pieces, which is always on the host."""
    term, index, widths = state.term, NO_ROWS, [np.inf]
    if term.nonlinear and (len(tails) or of_mean):  # the mean of an affine loss has no kink
        alphas = state.alphas[tails]
        distances = [term.nonlinear.distances(state.losses, state.pieces, alphas, of_mean)]
        probe = selector.probe(HOST, 0, term.n_rows, term.p)
        n_live = selector.count_live(HOST, term.n_rows, term.p)
        widths = selector.widths((each[probe] for each in distances), n_live)
        index = np.flatnonzero(selector.chosen(HOST, 0, distances, widths, term.p))
    weights = [state.above(value).assigned(index, np.zeros(len(index))) for value in tails]
    frozen = [term.rows.minorant(each.full, pieces) for each in weights]
    p, masses = take_weights(term.backend, term.p, index), [each.values.sum() for each in weights]
    return Screened(index, term.rows.take(index), p, frozen, np.array(masses), min(widths))


def _frozen_mean(term: RiskTerm, band: Indices, pieces: Any) -> Minorant:
    """Return the part of the mean that is not in the band. An affine mean has no part in it."""
    if term.rows.is_affine:
        return term.scenarios.mean
    weights = term.backend.assign(term.scenarios.weights(), band, np.zeros(len(band)))
    return term.rows.minorant(weights, pieces)
