"""A count of the work that one call did, by which a test can tell that a shortcut was taken."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple


class Size(NamedTuple):
    """What an inner solver was given."""

    rows: int = 0
    columns: int = 0
    caps: int = 0
    constraints: int = 0


_NOTHING = Size()


@dataclass
class Stats:
    """The counts cover every solve of a call, auxiliary ones included, unless they say not."""

    solves: int = 0
    restarts: int = 0  # solves that began where their workspace's last had ended
    rescalings: int = 0  # copies of the data that were made in other units
    lowerings: int = 0  # terms that were written whole in standard form
    passes: int = 0  # answers that the judge checked on all the rows of a problem or of a sample
    direct_solves: int = 0  # by the simplex on all rows
    samples: int = 0
    cuts: int = 0
    rounds: int = 0
    reused_bands: int = 0  # rounds that took the bands of the last solve
    pivots: int = 0  # of the simplex
    iterations: int = 0  # of the interior point
    nodes: int = 0  # of a search tree
    #: Of the rounds that did not certify.
    outcomes: dict[str, int] = field(default_factory=partial(defaultdict, int))
    # These leave out samples and auxiliary solves.
    screened_rounds: int = 0  # rounds that froze rows or held columns
    last: Size = _NOTHING
    largest: Size = _NOTHING

    def note(self, size: Size) -> None:
        """Count what was kept of the user's problem in one round."""
        self.last, self.largest = size, Size(*map(max, size, self.largest))
