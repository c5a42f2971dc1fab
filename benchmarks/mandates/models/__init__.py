"""The mandates, one to a file, by the names that ``--only`` takes."""

from benchmarks.mandates.models.base import Mandate
from benchmarks.mandates.models.every_term import EveryTerm
from benchmarks.mandates.models.four_caps import FourCaps
from benchmarks.mandates.models.hedge import Hedge
from benchmarks.mandates.models.long_short import LongShort
from benchmarks.mandates.models.turnover import Turnover

MANDATES: dict[str, type[Mandate]] = {
    "turnover": Turnover,
    "130-30": LongShort,
    "hedge": Hedge,
    "four-caps": FourCaps,
    "every-term": EveryTerm,
}
