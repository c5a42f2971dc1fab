"""What one round solves."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.model import Model
from cvar_opt._solve.screening import sizing
from cvar_opt._solve.screening.columns import count_free, working_set
from cvar_opt._solve.screening.limits import WorkingLimits
from cvar_opt._solve.screening.selection import Window
from cvar_opt._solve.screening.units import Region
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.start import Start, first_reduced_costs

_MOST_EXCHANGES = 8  # they halve the violators each, and the rounds after them only add rows
_EXCHANGE_STRETCH = 30.0  # a rule that fits its few rows at will moves far beyond the band's width
_FREE_FOR_SIMPLEX = 64  # measured: with more, the interior point is the faster on a band
_PRICED_BY_SIMPLEX = 128  # so few resting variables cost it less than a round to find them would
_SIMPLEX_MARGIN = 1.3  # measured: rows cost it so little that a wider band, to save a pass, pays
_UNDECIDED_MARGIN = 1.5  # on the rows that a sample left undecided


class Purpose(Enum):
    """What a round's answer is for."""

    SAMPLE = auto()  # a start for more rows: the tolerance is loose already
    SCOUT = auto()  # a point around which a narrow band will do
    FINAL = auto()  # a certificate


@dataclass(frozen=True, eq=False)
class Plan:
    """A window of rows around `reference` for each term, some columns, and some limits."""

    reference: Point
    windows: tuple[Window, ...]
    columns: Mask
    limits: WorkingLimits
    cap_prices: Floats | None
    purpose: Purpose
    region: Region = field(default_factory=Region)
    simplex: bool = False  # whether to try it first, on a program that it can take
    narrowed: bool = False  # whether the bands have had their one chance to shrink
    exchanges: int = 0  # rounds left in which rows may also leave a band
    misses: int = 0  # rounds with a band that was far too narrow
    gradual: bool = False  # whether the penalty rises by small steps, from a low start
    retries: int = 0  # rounds that screening cannot be blamed for

    @classmethod
    def first(cls, model: Model, start: Start, purpose: Purpose) -> "Plan":
        """Plan the first round from a starting point."""
        reference, sizers = start.point(model), sizing.sizers(model)
        costs = (
            first_reduced_costs(reference) if start.reduced_costs is None else start.reduced_costs
        )
        columns, n_free = working_set(model, reference.x, costs), count_free(model, reference.x)
        by_simplex = n_free <= _FREE_FOR_SIMPLEX and simplex.AVAILABLE and model.is_piecewise_linear
        if by_simplex and model.n_variables <= _PRICED_BY_SIMPLEX and not len(model.kinks):
            columns = model.constraints.lower < model.constraints.upper
        limits = WorkingLimits.near(reference, n_free, start.cap_prices)
        plan = cls(
            reference,
            (),
            columns,
            limits,
            start.cap_prices,
            purpose,
            simplex=by_simplex,
        )
        if any(counts := [each.exchange(model.n_variables) for each in sizers]):
            states = reference.scenario_states
            windows = tuple(
                Window(count // 4, states[term].worst_rows(count)) if count else Window()
                for term, count in enumerate(counts)
            )
            region = Region(stretch=_EXCHANGE_STRETCH)
            return replace(
                plan,
                windows=windows,
                purpose=Purpose.SCOUT,
                region=region,
                exchanges=_MOST_EXCHANGES,
            )

        sizes, shrinks = [], False
        for sizer in sizers:
            size = int(
                sizer.band(n_free, start.coarseness) * (_SIMPLEX_MARGIN if by_simplex else 1)
            )
            crowded = int(_UNDECIDED_MARGIN * start.undecided * sizer.profile.n_rows)
            shrinks |= sizer.is_tall and size > max(2 * sizer.least_band(n_free), crowded)
            sizes.append(max(size, crowded))
        # Scouting pays if it shrinks a band a good deal, or finds columns while that is cheap.
        hunts = start.coarseness == math.inf and np.count_nonzero(columns) < len(columns) / 2
        if purpose is Purpose.FINAL and start.states is None and (shrinks or hunts):
            purpose = Purpose.SCOUT
        return replace(plan, windows=tuple(map(Window, sizes)), purpose=purpose)
