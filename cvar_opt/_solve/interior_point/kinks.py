"""Newton's equations for a maximum of two pieces, solved in closed form.

``t = max(e, 0)`` has two pairs: the slacks ``t - e`` and ``t``, whose multipliers ``q`` and
``w - q`` sum to the weight w that the maximum has in the Lagrangian. Eliminating them gives::

    d t = on * d e + inverse * (sum(rhs) - d w)
    d q = curvature * d e + on * d w + (a part from the right-hand sides)

where `inverse` is 1 over the sum of the two scalings. So to the rest of the program the maximum
looks like a smooth function with the slope `on` and a known curvature.
"""

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._solve.interior_point.equations import Pairs


class Kinks:
    """Many such maxima, whose two pairs lie along the first axis of `pairs`."""

    inverse: Floats
    on: Floats
    off: Floats
    curvature: Floats
    d_maximum: Floats
    d_weight: Floats

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        self._scaling, self._rhs = tuple(pairs.scaling), tuple(pairs.rhs)
        self._d_slacks, self._d_multipliers = tuple(pairs.d_slacks), tuple(pairs.d_multipliers)

    def center(self, excess: Floats, weights: Floats, products: Floats) -> None:
        """Put the pairs exactly on the central path, with each ``s z`` equal to `products`."""
        mu = products / weights  # 1 / mu is the sum of 1 / s over the two slacks
        smaller = mu + 2 * mu**2 / (np.sqrt(excess**2 + 4 * mu**2) + np.abs(excess))
        self.pairs.slacks[0] = smaller + np.maximum(-excess, 0)
        self.pairs.slacks[1] = smaller + np.maximum(excess, 0)
        np.divide(products, self.pairs.slacks, out=self.pairs.multipliers)

    def linearize(self) -> None:
        """Find the slope and the curvature from the pairs' scalings."""
        first, second = self._scaling
        self.inverse = 1 / (first + second)
        self.on, self.off = first * self.inverse, second * self.inverse
        self.curvature = second * self.on

    def reduce(self) -> None:
        """Find the steps in t and in q that the right-hand sides cause if e and w stay put."""
        first, second = self._rhs
        self.d_maximum = (first + second) * self.inverse
        self.d_weight = first * self.off - second * self.on

    def expand(self, d_excess: Floats, d_total: Floats | None = None) -> None:
        """Write the pairs' steps, given that in e and, if it moves, that in w."""
        (d_first, d_second), (d_on, d_off) = self._d_slacks, self._d_multipliers
        np.multiply(self.curvature, d_excess, out=d_on)
        d_on += self.d_weight
        d_maximum = self.d_maximum
        if d_total is None:
            np.negative(d_on, out=d_off)
        else:
            d_maximum = d_maximum - self.inverse * d_total
            np.multiply(self.off, d_total, out=d_off)
            d_off -= d_on
            d_on += self.on * d_total
        np.subtract(d_maximum, np.multiply(self.off, d_excess, out=d_first), out=d_first)
        np.add(d_maximum, np.multiply(self.on, d_excess, out=d_second), out=d_second)

    def expand_to(self, d_weight: Floats) -> None:
        """Write the pairs' steps, given that in q while w stays put."""
        self.expand((d_weight - self.d_weight) / self.curvature)
        self._d_multipliers[0][...], self._d_multipliers[1][...] = d_weight, -d_weight
