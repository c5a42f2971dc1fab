"""Give variables of mixed units a common one, which the solvers' steps and tolerances assume.

The factors are powers of two, so the scaled problem is the user's to the last bit, and so are a
point and its multipliers on the way back. It is a `Model` again, which any solver can take: only
the ratios between the variables' units change here, and each solver then sets its own overall size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cvar_opt._certify.judge import Verdict
from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats
from cvar_opt._model.losses.parts import lower_median
from cvar_opt._model.model import Model
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening.columns import share_a_unit
from cvar_opt._solve.screening.start import Start
from cvar_opt._solve.settings import Settings


@dataclass(frozen=True, eq=False)
class Equilibrated:
    """`scaled` is the `original` model as a function of ``x / units``."""

    original: Model
    scaled: Model
    units: Floats

    @classmethod
    def of(cls, model: Model, settings: Settings) -> "Equilibrated | None":
        """Return None for a model that is to be solved in its own units."""
        if (units := common_units(model, settings)) is None:
            return None
        if any(
            term.n_entries > settings.most_rescaled_entries
            for term in model.scenario_terms.values()
        ):
            return None
        terms = [scaled for term in model.terms if (scaled := term.in_units(units)) is not None]
        if len(terms) < len(model.terms):
            return None
        constraints = model.constraints.in_units(units)
        return cls(model, replace(model, terms=tuple(terms), constraints=constraints), units)

    def restated(self, model: Model) -> "Equilibrated":
        """Return another model of the same terms in the same units, with no new copy of them."""
        constraints = model.constraints.in_units(self.units)
        scaled = replace(model, terms=self.scaled.terms, constraints=constraints)
        return Equilibrated(model, scaled, self.units)

    def start(self, start: Start | None) -> Start | None:
        """Return a guess in the scaled units."""
        if start is None:
            return None
        costs = None if start.reduced_costs is None else start.reduced_costs * self.units
        return replace(start, x=start.x / self.units, reduced_costs=costs, states=None, bands=None)

    def verdict(self, scaled: Verdict, monitor: Monitor) -> Verdict:
        """Judge an answer to the scaled model as one to the original."""
        pairs = zip(self.original.terms, scaled.dual.terms, strict=True)
        terms = tuple(term.from_units(own, self.units) for term, own in pairs)
        point = Point(self.original, scaled.point.x * self.units)
        return monitor.judge(point, replace(scaled.dual, terms=terms), scaled.certificate.tol)


def common_units(model: Model, settings: Settings) -> Floats | None:
    """Return a unit for each variable, with a median of about 1, or None if they share one."""
    if model.constraints.budget is not None or not share_a_unit(model):
        return None
    with np.errstate(divide="ignore"):
        hints = [np.log2(sizes) for sizes in _hints(model)]
    hints = [each for each in hints if np.count_nonzero(np.isfinite(each)) > 1]
    if sum(map(_range, hints)) < settings.least_rescaling:
        return None
    powers = np.full(model.n_variables, np.nan)
    for hint in hints:
        known = np.isfinite(hint)
        shifts = (powers - hint)[known & ~np.isnan(powers)]
        powers[known] = hint[known] + (lower_median(shifts) if len(shifts) else 0)
    powers = np.nan_to_num(powers - lower_median(powers[~np.isnan(powers)])).round()
    gain = sum(_range(hint) - _range(hint - powers) for hint in hints)
    return 2.0**powers if gain >= settings.least_rescaling else None


def _hints(model: Model) -> Iterator[Floats]:
    """Yield sizes of the variables, each set up to a common factor, the most telling last."""
    constraints = model.constraints
    yield 1 / np.asarray(constraints.magnitudes.sum(axis=0)).ravel()
    used = [term for term, own in model.by_term(model.used) if own.any()]
    for term in sorted(used, key=lambda each: each.has_rows):
        sizes = term.sizes
        yield 1 / (sizes.spreads + np.abs(sizes.centers) + np.sqrt(sizes.curvatures))
    yield constraints.upper - constraints.lower
    if constraints.widest_equality is not None:
        yield 1 / np.abs(constraints.widest_equality)


def _range(powers: Floats) -> float:
    return float(np.ptp(powers[np.isfinite(powers)]))
