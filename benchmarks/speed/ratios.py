"""Compare recorded runs, keeping apart what was measured and what is only a bound."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.speed.adapters import PEERS
from benchmarks.speed.cases import CASES
from benchmarks.speed.judge import ACCURATE
from benchmarks.speed.results import Results, Row


class Lead(NamedTuple):
    """A peer's time over ours. If the peer never finished, the true ratio is larger."""

    ratio: float
    peer: str
    finished: bool

    def __str__(self) -> str:
        return f"{'' if self.finished else '> '}{number(self.ratio)}"


def number(value: float) -> str:
    """Write two significant digits below 10, and whole numbers of at most three above."""
    return f"{value:.2g}" if value < 9.95 else f"{float(f'{value:.3g}'):,.0f}"


def duration(seconds: float) -> str:
    """Write a time with its unit."""
    return f"{number(seconds * 1000)} ms" if seconds < 1 else f"{number(seconds)} s"


def certified(results: Results, case: str, solver: str = "ours") -> Row | None:
    """Return one of our runs, if it ended with its optimum certified."""
    row = results.get((case, solver), {})
    return row if row.get("certified") else None


def accurate(row: Row) -> bool:
    """Say whether a run ended within 1e-6 of the optimum and of every constraint."""
    return row["status"] == "ok" and max(row["excess"], row["violation"]) <= ACCURATE


def lead_over(results: Results, case: str, peer: str) -> Lead | None:
    """Return our lead over one peer, however accurate it was."""
    ours, theirs = certified(results, case), results.get((case, peer), {})
    if ours is None or "seconds" not in theirs:
        return None
    return Lead(theirs["seconds"] / ours["seconds"], peer, theirs["status"] == "ok")


def lead_over_fastest(results: Results, case: str) -> Lead | None:
    """Return our lead over the fastest peer that was accurate, or might yet have been."""
    rows = [results[case, peer] for peer in PEERS if (case, peer) in results]
    tried = [row for row in rows if accurate(row) or row["status"] == "timeout"]
    lead = _least(lead_over(results, case, row["solver"]) for row in tried)
    # A skipped peer might have been the fastest, unless the leader beat it where both last ran.
    doubts = [
        lead_over(results, case, row["solver"])
        for row in rows
        if row["status"] == "skipped"
        if lead is None or not _outran(results, case, lead.peer, row["solver"])
    ]
    return _least([lead, *doubts])


def _outran(results: Results, case: str, leader: str, peer: str) -> bool:
    for name in reversed(next(one for one in CASES if one.name == case).smaller_cases()):
        first, second = results.get((name, leader), {}), results.get((name, peer), {})
        if first.get("status") == "ok" and second.get("status") in ("ok", "timeout"):
            return first["seconds"] < second["seconds"]
    return False


def _least(leads: Iterable[Lead | None]) -> Lead | None:
    return min((lead for lead in leads if lead is not None), default=None)
