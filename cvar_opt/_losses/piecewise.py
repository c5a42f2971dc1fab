"""Losses that are sums of maxima of pieces, each linear in a few linear scores."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from cvar_opt._checks import Floats, Indices, Mask, as_numbers, read_multipliers
from cvar_opt._inner.equations import as_index
from cvar_opt._inner.tails import LossBlock
from cvar_opt._losses.base import Rows
from cvar_opt._losses.hinge_block import HingeBlock
from cvar_opt._losses.parts import (
    Form,
    Minorant,
    Moves,
    RowCosts,
    Sizes,
    dual_value,
    lower_median,
    rescaled,
    robust_spread,
)
from cvar_opt._losses.piecewise_block import PiecewiseBlock
from cvar_opt._losses.rotation import Rotation
from cvar_opt._matrices import Dense, with_ones
from cvar_opt._rows import HOST, Array, backend_of

MANY_FEATURES = 200  # from here on, an iteration's cost is that of its Gram matrix
_SPREAD_OF_SLOPE = 0.1  # of a typical slope: the least spread, for a score that moves by a tenth
_ALPHA_DRIFT = 0.2  # alpha moves too, at about this share of a typical loss's pace
_WORTH_ROTATING = 0.9  # of the features: a basis any larger does not repay its QR factorisation
_CACHED_ENTRIES = 2**15  # a few arrays of this size fit in the second-level cache
_LIGHT_ROW = 1e-6  # of the heaviest: such a row's piece weights can be clipped at no real cost


class PiecewiseRows(Rows):
    """The losses ``base + sum over groups of max(0, max over pieces of offset + slope @ s)``.

    A row's M scores `s` are linear in its features: x holds, for each score, d coefficients and
    then an intercept. `offsets` has shape (groups, pieces, n) and `slopes` (groups, pieces, M, n).
    Rows come last, so that arithmetic runs along them. `constant_scores`, of shape (any, M), are
    worth trying for all rows at once. `features` are a NumPy array or a SciPy CSR array.
    """

    backend = HOST
    is_affine = False

    def __init__(
        self,
        features: Array,
        base: Floats,
        offsets: Floats,
        slopes: Floats,
        constant_scores: Floats | tuple[()] = (),
    ) -> None:
        self.features, self.base, self.offsets, self.slopes = features, base, offsets, slopes
        self.constant_scores = constant_scores
        self.n_rows, self.n_scores = features.shape[0], slopes.shape[2]
        self.n_variables = self.n_scores * (features.shape[1] + 1)

    def evaluate(self, x: Floats) -> tuple[Floats, Floats]:
        table = x.reshape(self.n_scores, -1)
        if table[:, :-1].any():
            scores = np.ascontiguousarray(table[:, :-1] @ self.features.T)
            scores += table[:, -1:]
        else:
            scores = table[:, -1:]  # a constant rule needs no pass over the features
        pieces = np.einsum("gpmn,mn->gpn", self.slopes, scores)
        pieces += self.offsets
        return self._losses(pieces), pieces

    def take(self, rows: Indices) -> "PiecewiseRows":
        parts = (part.take(rows, axis=-1) for part in (self.base, self.offsets, self.slopes))
        return PiecewiseRows(self._features_at(rows), *parts)

    def recession(self) -> "PiecewiseRows":
        return PiecewiseRows(self.features, 0 * self.base, 0 * self.offsets, self.slopes)

    def to_cvxpy(self, x: Any, unit: float, center: float) -> Form:
        import cvxpy as cp

        # The scores get variables of their own, so that the features appear only once.
        scores, maxima = cp.Variable((self.n_rows, self.n_scores)), []
        table = cp.reshape(x, (self.features.shape[1] + 1, self.n_scores), order="F")
        definition = scores == self.features @ table[:-1] + np.ones((self.n_rows, 1)) @ table[-1:]
        above = []
        for offsets, slopes in zip(self.offsets / unit, self.slopes / unit, strict=True):
            maxima.append(cp.Variable(self.n_rows, nonneg=True))
            for offset, slope in zip(offsets, slopes, strict=True):
                above.append(maxima[-1] >= offset + cp.sum(cp.multiply(slope.T, scores), axis=1))

        def read(weights: Floats) -> Floats:
            duals = np.reshape([dual_value(each) for each in above], self.offsets.shape)
            return np.divide(duals, weights, out=np.zeros_like(duals), where=weights > 0)

        return Form([self.base / unit + sum(maxima)], [definition, *above], read)

    def n_entries(self, n_free: int) -> int:
        dense = super().n_entries(n_free)
        return min(getattr(self.features, "nnz", dense) + self.n_rows, dense)

    @property
    def penalized(self) -> Mask:
        width = self.features.shape[1] + 1
        return np.arange(self.n_variables) % width != width - 1

    def minorant(self, weights: Floats, piece_weights: Floats) -> Minorant:
        rows, flows = _flows(weights, piece_weights)
        by_scores = np.einsum("gpn,gpmn->mn", flows, _at(self.slopes, rows))
        gradient = np.column_stack([self._weighted_sum(by_scores, rows), by_scores.sum(axis=1)])
        constant = np.sum(weights[rows] * self.base[rows]) + np.sum(flows * _at(self.offsets, rows))
        return Minorant(float(constant), gradient.ravel())

    def magnitude(self, weights: Floats, piece_weights: Floats, variables: Mask) -> Minorant:
        rows, flows = _flows(weights, piece_weights)
        weights, gentlest = weights[rows], self._gentlest[rows]
        by_scores = np.einsum("gpn,gpmn->mn", flows, np.abs(_at(self.slopes, rows)))
        # A piece weight is known only to a rounding of 1, however small it is.
        by_scores += weights * np.where(gentlest < np.inf, gentlest, 0.0)
        gradient = np.zeros((self.n_scores, self.features.shape[1] + 1))
        wanted = np.flatnonzero(variables.reshape(gradient.shape)[:, :-1].any(axis=0))
        gradient[:, wanted] = by_scores @ abs(self._features_at(rows, wanted))
        gradient[:, -1] = by_scores.sum(axis=1)
        offsets = np.sum(flows * np.abs(_at(self.offsets, rows)))
        return Minorant(float(weights @ np.abs(self.base[rows]) + offsets), gradient.ravel())

    def least_spread(self, p: Floats | float) -> float:
        rows = slice(None) if isinstance(p, float) else p > 0
        weights = np.full(self.n_rows, p)[rows]
        of_base = float(robust_spread(self.base[rows], weights)[1])
        return min(_SPREAD_OF_SLOPE * _typical(self._gentlest[rows]), of_base or np.inf)

    def exact_weights(self, pieces: Floats | None) -> Floats:
        if pieces is None:
            return np.zeros_like(self.offsets)
        return self._leaders(pieces).astype(np.float64)

    def repair(self, piece_weights: Floats) -> Floats:
        weights = np.clip(piece_weights, 0.0, 1.0)
        weights[np.isnan(weights)] = 0
        if weights.shape[1] > 1:
            weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
        return weights

    def moves(self, weights: Floats, piece_weights: Floats, free: Indices, bold: bool) -> Moves:
        # Usually weight moves between a group's pieces, and none leaves its limits. A bold move
        # scales each piece alone, and then all together to bring them back.
        rows = np.flatnonzero(weights > 0)
        shares = _at(piece_weights, rows)
        movable = (shares > 0 if bold else (shares > 0) & (shares < 1)).any(axis=(0, 1))
        rows, shares = rows[movable], shares.compress(movable, axis=-1)
        tilts = _at(self.slopes, rows)
        curvature = 0.0
        if not bold:
            spare = np.maximum(1 - shares.sum(axis=1, keepdims=True), 0)
            means = np.einsum("gpn,gpmn->gmn", shares, tilts)[:, None]
            curvature = np.einsum("gpn,gpan,gpbn->abn", spare, means, means)
            tilts = tilts - means
        curvature += np.einsum("gpan,gpbn->abn", shares[:, :, None] * tilts, tilts)
        score, feature = np.divmod(free, self.features.shape[1] + 1)
        features = np.setdiff1d(feature, [self.features.shape[1]])
        design = with_ones(self._features_at(rows, features))
        places = score * design.n_columns + np.searchsorted(features, feature)

        def apply(amounts: Floats) -> Floats:
            table = np.zeros(self.n_scores * design.n_columns)
            table[places] = amounts
            scores = design.product(table.reshape(self.n_scores, -1))
            moved = rescaled(shares, 1 + np.einsum("gpmn,mn->gpn", tilts, scores))
            if bold:
                heavy = weights[rows] >= _LIGHT_ROW * weights.max()
                moved /= moved.sum(axis=1)[:, heavy].max(initial=1.0)
            return self.merged(piece_weights, rows, moved)

        return Moves(design.block_gram(weights[rows] * curvature)[np.ix_(places, places)], apply)

    def gradients(self, rows: Indices, piece_weights: Floats, free: Indices) -> Floats:
        by_scores = np.einsum("gpn,gpmn->mn", _at(piece_weights, rows), _at(self.slopes, rows))
        score, feature = np.divmod(free, self.features.shape[1] + 1)
        features = np.setdiff1d(feature, [self.features.shape[1]])
        design = Dense.with_ones(as_numbers(self._features_at(rows, features), "features"))
        return (by_scores[score] * design.columns[np.searchsorted(features, feature)]).T

    def export(self, piece_weights: Floats) -> Floats:
        return piece_weights.reshape(-1, self.n_rows).T

    def adopt(self, table: Any, name: str) -> Floats:
        weights = read_multipliers(table, name, (self.n_rows, self.offsets[..., 0].size))
        return weights.T.reshape(self.offsets.shape)

    @property
    def costs(self) -> RowCosts:
        # Measured. A row costs the interior point more than a linear one, and a pass costs less.
        n_features = self.features.shape[1]
        return RowCosts(400 if n_features > MANY_FEATURES else 1200, 4.0, n_features)

    def sizes(self, p: Floats) -> Sizes:
        lengths = np.sqrt(np.append(p @ self.features**2, 1))
        lengths[lengths == 0] = 1  # a rare feature that the sample missed
        spreads, zeros = self._slope * np.tile(lengths, self.n_scores), np.zeros(self.n_variables)
        return Sizes(zeros, spreads, zeros, spreads, natural_move=self._slope)

    def distances(self, losses: Floats, pieces: Floats, alphas: Floats, mean: bool) -> list[Floats]:
        distance = np.empty(self.n_rows)
        for rows in _stretches(self.n_rows, pieces[..., 0].size):
            distance[rows] = self._distances(rows, losses[rows], pieces[..., rows], alphas, mean)
        distance /= self._leverage
        return [distance]

    def _distances(
        self, rows: slice, losses: Floats, pieces: Floats, alphas: Floats, mean: bool
    ) -> Floats:
        own = self._steepness[..., rows]
        steepness = own / self._slope + 1e-12  # so that a flat piece divides by no zero
        top = pieces.max(axis=1, keepdims=True, initial=0.0)
        on = (pieces == top) & (pieces > 0)
        slope = (steepness * on).max(axis=1, keepdims=True)
        # A piece can overtake the leader, or the leader can fall to zero.
        to_kink = np.where(on, pieces / steepness, (top - pieces) / np.maximum(steepness, slope))
        to_kink = np.where(own > 0, to_kink, np.inf).min(axis=(0, 1))
        distance = to_kink if mean else np.full(len(losses), np.inf)
        for alpha in alphas:
            excess = losses - alpha
            falling = np.minimum(excess / (slope.sum(axis=(0, 1)) + _ALPHA_DRIFT), to_kink)
            by_piece = ((top - pieces - excess) / (steepness + _ALPHA_DRIFT)).min(axis=(0, 1))
            rising = np.minimum(by_piece, -excess / _ALPHA_DRIFT)
            distance = np.minimum(distance, np.where(excess > 0, falling, rising))
        return distance

    def crossed(self, pieces: Floats, piece_weights: Floats) -> Mask:
        return np.any(self._leaders(pieces) != piece_weights, axis=(0, 1))

    def undecided(self, piece_weights: Floats, margin: float) -> Mask:
        return np.any((piece_weights > margin) & (piece_weights < 1 - margin), axis=(0, 1))

    def merged(self, piece_weights: Floats, rows: Indices, own: Floats) -> Floats:
        result = piece_weights.copy()
        result[..., rows] = own
        return result

    def block(
        self, x: Floats, columns: Mask, steps: Floats, centers: Floats, unit: float
    ) -> tuple[LossBlock, Floats]:
        block = (HingeBlock if self.offsets.shape[1] == 1 else PiecewiseBlock)(
            with_ones(self.features),
            self.evaluate(x)[1] / unit,
            self.slopes / unit,
            as_index(np.flatnonzero(columns)),
            steps[columns],
        )
        return block, self.base

    def row_space(self, vectors: list[Floats]) -> tuple[Rotation, Rows] | None:
        if self.n_rows + len(vectors) * self.n_scores > _WORTH_ROTATING * self.features.shape[1]:
            return None
        tables = [vector.reshape(self.n_scores, -1)[:, :-1] for vector in vectors]
        spanned = np.vstack([as_numbers(self.features, "features"), *tables])
        rotation, coordinates = Rotation.spanning(spanned, self.n_scores)
        rotated = PiecewiseRows(coordinates[: self.n_rows], self.base, self.offsets, self.slopes)
        return rotation, rotated

    def constant_rules(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        for scores in self.constant_scores:
            x = np.zeros((self.n_scores, self.features.shape[1] + 1))
            x[:, -1] = scores
            yield x.ravel(), self.evaluate(x)[0], self.base

    def _losses(self, pieces: Floats) -> Floats:
        losses = self.base.copy()
        for group in pieces:
            losses += group.max(axis=0, initial=0.0)
        return losses

    def _leaders(self, pieces: Floats) -> Mask:
        """Mark each group's largest piece, if it is positive."""
        best = pieces > 0
        if pieces.shape[1] > 1:
            best &= pieces == pieces.max(axis=1, keepdims=True)
            taken = best[:, 0].copy()
            for piece in range(1, pieces.shape[1]):  # of tied pieces, the first
                best[:, piece] &= ~taken
                taken |= best[:, piece]
        return best

    def _weighted_sum(self, weights: Floats, rows: Indices | slice) -> Floats:
        """Return ``weights @ features[rows]``, with no copy of dense rows beyond the cache."""
        if isinstance(rows, slice) or not isinstance(self.features, np.ndarray):
            return weights @ self._features_at(rows)
        total = np.zeros((len(weights), self.features.shape[1]))
        for part in _stretches(len(rows), self.features.shape[1]):
            total += weights[:, part] @ self._features_at(rows[part])
        return total

    def _features_at(self, rows: Indices | slice, columns: Indices | None = None) -> Array:
        """Return the features of some rows, or only some of their columns, in sorted order."""
        features = self.features
        if columns is not None and len(columns) < features.shape[1]:
            if isinstance(rows, slice) or not isinstance(features, np.ndarray):
                return features[:, columns][rows]
            return features[rows[:, None], columns]
        return features if isinstance(rows, slice) else backend_of(features).take(features, rows)

    @cached_property
    def _steepness(self) -> Floats:
        """How fast each piece can change with the scores."""
        return np.sqrt(np.einsum("gpmn,gpmn->gpn", self.slopes, self.slopes))

    @cached_property
    def _gentlest(self) -> Floats:
        """Each row's least slope that is not zero, so that no prohibitive action sets a unit."""
        return np.where(self._steepness > 0, self._steepness, np.inf).min(axis=(0, 1))

    @cached_property
    def _slope(self) -> float:
        return _typical(self._gentlest)

    @cached_property
    def _leverage(self) -> Floats:
        """How far each row's scores move with the coefficients, against a typical row's."""
        lengths = 1 + _standard_squares(self.features)
        return np.sqrt(lengths / lengths.mean())


