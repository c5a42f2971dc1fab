"""A sparse credit book: the most margin under caps on the CVaR of the book and its two sectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from benchmarks.speed.arrays import Floats
from cvar_opt import Problem, cvar

_MARKET, _SECTOR, _OWN = 0.39, 0.28, 0.877  # the loadings of an obligor's standard normal credit
_CAP_SHARES = 0.5, 0.45, 0.55  # of the CVaR when every loan is held in full
_DRAWS_AT_A_TIME = 2**22


@dataclass(frozen=True)
class Book:
    """Maximise ``margins @ x`` over 0 <= x <= 1, with the CVaR of each part at most its cap."""

    parts: tuple[Any, ...]  # CSR losses: the whole book's, then each sector's
    margins: Floats
    caps: tuple[float, ...]
    beta: float

    @property
    def table(self) -> Any:
        """The large input."""
        return self.parts[0]

    def problem(self) -> Problem:
        """Return the work as a `Problem`."""
        from cvar_opt.terms import CVaR, Linear  # --against imports this beside a release without

        caps = [
            CVaR(part, self.beta) <= cap for part, cap in zip(self.parts, self.caps, strict=True)
        ]
        return Problem.from_terms(Linear(-self.margins), caps, lower=0.0, upper=1.0)


def credit_book(n_rows: int, n_obligors: int, beta: float = 0.99) -> Book:
    """Draw defaults from a Gaussian copula with a market factor and two sector factors."""
    rng = np.random.default_rng(0)
    chances = np.exp(rng.uniform(np.log(2e-4), np.log(0.02), n_obligors))
    sizes, sectors = rng.lognormal(0, 1, n_obligors), np.arange(n_obligors) % 2
    margins = sizes * (chances * rng.uniform(1.2, 3, n_obligors) + 0.002 * rng.random(n_obligors))
    common = _MARKET * rng.normal(size=(n_rows, 1)) + _SECTOR * rng.normal(size=(n_rows, 2))
    defaults = []
    for rows in np.array_split(common, n_rows * n_obligors // _DRAWS_AT_A_TIME + 1):
        credit = rows[:, sectors] + _OWN * rng.standard_normal((len(rows), n_obligors))
        defaults.append(sparse.csr_array(credit < special.ndtri(chances)))
    whole = sparse.vstack(defaults, format="csr")
    exposures = sizes, sizes * (sectors == 0), sizes * (sectors == 1)
    parts = tuple((whole @ sparse.diags_array(each)).sorted_indices() for each in exposures)
    held = (cvar(part.sum(axis=1), beta) for part in parts)
    return Book(parts, margins, tuple(np.multiply(_CAP_SHARES, list(held)).tolist()), beta)
