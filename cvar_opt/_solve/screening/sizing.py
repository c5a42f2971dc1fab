"""How large to make samples and bands. These figures affect speed alone, never the answer.

The optimum of a sample with 1 / r of the rows misplaces about ``sqrt(r * d * m)`` rows of the
whole, for d free variables and m rows in play. A band a few times that size holds nearly all.
"""

import math
from dataclasses import dataclass

import numpy as np

from cvar_opt._certify.judge import Verdict
from cvar_opt._model.model import Model
from cvar_opt._model.terms.scenario_term import Profile
from cvar_opt._solve.screening.columns import screenable
from cvar_opt._solve.screening.subspace import is_isotropic
from cvar_opt._solve.settings import Settings


@dataclass(frozen=True)
class Sizer:
    """The sizes for one term that has rows."""

    profile: Profile
    isotropic: bool  # whether the problem looks the same in any basis of the term's features
    settings: Settings

    @property
    def is_tall(self) -> bool:
        """Whether there are enough rows for an extra, narrower round to pay."""
        return self.profile.n_rows > max(self.settings.tall, self.profile.costs.direct_rows)

    def freedom(self, n_free: int) -> int:
        """Return the effective number of variables, of which a ridge leaves far fewer than rows."""
        if n_free > self.settings.many_features and self.isotropic:
            return min(n_free, self.profile.n_rows // self.settings.rows_for_freedom + 1)
        return n_free

    def band(self, n_free: int, coarseness: float) -> int:
        """Return the band's size around the optimum of 1 / `coarseness` of the rows."""
        profile, n_free = self.profile, self.freedom(n_free)
        if coarseness == math.inf or profile.n_rows <= profile.costs.direct_rows:
            return profile.n_rows
        # A sample's tail is never effectively smaller than the number of variables.
        in_play = profile.in_play * profile.n_rows + n_free * coarseness
        size = profile.costs.margin * math.sqrt(coarseness * (n_free + 1) * in_play)
        if n_free > self.settings.simplex_free and not profile.costs.n_features:
            size = min(size, self.settings.dense_band * (profile.in_play * profile.n_rows + n_free))
        return max(int(size), self.least_band(n_free))

    def least_band(self, n_free: int) -> int:
        """Return the size below which a smaller band saves nothing, and risks another round."""
        spare = min(self.settings.spare_rows, self.profile.costs.direct_rows // 4)
        return min(
            self.settings.rows_for_variable * self.freedom(n_free) + spare, self.profile.n_rows
        )

    def sample(self, n_free: int) -> int | None:
        """Return how many rows to solve on first, or None if a sample would not pay."""
        n_rows, direct = self.profile.n_rows, self.profile.costs.direct_rows
        if n_rows <= direct:
            return None
        # This balances the rows of the sample against those of the band that it leaves.
        share = max(self.profile.in_play, self.settings.thinnest_tail)
        balanced = (self.settings.sample_balance * self.freedom(n_free) * share * n_rows**2) ** (
            1 / 3
        )
        count = int(max(min(n_rows / 4, balanced), min(self.settings.least_sample, direct / 2)))
        pays = self.band(n_free, n_rows / count) < self.settings.worth_screening * n_rows
        return count if pays else None

    def exchange(self, n_variables: int) -> int:
        """Return how many rows to bring in at a time if the features far outnumber the tail, or 0.

        Such a rule, like an exact kernel, can fit any few rows at will. So a sample says little
        about the others, and a frozen tail drags it far off. It does better to gather the worst.
        """
        profile = self.profile
        if profile.n_values > 1 or self.freedom(n_variables) == n_variables:
            return 0
        tail = profile.in_play * profile.n_rows
        if profile.n_rows <= profile.costs.direct_rows or 4 * tail >= profile.costs.n_features:
            return 0
        return int(max(2.5 * tail, profile.n_rows / 6))


def sizers(model: Model, settings: Settings) -> list[Sizer]:
    """Return one for each term. For a term with no rows, every size is 0."""
    isotropic = model.n_variables > settings.many_features and is_isotropic(model)
    return [Sizer(profile, isotropic, settings) for profile in model.profiles]


def sample(model: Model, settings: Settings) -> tuple[Model, float]:
    """Return the problem on samples of its rows, and its coarseness; or itself, if none pays."""
    each, n_free = sizers(model, settings), _likely_free(model, settings)
    counts = [None if one.exchange(model.n_variables) else one.sample(n_free) for one in each]
    if not any(counts):
        return model, 1.0
    terms = {at: term.sample(n) for at, term in model.scenario_terms.items() if (n := counts[at])}
    ratios = (one.profile.n_rows / count for one, count in zip(each, counts, strict=True) if count)
    return model.with_terms(terms), max(ratios)


def sample_tolerance(sample: Model, settings: Settings) -> float:
    """Return a relative gap that is small beside the sample's own statistical error."""
    n_free = _likely_free(sample, settings)
    errors = (
        one.freedom(n_free) / (one.profile.in_play * one.profile.n_rows + 1)
        for one in sizers(sample, settings)
    )
    return min(settings.sample_error * min(errors), settings.loosest_sample_tol)


def undecided_share(verdict: Verdict, settings: Settings) -> float:
    """Return the largest share of a term's rows that its multipliers leave between two sides."""
    model, dual = verdict.point.model, verdict.dual
    if sizers(model, settings)[0].freedom(model.n_variables) < model.n_variables:
        return 0.0
    prices = verdict.lagrangian.prices
    states = verdict.point.scenario_states.items()
    shares = (
        state.undecided_share(dual.terms[at], prices[model.slices[at]]) for at, state in states
    )
    return max(shares, default=0.0)


def _likely_free(model: Model, settings: Settings) -> int:
    resting = int(np.count_nonzero(screenable(model, settings)))
    return model.n_variables - resting + min(resting, settings.few_columns // 2)
