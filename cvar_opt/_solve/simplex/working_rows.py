"""Spare the kernel the rows that are far from their kinks, as each of its steps reads all it has.

A sample of the rows gives a start. The rows near their kinks there are kept, and the others are
frozen on their sides. If none of those has crossed at the new vertex, it is that of all the rows.

This is the idea of `screening/`, without its new units and its judge for each round. That makes a
round several times cheaper, but it needs the rows in one float64 array.
"""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.quantile import quantile
from cvar_opt._data.rows.sample import spaced_rows
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.standard_form.program import Status
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex.kink_form import Hinges, KinkForm, Vertex

_WIDENING = 3  # of a band that was far too narrow
#: Runs the kernel from a point, which is warm or not, with a guess at the caps' prices.
Run = Callable[[KinkForm, Floats, bool, Floats | None], Vertex]


def descend(
    form: KinkForm, x: Floats, warm: bool, prices: Floats | None, run: Run, settings: Settings
) -> Vertex:
    """Return an optimal vertex of all the rows, or where the kernel gave up."""
    least = settings.thinning * settings.least_thinned
    if not any(len(tail.limits) > least for tail in form.tails):
        return run(form, x, warm, prices)
    if warm and (found := _on_bands(form, x, prices, run, settings, persists=False)):
        return found
    tails = [_thinned(tail, settings) if len(tail.limits) > least else tail for tail in form.tails]
    if not all(tail.limits.any() for tail in tails):  # it missed the few rows that have weight
        return run(form, x, warm, prices)
    sample = descend(form._replace(tails=tails), x, warm, prices, run, settings)
    if sample.status is Status.UNBOUNDED:  # which may be an accident of the sample
        return run(form, x, warm, prices)
    if sample.status is not Status.CONVERGED:
        return sample._replace(shares=[np.zeros(len(tail.limits)) for tail in form.tails])
    found = _on_bands(form, sample.x, sample.prices[: form.n_caps], run, settings, persists=True)
    assert found is not None
    return found


