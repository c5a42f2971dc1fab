"""A piece of work, and the timing of its entrants in turn."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.results import Row
from cvar_opt import Certificate

_TURN_SECONDS = 0.05  # a short call is repeated for so long, as it is in a user's loop
_ENOUGH_SECONDS, _LEAST_TURNS, _MOST_TURNS = 3.0, 3, 15
_SLOW_SECONDS = 5.0  # a peer that takes longer gets one turn

#: Does the work from the raw arrays, and returns the figures to compare.
Entrant = Callable[[], Any]
#: Takes one turn, and returns the seconds for a call and its figures.
Turn = Callable[[], tuple[float, Any]]


@dataclass(frozen=True)
class Options:
    """The folder with Fortitudo's files, and whether to cut each input down for a smoke test."""

    data: Path | None
    quick: bool


@dataclass(frozen=True)
class Work:
    """Our call, and the peers'. With no peer, it is timed against an earlier release."""

    title: str
    ours: Entrant
    peers: dict[str, Entrant] = field(default_factory=dict)


def certified(certificate: Certificate) -> float:
    """Return the objective, or raise if it is not proven to be the optimum."""
    if not certificate.optimal:
        raise RuntimeError(f"The solve ended with {certificate}.")
    return certificate.objective


def take_turn(call: Entrant) -> tuple[float, Any]:
    """Return the median time of one call, and the figures of the last."""
    times = list[float]()
    while sum(times) < _TURN_SECONDS:
        began = time.perf_counter()
        figures = call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), figures


def race(ours: Turn, peer: Turn, quick: bool) -> Row:
    """Alternate the two. `difference` is relative to the largest of our figures."""
    ours()  # loads modules, and fills the caches
    own, other = list[float](), list[float]()
    while not other or not (quick or _is_enough(own, other)):
        seconds, answer = ours()
        peer_seconds, peer_answer = peer()
        own.append(seconds)
        other.append(peer_seconds)
    return {
        "seconds": statistics.median(own),
        "peer_seconds": statistics.median(other),
        "lead": statistics.median(np.divide(other, own).tolist()),
        "difference": float(np.abs(np.subtract(peer_answer, answer)).max() / np.abs(answer).max()),
        "turns": len(own),
    }


def _is_enough(own: list[float], other: list[float]) -> bool:
    if len(other) >= _MOST_TURNS or min(other) > _SLOW_SECONDS:
        return True
    return len(other) >= _LEAST_TURNS and sum(own + other) > _ENOUGH_SECONDS
