"""One sweep that picks the band of an affine loss, takes its rows and sums the frozen ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from cvar_opt._checks import Floats, Indices
from cvar_opt._losses.linear import LinearRows
from cvar_opt._losses.parts import Minorant
from cvar_opt._rows import Array, Backend, spaced_rows, stacked, take_weights
from cvar_opt._rows.backend import within
from cvar_opt._terms.base import NO_ROWS, WORTH_SCREENING, Window
from cvar_opt._terms.risk.scenarios import Level

if TYPE_CHECKING:
    from cvar_opt._terms.risk.state import RiskState

PROBES_IN_BAND = 400  # they set the band's width, and so its size, to within a twentieth


@dataclass(frozen=True, eq=False)
class Question:
    """Which rows are wanted: about `size` around each alpha, and `keep`, if they weigh enough."""

    levels: tuple[Level, ...]
    alphas: tuple[float, ...]
    size: int
    keep: Indices
    least_p: float
    n_rows: int


class Screened(NamedTuple):
    """The band's rows, and for each tail the frozen rows' sum and their weight."""

    index: Indices  # type: ignore[assignment]
    rows: Any
    p: Floats
    frozen: list[Minorant]
    masses: Floats
    width: float


def screen(state: "RiskState", window: Window, tails: Indices, least_p: float) -> Screened:
    """Return the band for some tails. Rows with a probability of `least_p` or less stay frozen."""
    term, rows = state.term, cast(LinearRows, state.term.rows)
    backend, n_rows = term.backend, rows.n_rows
    levels, alphas = tuple(term.levels[each] for each in tails), state.alphas[tails].tolist()
    question = Question(levels, tuple(alphas), window.size, window.keep, least_p, n_rows)
    # A sample sets the width: the band's size need not be exact.
    probe = spaced_rows(n_rows, PROBES_IN_BAND * n_rows // max(window.size, 1))
    widths = backend.sweep(_probe, _widths, (state.losses, term.p), probe, question)
    arrays = state.losses, term.p, rows.matrix, rows.offset
    (found,) = backend.wait(backend.sweep(_screen, _joined, arrays, widths, question))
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


def _widths(parts: list[tuple[Floats, float]], probe: Indices, asked: Question) -> list[float]:
    losses, n_live = np.concatenate([part[0] for part in parts]), sum(part[1] for part in parts)
    rank = asked.size * len(probe) // asked.n_rows
    if max(asked.size, len(asked.keep)) > WORTH_SCREENING * n_live or rank >= len(losses):
        return [np.inf] * len(asked.alphas)
    return [float(np.partition(np.abs(losses - alpha), rank)[rank]) for alpha in asked.alphas]


def _screen(
    local: Backend,
    start: int,
    losses: Array,
    p: Array | float,
    matrix: Array,
    offset: Array | None,
    widths: list[float],
    asked: Question,
) -> Screened:
    keep = within(asked.keep, start, losses.shape[0])
    chosen = local.marked(losses.shape[0], keep)
    for alpha, width in zip(asked.alphas, widths, strict=True):
        chosen |= (losses >= alpha - width) & (losses <= alpha + width)
    if not isinstance(p, float):
        chosen &= p > asked.least_p
    index, block, frozen, masses = local.select(chosen), LinearRows(local, matrix, offset), [], []
    for level, alpha in zip(asked.levels, asked.alphas, strict=True):
        weights = level.at_limits(local, p, (losses > alpha) & ~chosen)
        frozen.append(block.weighted(weights))
        masses.append(local.total(weights.values))
    taken = local.take(matrix, index), None if offset is None else local.take(offset, index)
    p = take_weights(local, p, index)
    return Screened(index + start, taken, p, frozen, np.array(masses), min(widths))


def _joined(parts: list[Screened], *_: Any) -> Screened:
    if len(parts) == 1:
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
