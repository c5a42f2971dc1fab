"""One sweep that picks the band of an affine loss, takes its rows and sums the frozen ones."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from cvar_opt._data.rows.backend import Array, Backend, within
from cvar_opt._data.rows.host import stacked
from cvar_opt._data.rows.sample import spaced_rows
from cvar_opt._data.rows.weights import take_weights
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.losses.linear import LinearRows
from cvar_opt._model.losses.parts import Minorant
from cvar_opt._model.terms.base import NO_ROWS, WORTH_SCREENING, Window
from cvar_opt._model.terms.risk.scenarios import Level
from cvar_opt._solve.screening.merge import FROZEN, find_leaders, fingerprints, group_means

if TYPE_CHECKING:
    from cvar_opt._model.terms.risk.state import RiskState

PROBES_IN_BAND = 400  # they set the band's width, and so its size, to within a twentieth
_WORTH_MERGING = 2000  # rows: any fewer are solved in about the time that grouping takes
_TIED = 0.1  # of the probes in the band: with this many repeats, its rows repeat many times over


@dataclass(frozen=True, eq=False)
class Question:
    """Which rows are wanted: about `size` around each alpha, and `keep`, if they weigh enough."""

    levels: tuple[Level, ...]
    alphas: tuple[float, ...]
    size: int
    keep: Indices
    least_p: float
    n_rows: int
    may_merge: bool


class Reach(NamedTuple):
    """How far from each alpha the band goes, and whether many of its rows tie."""

    widths: list[float]
    tied: bool
    rank: int  # how many probes it holds


class Screened(NamedTuple):
    """The band's rows, and for each tail the frozen rows' sum and their weight."""

    index: Indices  # type: ignore[assignment]
    rows: Any
    p: Floats
    frozen: list[Minorant]
    masses: Floats
    width: float
    leaders: Array | None = None  # if rows were merged: see `merge.py`


def screen(state: "RiskState", window: Window, tails: Indices, least_p: float) -> Screened:
    """Return the band for some tails. Rows with a probability of `least_p` or less stay frozen."""
    term, rows = state.term, cast(LinearRows, state.term.rows)
    backend, n_rows = term.backend, rows.n_rows
    levels, alphas = tuple(term.levels[each] for each in tails), state.alphas[tails].tolist()
    question = Question(
        levels, tuple(alphas), window.size, window.keep, least_p, n_rows, backend.maps_blocks
    )
    # A sample sets the width: the band's size need not be exact.
    probe = spaced_rows(n_rows, PROBES_IN_BAND * n_rows // max(window.size, 1))
    reach = backend.sweep(_probe, _reach, (state.losses, term.p), probe, question)
    arrays = state.losses, term.p, rows.matrix, rows.offset
    found, reach = backend.wait(
        backend.sweep(_screen, _joined, (*arrays, None), reach, question), reach
    )
    if reach.tied:
        reach = backend.sweep(_probe_rows, _reach_of_merged, arrays[:3], probe, question, reach)
        leaders = backend.mapped(_leaders, arrays[:3], reach, question)
        (found,) = backend.wait(
            backend.sweep(_screen, _joined, (*arrays, leaders), reach, question)
        )
        found = found._replace(leaders=leaders)
    frozen = [Minorant(each.constant, rows.scattered(each.gradient)) for each in found.frozen]
    return found._replace(rows=rows.holding(*found.rows), frozen=frozen)


def _probe(
    local: Backend, start: int, losses: Array, p: Array | float, probe: Indices, asked: Question
) -> tuple[Floats, float]:
    own = within(probe, start, losses.shape[0])
    if isinstance(p, float):
        return local.take(losses, own), losses.shape[0]
    own = own[local.take(p, own) > asked.least_p]
    return local.take(losses, own), local.mass(1.0, p > asked.least_p)


def _reach(parts: list[tuple[Floats, float]], probe: Indices, asked: Question) -> Reach:
    losses, n_live = np.concatenate([part[0] for part in parts]), sum(part[1] for part in parts)
    whole = max(asked.size, len(asked.keep)) > WORTH_SCREENING * n_live
    rank = len(losses) if whole else asked.size * len(probe) // asked.n_rows
    widths = [_ranked(np.abs(losses - alpha), rank) for alpha in asked.alphas]
    inside = losses[_near(losses, asked.alphas, widths)]
    large = asked.may_merge and asked.n_rows > _WORTH_MERGING
    tied = large and len(np.unique(inside)) < (1 - _TIED) * len(inside)
    return Reach(widths, tied, rank)


def _probe_rows(
    local: Backend,
    start: int,
    losses: Floats,
    p: Floats | float,
    matrix: Array,
    probe: Indices,
    asked: Question,
    _: Reach,
) -> Floats:
    own = within(probe, start, len(losses))
    own = own[take_weights(local, p, own) > asked.least_p]
    return np.column_stack([losses[own], fingerprints(local, local.take(matrix, own))])


def _reach_of_merged(parts: list[Floats], _: Indices, asked: Question, reach: Reach) -> Reach:
    """Identical rows will count as one, so the band can reach further."""
    losses = np.unique(np.concatenate(parts), axis=0)[:, 0]
    widths = [_ranked(np.abs(losses - alpha), reach.rank) for alpha in asked.alphas]
    return reach._replace(widths=widths)


def _ranked(distances: Floats, rank: int) -> float:
    return float(np.partition(distances, rank)[rank]) if rank < len(distances) else np.inf


def _near(losses: Array, alphas: tuple[float, ...], widths: list[float]) -> Array:
    masks = (abs(losses - alpha) <= width for alpha, width in zip(alphas, widths, strict=True))
    return reduce(operator.or_, masks)


def _chosen(
    local: Backend, losses: Array, p: Array | float, keep: Indices, reach: Reach, asked: Question
) -> Array:
    chosen = _near(losses, asked.alphas, reach.widths) | local.marked(losses.shape[0], keep)
    return chosen if isinstance(p, float) else chosen & (p > asked.least_p)


def _leaders(
    local: Backend,
    start: int,
    losses: Floats,
    p: Floats | float,
    matrix: Array,
    reach: Reach,
    asked: Question,
) -> Floats:
    keep = within(asked.keep, start, len(losses))
    chosen = _chosen(local, losses, p, keep, reach, asked)
    # A block may have twice its share of the band, as a band that is too narrow would be given.
    most = max(2 * asked.size * len(losses) // asked.n_rows, _WORTH_MERGING)
    return find_leaders(start, losses, matrix, local, chosen, keep, most)


def _screen(
    local: Backend,
    start: int,
    losses: Array,
    p: Array | float,
    matrix: Array,
    offset: Array | None,
    leaders: Floats | None,
    reach: Reach,
    asked: Question,
) -> Screened | None:
    """Screen a block. If rows tie, that has to wait until they have `leaders`."""
    if leaders is not None:
        chosen = leaders != FROZEN
        index, taken, weights = group_means(start, leaders, p, matrix, offset)
    elif reach.tied:
        return None
    else:
        chosen = _chosen(local, losses, p, within(asked.keep, start, losses.shape[0]), reach, asked)
        index = local.select(chosen)
        taken = local.take(matrix, index), None if offset is None else local.take(offset, index)
        weights = take_weights(local, p, index)
    block, frozen, masses = LinearRows(local, matrix, offset), [], []
    for level, alpha in zip(asked.levels, asked.alphas, strict=True):
        above = level.at_limits(local, p, (losses > alpha) & ~chosen)
        frozen.append(block.weighted(above))
        masses.append(local.total(above.values))
    return Screened(index + start, taken, weights, frozen, np.array(masses), min(reach.widths))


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
        (stacked(matrices), None if offsets[0] is None else stacked(offsets)),
        np.concatenate([part.p for part in parts]),
        frozen,
        np.sum([part.masses for part in parts], axis=0),
        parts[0].width,
    )
