"""Time a mandate on the native solver and in CVXPY, and check that the answers agree."""

import gc
import statistics
import time
import warnings
from collections.abc import Callable
from typing import TypeVar

import cvxpy as cp
import highspy
import numpy as np

from benchmarks.mandates.models import Mandate
from benchmarks.speed.results import Row
from cvar_opt._data.types import Floats

TOLERANCE = 1e-6  # for the objectives' relative difference, and for our breach
# A peer's own tolerance holds for each row, and a limit on turnover adds up hundreds of rows.
_PEER_BREACH = 1e-5
SMALL_SHAPE = 200, 50
_OUR_RUNS = 3  # before the first peer and after each, since a machine's speed drifts
_OPTIONS = {"clarabel": {"max_threads": 1}, "highs": {"threads": 1}}

_Result = TypeVar("_Result")


def run(kind: type[Mandate], peers: list[str], *, time_limit: float, quick: bool) -> list[Row]:
    """Return a row for our solve, and then one for each peer's."""
    mandate = kind(*SMALL_SHAPE)
    if not quick:
        # A first call loads modules, which is no part of solving.
        mandate.solve()
        for peer in peers:
            solve_by_hand(mandate, peer, time_limit)
        mandate = kind(*kind.shape)

    runs = 1 if quick else _OUR_RUNS
    ours, theirs = [_timed(mandate.solve) for _ in range(runs)], {}
    for peer in peers:
        theirs[peer] = _timed(solve_by_hand, mandate, peer, time_limit)
        ours += [_timed(mandate.solve) for _ in range(runs)]

    solution = ours[0][1]
    status = "certified" if all(one.certificate.optimal for _, one in ours) else "not certified"
    seconds = statistics.median(seconds for seconds, _ in ours)
    own = _worth(mandate, solution.x)
    # In our own row, the difference is that of the objective which the solution reports.
    own["difference"] = _relative(solution.objective, own["objective"])
    rows: list[Row] = [{"solver": "ours", "status": status, "seconds": seconds} | own]
    for peer, (seconds, (status, x)) in theirs.items():
        row: Row = {"solver": peer, "status": status, "seconds": seconds}
        if x is not None:
            row |= _worth(mandate, x)
            row["difference"] = _relative(row["objective"], own["objective"])
        rows.append(row)
    n_rows, n_assets = SMALL_SHAPE if quick else kind.shape
    return [{"rows": n_rows, "columns": n_assets} | row | {"fault": fault(row)} for row in rows]


def solve_by_hand(mandate: Mandate, peer: str, time_limit: float) -> tuple[str, Floats | None]:
    """Build, compile and solve in CVXPY. Return the status, and the point if it finished."""
    highspy.Highs.resetGlobalScheduler(True)  # or HiGHS refuses any other number of threads
    problem, x = mandate.by_hand()
    try:
        with warnings.catch_warnings(action="ignore"):  # the point is judged, whatever it says
            problem.solve(solver=peer.upper(), time_limit=time_limit, **_OPTIONS[peer])
    except cp.SolverError:
        return "failed", None
    if problem.status == cp.USER_LIMIT:
        return "stopped", None
    return problem.status, None if x.value is None else np.asarray(x.value, dtype=np.float64)


def fault(row: Row) -> str:
    """Say which check a run fails. A peer that was stopped fails none: it is only slow."""
    if row["status"] == "stopped":
        return ""
    if row["status"] == "not certified" or "objective" not in row:
        return str(row["status"])
    if not row["breach"] <= (TOLERANCE if row["solver"] == "ours" else _PEER_BREACH):
        return "breaks a constraint"
    return "" if abs(row["difference"]) <= TOLERANCE else "the objectives differ"


def _worth(mandate: Mandate, x: Floats) -> Row:
    found = mandate.evaluate(x)
    return {
        "objective": found.objective,
        "breach": found.breach,
        "limits": len(found.usage),
        "binding": sum(used >= 1 - TOLERANCE for used in found.usage.values()),
    }


def _relative(value: float, reference: float) -> float:
    return (value - reference) / abs(reference)


def _timed(call: Callable[..., _Result], *arguments: object) -> tuple[float, _Result]:
    gc.collect()
    began = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - began, result
