"""The directions in x along which a row's sum of maxima is curved: see `sum_of_maxima.py`.

They are the slopes of its deviations, stack by stack, and then the `slope` of the whole loss.
`update` finds them from the stacks' last `linearize`, and keeps them stored as the pieces' are.
"""

import numpy as np

from cvar_opt._data.rows.backend import Array
from cvar_opt._model.standard_form.slopes import MatrixSlopes, ScoreSlopes, Slopes
from cvar_opt._solve.interior_point.maxima import Maxima


class ScoreDirections(ScoreSlopes):
    """Of a single stack, whose first pieces are zero."""

    def __init__(self, slopes: ScoreSlopes, stack: Maxima) -> None:
        n_scores, n_deviations, n_rows = slopes.table.shape
        super().__init__(slopes.scores, np.empty((n_scores, n_deviations + 1, n_rows)))
        self.slope, self._stack = ScoreSlopes(slopes.scores, self.table[:, -1:]), stack
        by_piece = slopes.table.reshape(n_scores, -1, *stack.inverse.shape).swapaxes(0, 1)
        self._pieces = [None, *by_piece]

    def update(self) -> None:
        deviations, means = self._stack.deviations(self._pieces)
        slope = means if means.shape[1] == 1 else means.sum(axis=1, keepdims=True)
        np.concatenate([*deviations, slope], axis=1, out=self.table)


class MatrixDirections(MatrixSlopes):
    """Of stacks of one maximum each, all of whose pieces have the same places."""

    slope: MatrixSlopes

    def __init__(self, slopes: MatrixSlopes, stacks: list[Maxima]) -> None:
        super().__init__([], [], slopes.n_variables)
        self._stacks, self._pieces, self._stack_places = stacks, [], []
        start = 0
        for stack in stacks:
            stop = start + len(stack.pairs.slacks)
            self._pieces.append(slopes.matrices[start:stop])
            self._stack_places.append(slopes.places[start])
            self.places += slopes.places[start + 1 : stop]
            start = stop
        self.places.append(slice(self.n_variables))

    def update(self) -> None:
        self.matrices, means = [], []
        for stack, pieces in zip(self._stacks, self._pieces, strict=True):
            deviations, mean = stack.deviations(pieces)
            self.matrices += deviations
            means.append(mean)
        self.matrices.append(self._sum_of(means))
        self.slope = MatrixSlopes(self.matrices[-1:], self.places[-1:], self.n_variables)

    def _sum_of(self, by_stack: list[Array]) -> Array:
        """Add up a matrix on each stack's variables into one on all variables."""
        if isinstance(by_stack[0], np.ndarray):
            matrix = np.zeros((self.n_variables, by_stack[0].shape[1]))
            for own, places in zip(by_stack, self._stack_places, strict=True):
                matrix[places] += own
            return matrix
        from scipy import sparse

        identity = sparse.eye_array(self.n_variables, format="csc")
        return identity[:, np.r_[tuple(self._stack_places)]] @ sparse.vstack(by_stack, format="csc")


def directions_of(slopes: Slopes, stacks: list[Maxima]) -> ScoreDirections | MatrixDirections:
    """Return the directions of the pieces that have these slopes."""
    if isinstance(slopes, ScoreSlopes):
        return ScoreDirections(slopes, *stacks)
    assert isinstance(slopes, MatrixSlopes)
    return MatrixDirections(slopes, stacks)
