"""A point of the interior point method, and Newton's equations at it.

The program has three kinds of pairs. The box's equations hold from the start, and every step keeps
them. The elastic ones are part of the residual::

    box       v - lower, upper - v, for x and the alphas     their multipliers
    elastic   s, t with t - s = the constraint's value       price - floor, penalty - price
    blocks    whatever each block adds

The floor of a price is 0, or minus the penalty for an equality.
"""

from itertools import accumulate, pairwise

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Program
from cvar_opt._solve.interior_point.blocks import equations_of
from cvar_opt._solve.interior_point.equations import BOX_WEIGHT, Pairs, Place
from cvar_opt._solve.interior_point.factor import Solve, factorize
from cvar_opt._solve.interior_point.kinks import Kinks

_START_INSIDE = 0.8  # how far, summed over the variables, the start keeps from the bounds
_MOST_INSIDE = 0.25  # of a narrow box's width, so that the start may lie in its middle half
_FAR_CAP = 10  # the slack beyond which a cap starts cheaper than its given price


class NewtonSystem:
    """Holds the current point. It is factorised once there, and solved twice.

    `unknowns` are the variables (x, then the alphas) followed by the constraints' prices.
    """

    _solve: Solve

    def __init__(self, program: Program) -> None:
        self.program, self.n_x = program, len(program.lower)
        slopes = [block.alpha_slopes for block in program.blocks]
        edges = list(accumulate((each.shape[1] for each in slopes), initial=self.n_x))
        self.n_variables = n = edges[-1]
        n_constraints, sizes = len(program.equal), [(each.n_pairs,) for each in program.blocks]

        self.pairs = Pairs.empty(2 * (n + n_constraints) + sum(size for (size,) in sizes))
        self.box, elastic, *own = self.pairs.split((2, n), (2, n_constraints), *sizes)
        self.elastic = Kinks(elastic)
        self.box.weights[:] = elastic.weights[:] = BOX_WEIGHT / (n + n_constraints)
        self.linear = np.zeros((1 + n_constraints, n))
        self.linear[:, : self.n_x] = program.linear
        self.blocks = []
        for index, ends in enumerate(pairwise(edges)):
            place = Place(own[index], program.couplings[index], slice(*ends), n)
            self.linear[: 1 + program.n_caps, place.alphas] = place.coupling @ slopes[index]
            self.blocks.append(equations_of(program.blocks[index], place))
        self.pairs.weights /= self.pairs.weights.sum()
        self.curved = [block for block in self.blocks if block.is_curved]

        # The objective's price of 1 sits in front of the others, so the prices are one view.
        self.variables, self._all_prices = np.zeros(n), np.ones(1 + n_constraints)
        self.prices = self._all_prices[1:]
        self._block_prices = self._all_prices[: 1 + program.n_caps]
        self.residual, self.step = np.empty(n + n_constraints), np.empty(n + n_constraints)

    def start(self, gap: float, cap_prices: Floats) -> None:
        """Go to a point near x = 0, and near the central path at this duality gap."""
        program, box, elastic = self.program, self.box, self.elastic.pairs
        alphas = np.full(self.n_variables - self.n_x, program.alpha_bound)
        lower, upper = np.append(program.lower, -alphas), np.append(program.upper, alphas)
        margin = _START_INSIDE / self.n_variables
        inside = np.minimum(margin, _MOST_INSIDE * (upper - lower))
        self.variables[:] = variables = np.clip(0, lower + inside, upper - inside)
        box.slacks[:] = variables - lower, upper - variables
        box.multipliers[:] = gap * box.weights / box.slacks

        # The more slack an inequality has, the lower its price starts.
        products, n_caps = gap * elastic.weights[0], program.n_caps
        slack = -(program.constants + self.linear @ variables)[1:]
        least_slack = np.full(len(slack), margin)
        if n_caps:
            least_slack[:n_caps] = products[:n_caps] / cap_prices
            slack[:n_caps] -= _FAR_CAP
            for block, coupling in zip(self.blocks, program.couplings, strict=True):
                slack[:n_caps] -= coupling[1:] @ block.first_values()
        prices = np.minimum(products / np.maximum(slack, least_slack), program.penalty / 2)
        self.prices[:] = prices = np.where(program.equal, 0.0, prices)
        elastic.multipliers[:] = prices + program.penalty * program.equal, program.penalty - prices
        elastic.slacks[:] = products / elastic.multipliers
        for block in self.blocks:
            block.start(self.variables, self._block_prices, gap)

    def update_residual(self) -> float:
        """Store the Lagrangian's gradient and the constraints' errors. Return the objective."""
        gradient = self._all_prices @ self.linear
        gradient += self.box.multipliers[1] - self.box.multipliers[0]
        outputs = self.program.constants + self.linear @ self.variables
        nonlinear = outputs[: len(self._block_prices)]
        for block in self.blocks:
            block.add_residuals(self.variables, self._block_prices, gradient, nonlinear)
        slacks = self.elastic.pairs.slacks
        self.residual[: self.n_variables] = gradient
        self.residual[self.n_variables :] = outputs[1:] + slacks[0] - slacks[1]
        return float(outputs[0])

    def factorize(self) -> None:
        """Linearise at the point of the last `update_residual`."""
        pairs, n, n_x = self.pairs, self.n_variables, self.n_x
        np.divide(pairs.multipliers, pairs.slacks, out=pairs.scaling)
        self.elastic.linearize()
        matrix = np.zeros((len(self.residual),) * 2)
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal[:n] = self.box.scaling[0] + self.box.scaling[1]
        diagonal[n:] = -1 / self.elastic.curvature
        matrix[n:, :n] = self.linear[1:]
        for block in self.blocks:
            block.add_matrix(matrix)
        matrix[n_x:n, n:] = matrix[n:, n_x:n].T
        matrix[:n_x, n_x:] = matrix[n_x:, :n_x].T
        self._solve = factorize(matrix, n)

    def solve(self) -> None:
        """Find the step that clears the residual and follows the pairs' right-hand sides."""
        box, elastic, n = self.box, self.elastic, self.n_variables
        elastic.reduce()
        target = self.residual.copy()
        target[:n] += box.rhs[1] - box.rhs[0]
        target[n:] += elastic.d_weight / elastic.curvature
        for block in self.blocks:
            block.add_rhs(target)

        self.step = step = -self._solve(target)

        d_variables, d_prices = step[:n], step[n:]
        box.d_slacks[0] = d_variables
        np.negative(d_variables, out=box.d_slacks[1])
        np.subtract(box.rhs, box.scaling * box.d_slacks, out=box.d_multipliers)
        elastic.expand_to(d_prices)
        for block in self.blocks:
            block.expand(step)

    def add_second_order(self, fraction: float) -> None:
        """Add to the residual what curved constraints would add over this much of the step."""
        if self.program.n_caps:
            for block in self.blocks:
                block.add_second_order(fraction * self.step, self.residual)

    def cost_of_curvature(self) -> float:
        """Return the price of what curved constraints would add to their values over the step."""
        of_rows = sum(block.cost_of_curvature() for block in self.curved)
        if not self.program.n_caps:
            return of_rows
        added = np.zeros(len(self.residual))
        for block in self.blocks:
            block.add_second_order(self.step, added)
        return of_rows + float(added[self.n_variables :] @ self.prices)

    def move(self, primal: float, dual: float) -> None:
        """Take the step, with these lengths. The pairs' steps are overwritten."""
        pairs, n = self.pairs, self.n_variables
        self.variables += primal * self.step[:n]
        self.prices += dual * self.step[n:]
        pairs.slacks += np.multiply(primal, pairs.d_slacks, out=pairs.d_slacks)
        pairs.multipliers += np.multiply(dual, pairs.d_multipliers, out=pairs.d_multipliers)

    def save(self) -> tuple[Floats, Floats, Floats]:
        """Return a copy of the point."""
        return self.variables.copy(), self.prices.copy(), self.pairs.table[:2].copy()

    def restore(self, point: tuple[Floats, Floats, Floats]) -> None:
        """Go back to a point from `save`."""
        self.variables[:], self.prices[:], self.pairs.table[:2] = point
