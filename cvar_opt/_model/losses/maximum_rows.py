"""The rows of a sum of maxima of linear losses."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.inputs.checks import as_numbers
from cvar_opt._data.matrices.choice import is_crowded
from cvar_opt._data.rows.backend import Focus
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.weights import RowWeights
from cvar_opt._data.types import Floats, Indices, Mask, as_index
from cvar_opt._model.losses.groups import Groups
from cvar_opt._model.losses.linear_rows import LinearRows
from cvar_opt._model.losses.nonlinear import NonlinearRows, keep_first, merged, on_kinks
from cvar_opt._model.losses.parts import (
    Form,
    Minorant,
    Moves,
    Net,
    RowCosts,
    Sizes,
    rescaled,
)
from cvar_opt._model.standard_form.losses import MaximaBlock
from cvar_opt._model.standard_form.slopes import MatrixSlopes
from cvar_opt._model.standard_form.tails import LossBlock


class MaximumRows(NonlinearRows):
    """The sum over groups of the largest of their linear `parts`, which are on the host.

    Pieces and piece weights have shape (parts, n). A group's piece weights are shares that sum to
    1, and any such mean of its pieces is below their maximum.
    """

    # A hinge's cost for a row, and a linear loss's margin.
    costs = RowCosts(direct_rows=1200, margin=5.5)

    def __init__(self, parts: Iterable[LinearRows], groups: Groups) -> None:
        self.parts, self.groups = tuple(parts), groups
        self.n_rows, self.n_variables = self.parts[0].n_rows, self.parts[0].n_variables

    @property
    def piece_shape(self) -> tuple[int, ...]:
        return len(self.parts), self.n_rows

    def evaluate(self, x: Floats) -> tuple[Floats, Floats]:
        pieces = np.array([part.evaluate(x)[0] for part in self.parts])
        return self.groups.maxima(pieces).sum(axis=0), pieces

    def take(self, rows: Indices) -> "MaximumRows":
        return MaximumRows((part.take(rows) for part in self.parts), self.groups)

    def recession(self) -> "MaximumRows":
        return MaximumRows((part.recession() for part in self.parts), self.groups)

    def in_units(self, units: Floats) -> "MaximumRows":
        return MaximumRows((part.in_units(units) for part in self.parts), self.groups)

    def placed(self, places: Indices, n_variables: int) -> "MaximumRows":
        parts = (part.placed(places[part.places], n_variables) for part in self.parts)
        return MaximumRows(parts, self.groups)

    def to_cvxpy(self, x: Any, unit: float, center: float) -> Form:
        import cvxpy as cp

        maxima = [cp.Variable(self.n_rows) for _ in self.groups.slices]
        above = [
            maxima[group] >= part.to_cvxpy(x, unit, 0.0 if group else center).values[0]
            for part, group in zip(self.parts, self.groups.owners, strict=True)
        ]
        read = partial(self._weights_from_duals, above)
        return Form([sum(maxima[1:], maxima[0])], list(above), read)

    def n_entries(self, n_free: int) -> int:
        return sum(part.n_entries(n_free) + self.n_rows for part in self.parts)

    def minorant(self, weights: Floats, piece_weights: Floats) -> Minorant:
        found = []
        for part, flows in zip(self.parts, weights * piece_weights, strict=True):
            rows = HOST.focus(flows != 0)
            found.append(part.weighted(RowWeights(HOST, self.n_rows, flows[rows], rows)))
        return _added(found)

    def magnitude(self, weights: Floats, piece_weights: Floats, variables: Mask) -> Minorant:
        pairs = zip(self.parts, weights * piece_weights, strict=True)
        return _added([part.magnitude(flows, None, variables) for part, flows in pairs])

    def sensitivity(self, weights: Floats, rows: Focus, net: Net) -> tuple[Floats, float]:
        # Each group's gentlest piece counts, so that a steep penalty that is off widens no test.
        found = np.array([np.append(*each.sensitivity(weights, rows, net)) for each in self.parts])
        gentlest = -self.groups.maxima(np.where(found > 0, -found, -np.inf))
        total = gentlest.sum(axis=0, where=gentlest < np.inf)
        return total[:-1], float(total[-1])

    def exact_weights(self, pieces: Floats) -> Floats:
        leaders = self.groups.shortfalls(pieces) == 0
        for own in self.groups.slices:
            keep_first(leaders[own])
        return leaders.astype(np.float64)

    def repair(self, piece_weights: Floats) -> Floats:
        weights = np.minimum(np.fmax(piece_weights, 0.0), 1.0)  # fmax takes NaN to zero
        weights[self.groups.starts] += self.groups.sums(weights) == 0
        return self.groups.shares(weights)

    def moves(self, weights: Floats, piece_weights: Floats, free: Indices, rescale: bool) -> Moves:
        # Weight moves between a group's pieces, each in proportion to its own share.
        rows = np.flatnonzero((weights > 0) & on_kinks(piece_weights, 0.0))
        shares = piece_weights[:, rows]
        deviations = np.array([part.gradients(rows, None, free) for part in self.parts])
        deviations -= self.groups.sums(shares[..., None] * deviations)[self.groups.owners]
        root = (np.sqrt(weights[rows] * shares)[..., None] * deviations).reshape(-1, len(free))

        def apply(amounts: Floats) -> Floats:
            return merged(piece_weights, rows, rescaled(shares, 1 + deviations @ amounts))

        return Moves(root.T @ root, apply)

    def gradients(self, rows: Indices, piece_weights: Floats, free: Indices) -> Floats:
        total = np.zeros((len(rows), len(free)))
        for part, shares in zip(self.parts, piece_weights[:, rows], strict=True):
            total += shares[:, None] * part.gradients(rows, None, free)
        return total

    def sizes(self, p: Floats) -> Sizes:
        sizes, common = [part.sizes(p) for part in self.parts], self._common
        rest = np.abs(np.array([each.centers for each in sizes]) - common[self.groups.owners])
        slopes = self.groups.maxima(rest + [each.spreads for each in sizes])
        return Sizes.exact(common.sum(axis=0), slopes.sum(axis=0))

    def local_sizes(self, x: Floats, alpha: float, slopes: Floats) -> tuple[Floats, Floats]:
        return self._common.sum(axis=0), slopes

    @cached_property
    def _common(self) -> Floats:
        """For each group and variable, the slope that all the pieces have on all the rows."""
        ends = np.array([part.column_ranges() for part in self.parts])
        least, most = -self.groups.maxima(-ends[:, 0]), self.groups.maxima(ends[:, 1])
        return np.asarray(np.clip(0, least, most))

    def distances(self, losses: Floats, pieces: Floats, alphas: Floats, mean: bool) -> Floats:
        behind = np.where(self.exact_weights(pieces) > 0, np.inf, self.groups.shortfalls(pieces))
        to_kink = behind.min(axis=0)
        distance = to_kink if mean else np.full(self.n_rows, np.inf)
        for alpha in alphas:
            own = np.where(losses > alpha, np.minimum(losses - alpha, to_kink), alpha - losses)
            distance = np.minimum(distance, own)
        return distance

    def crossed(self, pieces: Floats, piece_weights: Floats) -> Mask:
        return np.any((self.groups.shortfalls(pieces) > 0) & (piece_weights > 0), axis=0)

    def block(
        self, x: Floats, columns: Mask, steps: Floats, centers: Floats, unit: float
    ) -> tuple[LossBlock, Floats]:
        groups, (losses, pieces) = self.groups, self.evaluate(x)
        sizes = np.array([part.column_sizes() * columns for part in self.parts])
        used, matrices, places = groups.maxima(sizes) > 0, [], []
        for part, group in zip(self.parts, groups.owners, strict=True):
            matrix = part.by_variable(used[group], steps / unit)
            if centers.any():
                shift = (self._common[group] * steps / unit)[used[group]]
                matrix = matrix - shift if shift.any() else matrix
            matrices.append(matrix)
            places.append(as_index(np.flatnonzero(used[group, columns])))
        if any(isinstance(each, np.ndarray) or is_crowded(each) for each in matrices):
            matrices = [np.asfortranarray(as_numbers(each, "losses")) for each in matrices]
        slopes = MatrixSlopes([each.T for each in matrices], places, int(columns.sum()))
        stacks = [(count, 1) for count in groups.counts.tolist()]
        offsets = -groups.shortfalls(pieces) / unit
        return MaximaBlock(stacks, offsets, slopes, np.arange(len(offsets))), losses

    def stored(self) -> dict[str, Any]:
        pieces = [part.stored()["groups"][0][0] for part in self.parts]
        return {"curve": "max", "groups": [pieces[own] for own in self.groups.slices]}


def _added(minorants: list[Minorant]) -> Minorant:
    gradient = np.sum([each.gradient for each in minorants], axis=0)
    return Minorant(sum(each.constant for each in minorants), gradient)
