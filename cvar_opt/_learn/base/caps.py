"""Caps on the mean and the CVaR of a rule's costs."""

from typing import Any, NamedTuple

from cvar_opt._data.inputs.checks import check_number
from cvar_opt._data.measures import cvar
from cvar_opt._data.types import Floats
from cvar_opt._model.arguments import read_max_cvar


class Caps(NamedTuple):
    """Caps on the training loss, as `Problem` takes them."""

    max_mean: float | None = None
    max_cvar: dict[float, float] | None = None

    @property
    def by_level(self) -> list[tuple[float, float]]:
        """Each cap with its level of CVaR, which is 0 for the mean."""
        on_mean = [] if self.max_mean is None else [(0.0, self.max_mean)]
        return on_mean + list((self.max_cvar or {}).items())

    def admitting(self, losses: Floats, weights: Floats | None, slack: float) -> "Caps":
        """Raise each cap as far as is needed for these losses to meet it with some slack."""

        def raised(level: float, cap: float) -> float:
            return max(cap, float(cvar(losses, level, sample_weight=weights)) + slack)

        return Caps(
            None if self.max_mean is None else raised(0.0, self.max_mean),
            {level: raised(level, cap) for level, cap in (self.max_cvar or {}).items()},
        )


def read_caps(max_mean: Any, max_cvar: Any) -> Caps:
    """Check the caps on a rule's mean and CVaR."""
    max_mean = None if max_mean is None else check_number(max_mean, "max_mean")
    return Caps(max_mean, None if max_cvar is None else dict(read_max_cvar(max_cvar)))
