"""What a loss that is not linear offers besides `Rows`: the multipliers of its pieces."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import read_multipliers
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.parts import Minorant, Moves, dual_value
from cvar_opt._model.losses.rotation import Rotation
from cvar_opt._model.standard_form.tails import TailBlock


class NonlinearRows(Rows):
    """Convex functions of a few linear pieces for each row, on the host.

    `pieces` are the pieces' values at a point, and `piece_weights` are the multipliers that turn
    the loss into a linear function below it. Both have the shape `piece_shape`, with rows last.
    """

    backend = HOST
    is_affine = False
    is_one_hinge = False  # whether each row has a single kink, and `as_hinges` can write it

    @property
    @abstractmethod
    def piece_shape(self) -> tuple[int, ...]:
        """The shape of the pieces."""

    # For the judge.

    @abstractmethod
    def exact_weights(self, pieces: Floats) -> Floats:
        """Return the piece weights that are exact at these pieces."""

    @abstractmethod
    def repair(self, piece_weights: Floats) -> Floats:
        """Return valid piece weights near these."""

    @abstractmethod
    def moves(self, weights: Floats, piece_weights: Floats, free: Indices, rescale: bool) -> Moves:
        """Return how the piece weights can move the gradient of ``weights @ losses``."""

    def leeway(self, weights: Floats, variables: Mask) -> Floats | float:
        """See `Term.leeway`."""
        return 0.0

    def export(self, piece_weights: Floats) -> Floats:
        """Return piece weights as users see them, with a row for each loss."""
        return piece_weights.reshape(-1, self.n_rows).T

    def adopt(self, table: Any, name: str) -> Floats:
        """Undo `export`."""
        shape = self.n_rows, math.prod(self.piece_shape[:-1])
        return read_multipliers(table, name, shape).T.reshape(self.piece_shape)

    # For screening.

    @abstractmethod
    def distances(self, losses: Floats, pieces: Floats, alphas: Floats, mean: bool) -> Floats:
        """Return how far each row is from a change of sides, in the units of the losses.

        The sides are those of the tails at `alphas`, and those of the pieces that count: in a tail,
        or everywhere if a `mean` is taken. A band keeps the closest rows. It keeps all whose
        distance is negative: they count and are curved, so cannot be frozen.
        """

    def crossed(self, pieces: Floats, piece_weights: Floats) -> Mask | None:
        """Return the rows for which these piece weights are not exact, or None if none can be."""
        return None

    def undecided(self, piece_weights: Floats, margin: float) -> Mask | None:
        """Return the rows with a piece weight that is `margin` or more from both 0 and 1.

        Return None if a band does as well where many rows are undecided.
        """
        return on_kinks(piece_weights, margin)

    def row_space(self, vectors: list[Floats]) -> tuple[Rotation, Rows] | None:
        """Return a smaller basis that spans these rows and vectors, and the rows in it."""
        return None

    def constant_rules(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield points that ignore the features: x, the losses, and a floor under any losses."""
        return iter(())

    def as_hinges(self, p: Floats) -> tuple[Minorant, TailBlock, Callable[[Floats], Floats]]:
        """Write the mean loss as a line plus a block, with the way from shares to piece weights."""
        raise NotImplementedError

    def _weights_from_duals(self, constraints: list[Any], weights: Floats) -> Floats:
        """Return piece weights, from a CVXPY constraint on each piece and the rows' weights."""
        duals = np.reshape([dual_value(each) for each in constraints], self.piece_shape)
        return np.divide(duals, weights, out=np.zeros_like(duals), where=weights > 0)


def on_kinks(shares: Floats, margin: float) -> Mask:
    """Mark the rows with a share that is over `margin` from both 0 and 1."""
    is_between = (shares > margin) & (shares < 1 - margin)
    return np.logical_or.reduce(is_between, axis=tuple(range(shares.ndim - 1)))


def merged(piece_weights: Floats, rows: Indices, own: Floats) -> Floats:
    """Return piece weights with those of some rows replaced."""
    result = piece_weights.copy()
    result[..., rows] = own
    return result


def keep_first(marks: Mask) -> None:
    """Of the marked pieces along the first axis, which tie, leave only the first one marked."""
    taken = marks[0].copy()
    for mark in marks[1:]:
        mark &= ~taken
        taken |= mark
