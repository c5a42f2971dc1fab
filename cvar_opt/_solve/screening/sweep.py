"""One sweep that picks the band of an affine loss, takes its rows and sums the frozen ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from cvar_opt._data.rows.backend import Array, Backend, within
from cvar_opt._data.rows.host import stacked
from cvar_opt._data.rows.weights import take_weights
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.losses.linear_rows import LinearRows
from cvar_opt._model.losses.parts import Minorant
from cvar_opt._model.terms.risk.scenarios import Level
from cvar_opt._model.terms.risk.state import RiskState
from cvar_opt._solve.screening.merge import FROZEN, find_leaders, fingerprints, group_means
from cvar_opt._solve.screening.selection import NO_ROWS, Selector, near


@dataclass(frozen=True, eq=False)
class _Tails:
    """The tails whose band is wanted, and how its rows are chosen."""

    levels: tuple[Level, ...]
    alphas: tuple[float, ...]
    selector: Selector
    may_merge: bool

    def distances(self, losses: Array) -> Iterator[Array]:
        return (abs(losses - alpha) for alpha in self.alphas)

    def chosen(
        self, local: Backend, start: int, losses: Array, p: Array | float, extent: "_Extent"
    ) -> Array:
        return self.selector.chosen(local, start, self.distances(losses), extent.widths, p)


class _Extent(NamedTuple):
    """How far from each alpha the band goes, and whether many of its rows tie."""

    widths: list[float]
    tied: bool
    n_live: float


class Screened(NamedTuple):
    """The band's rows, and for each tail the frozen rows' sum and their weight."""

    index: Indices  # type: ignore[assignment]
    rows: Any
    p: Floats
    frozen: list[Minorant]
    masses: Floats
    width: float
    leaders: Array | None = None  # if rows were merged: see `merge.py`


def screen(state: RiskState, selector: Selector, tails: Indices) -> Screened:
    """Return the band for some tails."""
    term, rows = state.term, cast(LinearRows, state.term.rows)
    backend, arrays = term.backend, (state.losses, term.p, rows.matrix, rows.offset)
    levels, alphas = tuple(term.levels[each] for each in tails), state.alphas[tails].tolist()
    may_merge = backend.maps_blocks and rows.n_rows > selector.settings.worth_merging
    asked = _Tails(levels, tuple(alphas), selector, may_merge)
    extent = backend.sweep(_probe, _extent, arrays[:2], asked)
    found, extent = backend.wait(
        backend.sweep(_screen, _joined, (*arrays, None), extent, asked), extent
    )
    if extent.tied:
        extent = backend.sweep(_probe_rows, _extent_of_merged, arrays[:3], asked, extent)
        leaders = backend.mapped(_leaders, arrays[:3], extent, asked)
        (found,) = backend.wait(backend.sweep(_screen, _joined, (*arrays, leaders), extent, asked))
        found = found._replace(leaders=leaders)
    frozen = [Minorant(each.constant, rows.scattered(each.gradient)) for each in found.frozen]
    return found._replace(rows=rows.holding(*found.rows), frozen=frozen)


def _probe(
    local: Backend, start: int, losses: Array, p: Array | float, asked: _Tails
) -> tuple[Floats, float]:
    selector, count = asked.selector, losses.shape[0]
    probed = local.take(losses, selector.probe(local, start, count, p))
    return probed, selector.count_live(local, count, p)


def _extent(parts: list[tuple[Floats, float]], asked: _Tails) -> _Extent:
    losses, n_live = np.concatenate([part[0] for part in parts]), sum(part[1] for part in parts)
    widths = asked.selector.widths(asked.distances(losses), n_live)
    inside = losses[near(asked.distances(losses), widths)]
    tied = asked.may_merge and len(np.unique(inside)) < (1 - asked.selector.settings.tied) * len(
        inside
    )
    return _Extent(widths, tied, n_live)


def _probe_rows(
    local: Backend,
    start: int,
    losses: Floats,
    p: Floats | float,
    matrix: Array,
    asked: _Tails,
    _: _Extent,
) -> Floats:
    own = asked.selector.probe(local, start, len(losses), p)
    return np.column_stack([losses[own], fingerprints(local, local.take(matrix, own))])


def _extent_of_merged(parts: list[Floats], asked: _Tails, extent: _Extent) -> _Extent:
    """Identical rows will count as one, so the band can be wider."""
    losses = np.unique(np.concatenate(parts), axis=0)[:, 0]
    return extent._replace(widths=asked.selector.widths(asked.distances(losses), extent.n_live))


def _leaders(
    local: Backend,
    start: int,
    losses: Floats,
    p: Floats | float,
    matrix: Array,
    extent: _Extent,
    asked: _Tails,
) -> Floats:
    window, chosen = asked.selector.window, asked.chosen(local, start, losses, p, extent)
    keep = within(window.keep, start, len(losses))
    # A block may have twice its share of the band, as a band that is too narrow would be given.
    share = 2 * window.size * len(losses) // asked.selector.n_rows
    most = max(share, asked.selector.settings.worth_merging)
    return find_leaders(start, losses, matrix, local, chosen, keep, most)


def _screen(
    local: Backend,
    start: int,
    losses: Array,
    p: Array | float,
    matrix: Array,
    offset: Array | None,
    leaders: Floats | None,
    extent: _Extent,
    asked: _Tails,
) -> Screened | None:
    """Screen a block. If rows tie, that has to wait until they have `leaders`."""
    if leaders is not None:
        chosen = leaders != FROZEN
        index, taken, weights = group_means(start, leaders, p, matrix, offset)
    elif extent.tied:
        return None
    else:
        chosen = asked.chosen(local, start, losses, p, extent)
        index = local.select(chosen)
        taken = local.take(matrix, index), None if offset is None else local.take(offset, index)
        weights = take_weights(local, p, index)
    block, frozen, masses = LinearRows(local, matrix, offset), [], []
    for level, alpha in zip(asked.levels, asked.alphas, strict=True):
        above = level.at_limits(local, p, (losses > alpha) & ~chosen)
        frozen.append(block.weighted(above))
        masses.append(local.total(above.values))
    return Screened(index + start, taken, weights, frozen, np.array(masses), min(extent.widths))


def _joined(parts: list[Any], *_: Any) -> Screened | None:
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    matrices, offsets = zip(*(part.rows for part in parts), strict=True)
    frozen = [
        Minorant(sum(each.constant for each in own), np.sum([each.gradient for each in own], 0))
        for own in zip(*(part.frozen for part in parts), strict=True)
    ]
    return Screened(
        np.concatenate([NO_ROWS, *(part.index for part in parts)]),
        (stacked(*matrices), None if offsets[0] is None else stacked(*offsets)),
        np.concatenate([part.p for part in parts]),
        frozen,
        np.sum([part.masses for part in parts], axis=0),
        parts[0].width,
    )