def _thinned(tail: Hinges, settings: Settings) -> Hinges:
    sample = _on_rows(tail, spaced_rows(len(tail.limits), len(tail.limits) // settings.thinning))
    return sample._replace(limits=sample.limits * (tail.limits.sum() / (sample.limits.sum() or 1)))


def _on_bands(
    form: KinkForm, x: Floats, prices: Floats | None, run: Run, settings: Settings, persists: bool
) -> Vertex | None:
    """Add rows until no frozen one crosses. If many do, widen the bands only if it `persists`."""
    n_free = int(np.count_nonzero((form.lower < x) & (x < form.upper)))
    bands = [_Band(tail, x, n_free, settings) for tail in form.tails]
    while True:
        if any(len(band.rows) > settings.most_tied * band.size for band in bands):
            shares = [np.zeros(len(tail.limits)) for tail in form.tails]
            unknown = np.zeros(len(form.equal)), np.zeros(len(bands))
            return Vertex(Status.TIED, x, *unknown, shares, 0)
        vertex = run(_frozen(form, bands), x, True, prices)
        if vertex.status is Status.CONVERGED:
            losses = [_losses(tail, vertex.x) for tail in form.tails]
            crossed = _crossed(form, bands, vertex, losses)
            if not any(map(len, crossed)):
                break
            if all(len(rows) < band.size for rows, band in zip(crossed, bands, strict=True)):
                x, prices = vertex.x, vertex.prices[: form.n_caps]
                for band, own, rows in zip(bands, losses, crossed, strict=True):
                    band.move(own, rows)
                continue
        elif vertex.status is not Status.UNBOUNDED or all(band.kept.all() for band in bands):
            break
        if not persists:
            return None
        for band in bands:
            band.widen()
    pairs = zip(bands, vertex.shares, strict=True)
    return vertex._replace(shares=[band.all_shares(own) for band, own in pairs])


class _Band:
    """The rows of a tail that are `kept`, and those that are frozen `above` its threshold."""

    def __init__(self, tail: Hinges, x: Floats, n_free: int, settings: Settings) -> None:
        self.tail, self.kept = tail, np.zeros(len(tail.limits), dtype=bool)
        self._center(_losses(tail, x))
        # As many rows as `screening/sizing.py` expects a sample to misplace, with a margin.
        n_above, coarseness = int(np.count_nonzero(self._excess > 0)), settings.thinning
        in_play = min(n_above, len(self.kept) - n_above) + n_free * coarseness
        misplaced = math.sqrt(coarseness * (n_free + 1) * in_play)
        self.size = int(settings.working_margin * misplaced) + settings.least_working
        self._keep_nearest(self.size)

    def widen(self) -> None:
        """Keep several times as many rows."""
        self.size *= _WIDENING
        self._keep_nearest(self.size)

    def move(self, losses: Floats, crossed: Indices) -> None:
        """Also keep the rows that crossed on the way to a new point, and those nearest there."""
        self.kept[crossed] = True
        self._center(losses)
        self._keep_nearest(self.size // _WIDENING)

    def all_shares(self, shares: Floats) -> Floats:
        """Return every row's share, from those of the rows that are kept."""
        result = self.above.astype(np.float64)
        result[self.rows] = shares
        return result

    def _center(self, losses: Floats) -> None:
        limits, alpha = self.tail.limits, 0.0
        if self.tail.remainder is not None:
            total = float(limits.sum())
            p = 1 / len(limits) if limits.min() == limits.max() else limits / total
            alpha = quantile(HOST, losses, p, min(max(1 - self.tail.remainder / total, 0), 1))
        self._excess = losses - alpha

    def _keep_nearest(self, count: int) -> None:
        distances = np.abs(self._excess)
        is_most = 2 * count >= len(distances)
        self.kept |= distances <= (np.inf if is_most else np.partition(distances, count)[count])
        self.rows, self.above = self.kept.nonzero()[0], (self._excess > 0) & ~self.kept


def _losses(tail: Hinges, x: Floats) -> Floats:
    if tail.places is not None:
        x = cast(Floats, np.bincount(tail.places + 1, x, tail.matrix.shape[1] + 1)[1:])
    losses = HOST.product(tail.matrix, x)
    losses += tail.offsets
    return losses


def _frozen(form: KinkForm, bands: list[_Band]) -> KinkForm:
    """Return the form on the rows that are kept, with the others as a linear term."""
    constants, linear, tails = form.constants.copy(), form.linear.copy(), []
    for tail, band in zip(form.tails, bands, strict=True):
        above = band.above.nonzero()[0]
        weights = tail.limits[above]
        gradient = HOST.transposed_product(tail.matrix, weights, above)
        gradient = gradient if tail.places is None else np.append(gradient, 0)[tail.places]
        constants[: 1 + form.n_caps] += tail.coupling * (weights @ tail.offsets[above])
        linear[: 1 + form.n_caps] += tail.coupling[:, None] * gradient
        left = None if tail.remainder is None else tail.remainder - float(weights.sum())
        tails.append(_on_rows(tail, band.rows)._replace(remainder=left))
    return form._replace(constants=constants, linear=linear, tails=tails)


def _crossed(
    form: KinkForm, bands: list[_Band], vertex: Vertex, losses: list[Floats]
) -> list[Indices]:
    """Return each tail's frozen rows that changed sides, unless only slack caps depend on it."""
    excesses = [own - alpha for own, alpha in zip(losses, vertex.alphas, strict=True)]
    binding = np.ones(1 + form.n_caps, dtype=bool)
    if not (prices := vertex.prices[: form.n_caps]).all():
        outputs = (form.constants + form.linear @ vertex.x)[: 1 + form.n_caps]
        for tail, alpha, excess in zip(form.tails, vertex.alphas, excesses, strict=True):
            value = (tail.remainder or 0) * alpha + tail.limits @ np.maximum(excess, 0)
            outputs += tail.coupling * value
        binding[1:] = (prices > 0) | (outputs[1:] > 0)
    return [
        (((excess > 0) != band.above) & ~band.kept).nonzero()[0]
        if band.tail.coupling @ binding
        else band.rows[:0]
        for band, excess in zip(bands, excesses, strict=True)
    ]


def _on_rows(tail: Hinges, rows: Indices) -> Hinges:
    matrix = HOST.take(tail.matrix, rows)
    return tail._replace(matrix=matrix, offsets=tail.offsets[rows], limits=tail.limits[rows])
