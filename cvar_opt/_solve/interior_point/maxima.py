"""Newton's equations for many maxima of k pieces, solved in closed form.

``t = max(u_0, ..., u_k-1)`` has a pair for each piece: the slack ``t - u_j``, and a multiplier z_j.
The multipliers sum to the weight w that the maximum has in the Lagrangian. With D for the pairs'
scalings and h for their right-hand sides, Newton's equations are::

    d z_j = h_j - D_j (d t - d u_j),        sum(d z) = d w

Any two of these equations add up to one of the same form, in which the D, the h and the d z are
summed, and d u is the mean weighted by D. So merge piece 1 into piece 0, then piece 2 into the
result, and so on. Write D and h with no index for the sums over the pieces before j, and call
``e_j = u_j - (the mean of those pieces)`` the deviation of piece j. Each merge is then the maximum
of two pieces in `kinks.py`::

    on = D_j / (D + D_j),    off = D / (D + D_j),    curvature = D * on

    flow_j = curvature * d e_j + (off * h_j - on * h)
    d z_j  = flow_j + on * (the step in the merged multiplier)

The last merge leaves one pair, whose multiplier is w. So, with `inverse` for 1 over the sum of all
D, and the mean taken over all pieces::

    d t                    = mean of d u + inverse * (sum(h) - d w)
    sum(d z_j * slope u_j) = sum(flow_j * slope e_j) + d w * (mean of the slopes)

To the rest of the program, the maximum looks like a smooth function. Its gradient is the mean of
the slopes, and its Hessian is the sum of ``curvature * outer(slope e_j, slope e_j)``. This is the
LDL factorisation of the pieces' Schur complement. It is a sum of squares, so nothing cancels, and
no step is multiplied by the vast D of a piece that leads alone.
"""

from collections.abc import Sequence

import numpy as np

from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats
from cvar_opt._solve.interior_point.equations import Pairs


class Maxima:
    """A stack of maxima, whose `pairs` have shape (k, maxima, n).

    Each deviation's curvature, flow and step lie in `by_deviation`, of shape (3, k - 1, maxima, n),
    and `inverse` and `d_maximum` in `by_maximum`, of shape (2, maxima, n). The caller lends both,
    so that it can use those of all its stacks at once.
    """

    def __init__(self, pairs: Pairs, by_deviation: Floats, by_maximum: Floats) -> None:
        self.pairs = pairs
        self.inverse, self.d_maximum = by_maximum
        # Lists, as on a band of a few hundred rows the time to index an array counts.
        self.curvatures, self.flows, self.d_deviations = map(list, by_deviation)
        self.on, self.off = map(list, np.empty_like(by_deviation[:2]))
        self._scaling, self._rhs = list(pairs.scaling), list(pairs.rhs)
        self._d_slacks, self._d_multipliers = list(pairs.d_slacks), list(pairs.d_multipliers)

    def linearize(self) -> None:
        """Find each merge's shares and curvature from the pairs' scalings."""
        before = self._scaling[0]
        for j, scaling in enumerate(self._scaling[1:]):
            merged = before + scaling
            np.divide(scaling, merged, out=self.on[j])
            np.divide(before, merged, out=self.off[j])
            np.multiply(before, self.on[j], out=self.curvatures[j])
            before = merged
        np.divide(1.0, before, out=self.inverse)

    def deviations(self, slopes: Sequence[Array | None]) -> tuple[list[Array], Array]:
        """Return the slopes of the deviations, and the mean of all the pieces' slopes.

        Each piece's slopes broadcast with (maxima, n). The first may be None, for zeros.
        """
        mean: Array = slopes[0]
        deviations = []
        for slope, on, off in zip(slopes[1:], self.on, self.off, strict=True):
            deviations.append(slope if mean is None else slope - mean)
            mean = slope * on if mean is None else slope * on + mean * off
        return deviations, mean

    def reduce(self) -> None:
        """Find the flows and the step in t that the right-hand sides cause if u and w stay put."""
        before = self._rhs[0]
        for j, rhs in enumerate(self._rhs[1:]):
            np.subtract(self.off[j] * rhs, self.on[j] * before, out=self.flows[j])
            before = before + rhs
        np.multiply(before, self.inverse, out=self.d_maximum)

    def expand(self, d_weights: Floats) -> None:
        """Write the pairs' steps, given those in the deviations and in w, by undoing each merge."""
        # The first pair holds the steps of the merged one, until it is all that is left of that.
        d_slack, d_multiplier = self._d_slacks[0], self._d_multipliers[0]
        np.subtract(self.d_maximum, self.inverse * d_weights, out=d_slack)
        d_multiplier[:] = d_weights
        for j in reversed(range(len(self.on))):
            on, off, d_deviation = self.on[j], self.off[j], self.d_deviations[j]
            flow = self.curvatures[j] * d_deviation
            flow += self.flows[j]
            np.subtract(d_slack, off * d_deviation, out=self._d_slacks[j + 1])
            np.add(flow, on * d_multiplier, out=self._d_multipliers[j + 1])
            d_slack += on * d_deviation
            d_multiplier *= off
            d_multiplier -= flow
