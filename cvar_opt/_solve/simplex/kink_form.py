"""A piecewise linear `Program` as the kernel takes it, and the way back.

The kernel minimises ``cost @ x + weights @ max(x @ columns + offsets, 0)`` over a box. Its rows are
the scenarios, then the *bends*, which are kinks in single variables, and last the constraints,
which are exact penalties. Its variables are the program's, then helpers, and last the alphas.

A cap is a linear row, so a bend under a cap enters it through a helper ``t >= max(bend, 0)``.
"""

from typing import NamedTuple, cast

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Program, Result, Status
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock, TailResult

_ROWS_FOR_STEEPNESS = 64  # it is wanted only to within a factor of a hundred
_PENALTY = 1e6  # times the objective's steepest slope: over any price but that of a clash


class _Placed(NamedTuple):
    """A block, with its rows and its own variables: alphas, or helpers."""

    block: TailBlock
    coupling: Floats
    rows: slice
    own: slice


class KinkForm:
    """The kernel's arrays. `by_variable` has the costs, both bounds and the point, in four rows."""

    def __init__(self, program: Program, start: Floats) -> None:
        self.program, self.n_own = program, len(start)
        self._place_blocks()
        n_constraints, (self._equal,) = len(program.equal), program.equal.nonzero()
        n_rows = self._first_constraint + n_constraints + len(self._equal)
        self._constraints = slice(self._first_constraint, self._first_constraint + n_constraints)
        self._other_sides = slice(self._constraints.stop, n_rows)

        n_variables = self._n_x + self.n_alphas
        self.columns = np.zeros((n_variables, max(n_rows, 1)))
        self.offsets, self.weights = np.zeros((2, max(n_rows, 1)))
        self.by_variable = np.zeros((4, n_variables))
        for row, values in enumerate((program.linear[0], program.lower, program.upper, start)):
            self.by_variable[row, : self.n_own] = values
        self.by_variable[1, self._n_x :], self.by_variable[2, self.n_own :] = -np.inf, np.inf
        self.columns[: self.n_own, self._constraints] = program.linear[1:].T
        for placed in self._placed:
            (self._add_tails if placed.block.of_scenarios else self._add_bends)(placed)
        self._add_penalties()

    def read(self, status: Status, shares: Floats, excess: Floats, steps: int) -> Result:
        """Return the result, from each row's multiplier over its weight, and its value."""
        x = self.by_variable[3, : self.n_own]
        net = shares[self._constraints].copy()
        net[self._equal] -= shares[self._other_sides]
        prices = self.weights[self._constraints] * net
        blocks = tuple(self._read_block(each, shares, excess, prices) for each in self._placed)
        # A vertex is on its bounds exactly, so no price would move it off them.
        held = np.where(x == self.by_variable[1:3, : self.n_own], np.inf, 0.0)
        return Result(status, x, prices, held, blocks, [], steps)

    def _place_blocks(self) -> None:
        blocks = cast(tuple[TailBlock, ...], self.program.blocks)
        pairs = list(zip(blocks, self.program.couplings, strict=True))
        self.n_scenarios = sum(block.limits.size for block in blocks if block.of_scenarios)
        n_helpers = [block.limits.size * bool(np.count_nonzero(by[1:])) for block, by in pairs]
        self._n_x, self._placed = self.n_own + sum(n_helpers), list[_Placed]()
        scenario, bend, helper, alpha = 0, self.n_scenarios, self.n_own, self._n_x
        for (block, coupling), count in zip(pairs, n_helpers, strict=True):
            if block.of_scenarios:
                rows = slice(scenario, scenario := scenario + block.limits.size)
                own = slice(alpha, alpha := alpha + int(np.count_nonzero(block.moving)))
            else:
                rows = slice(bend, bend := bend + block.limits.size)
                own = slice(helper, helper := helper + count)
            self._placed.append(_Placed(block, coupling, rows, own))
        self._first_constraint, self.n_alphas = bend, alpha - self._n_x

    def _add_tails(self, placed: _Placed) -> None:
        block, loss, alpha = placed.block, cast(LinearBlock, placed.block.loss), placed.own.start
        n_rows = block.limits.shape[1]
        for tail, weight in enumerate(placed.coupling[0, :-1].tolist()):
            rows = slice(first := placed.rows.start + tail * n_rows, first + n_rows)
            loss.design.write_by_column(self.columns[:, rows], loss.variables)
            self.offsets[rows], self.weights[rows] = block.excess[tail], weight * block.limits[tail]
            if block.moving[tail]:
                self.columns[alpha, rows] = -1
                self.by_variable[0, alpha] = weight * block.remainders[tail]
                alpha += 1

    def _add_bends(self, placed: _Placed) -> None:
        block, rows, helpers = placed.block, placed.rows, placed.own
        variables, slopes = block.loss.variables, placed.coupling[:, :1] * block.limits
        cast(LinearBlock, block.loss).design.write_by_column(self.columns[:, rows], variables)
        self.offsets[rows] = block.excess[0]
        if helpers.start == helpers.stop:
            self.weights[rows] = slopes[0]
            return
        np.fill_diagonal(self.columns[helpers, rows], -1)
        self.columns[helpers, self._constraints][:, : self.program.n_caps] = slopes[1:].T
        self.by_variable[0, helpers] = slopes[0]
        self.by_variable[3, helpers] = np.maximum(self.by_variable[3, variables] + block.excess, 0)

    def _add_penalties(self) -> None:
        """An equality is two constraints, so that a redundant one can be slack, with no price."""
        program, rows, equal = self.program, self._constraints, self._equal
        matrix, errors = self.columns[:, rows], program.constants[1:]
        if program.penalty < np.inf:
            penalties = np.full(len(errors), program.penalty)
        else:
            sizes = np.abs(matrix).max(axis=0)
            penalties = _PENALTY * self._steepness() / np.where(sizes > 0, sizes, 1)
        self.offsets[rows], self.weights[rows] = errors, penalties
        rows = self._other_sides
        self.columns[:, rows] = -matrix[:, equal]
        self.offsets[rows], self.weights[rows] = -errors[equal], penalties[equal]
        for block, coupling, rows, helpers in self._placed:
            if not block.of_scenarios and helpers.start < helpers.stop:
                # More than all that a helper could gain by falling short of its bend.
                price = coupling[0, 0] + penalties[: program.n_caps] @ coupling[1:, 0]
                self.weights[rows] = 2 * price * block.limits[0]

    def _steepness(self) -> float:
        """Return about the largest slope that the objective can have."""
        slope = float(np.abs(self.program.linear[0]).max())
        for block, coupling, rows, own in self._placed:
            entries = self.columns[: self.n_own, rows][:, :_ROWS_FOR_STEEPNESS]
            has_alphas = block.of_scenarios and own.start < own.stop
            by_tail = block.remainders if has_alphas else block.limits.max(axis=1)
            slope += coupling[0, :-1] @ by_tail * np.abs(entries).max()
        return slope or 1.0

    def _read_block(
        self, placed: _Placed, shares: Floats, excess: Floats, prices: Floats
    ) -> TailResult:
        block, coupling, rows, own = placed
        shape, point = block.limits.shape, self.by_variable[3]
        shares, excess = shares[rows].reshape(shape), excess[rows].reshape(shape)
        alphas = np.zeros(shape[0])
        if block.of_scenarios:
            alphas[block.moving] = point[own]
        elif own.start < own.stop:
            price = coupling[0, 0] + prices[: self.program.n_caps] @ coupling[1:, 0]
            shares = np.minimum(self.weights[rows] * shares / (price or 1) / block.limits, 1)
            excess = block.excess + point[block.loss.variables]
        # A vertex is on its kinks exactly, as on its bounds.
        return TailResult(alphas, excess, shares, np.full((shape[0], 1), np.inf), None)