def _stretches(n_rows: int, width: int) -> list[slice]:
    """Cut rows of this many entries into parts whose temporaries stay in the cache."""
    step = _CACHED_ENTRIES // max(width, 1) + 1
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _at(array: Floats, rows: Indices | slice) -> Floats:
    """Return ``array[..., rows]``, with the rows still running along memory."""
    return array if isinstance(rows, slice) else array.take(rows, axis=-1)


def _flows(weights: Floats, piece_weights: Floats) -> tuple[Indices | slice, Floats]:
    """Return the rows that have weight, if they are few, and each of their pieces' weights."""
    used = weights != 0
    rows = np.flatnonzero(used) if np.count_nonzero(used) < len(used) / 4 else slice(None)
    return rows, weights[rows] * _at(piece_weights, rows)


def _typical(slopes: Floats) -> float:
    """Return the median of those that are finite, or 1."""
    finite = slopes[slopes < np.inf]
    return float(lower_median(finite)) if len(finite) else 1.0


def _standard_squares(features: Array) -> Floats:
    """Return each row's squared length, with each column scaled to a mean square of 1."""
    is_dense = isinstance(features, np.ndarray)
    totals = np.einsum("nd,nd->d", features, features) if is_dense else (features**2).sum(axis=0)
    weights = np.divide(features.shape[0], totals, out=np.zeros_like(totals), where=totals > 0)
    if is_dense:
        return np.einsum("nd,nd,d->n", features, features, weights)
    return features**2 @ weights
