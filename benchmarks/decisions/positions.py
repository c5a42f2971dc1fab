"""A limit on the number of assets, beside HiGHS on the integer program."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

import cvar_opt as co
from benchmarks.decisions.race import Race
from benchmarks.speed.adapters.integer_program import Bounds, by_highs
from cvar_opt._data.types import Floats

_BETA = 0.95
_PER_CENT = 100  # general solvers want data near 1


def races(quick: bool) -> Iterator[Race]:
    """Yield the searches that both sides finish. Their figure is the optimum."""
    n_rows, n_assets, most = (100, 8, 3) if quick else (2500, 30, 5)
    losses = _scenarios(n_rows, n_assets, "factor")
    for least in (0.0, 0.05):
        yield Race(
            f"at most {most} of {n_assets} assets on {n_rows:,} rows" + ", 5% each" * bool(least),
            partial(_certified_optimum, losses, most, least),
            {"HiGHS, integer program": partial(_optimum_by_highs, losses, most, least)},
        )


def gaps(quick: bool) -> pd.DataFrame:
    """Return where each side stands on a large search, when a time limit runs out."""
    n_rows, n_assets, most, seconds = (100, 8, 3, 5.0) if quick else (2500, 200, 20, 10.0)
    rows = []
    for kind in ("factor", "independent"):
        losses = _scenarios(n_rows, n_assets, kind)
        ours = co.minimize_cvar(losses, _BETA, max_assets=most, time_limit=seconds).certificate
        found = {
            "ours": Bounds(ours.objective, ours.lower_bound),
            "HiGHS": by_highs(losses, _BETA, most, seconds=seconds),
        }
        work = f"{most} of {n_assets} {kind} assets on {n_rows:,} rows, {seconds:g} s"
        rows += [{"work": work, "solver": name} | each._asdict() for name, each in found.items()]
    return pd.DataFrame(rows)


def _scenarios(n_rows: int, n_assets: int, kind: str) -> Floats:
    return _PER_CENT * co.datasets.make_scenarios(n_rows, n_assets, kind=kind, random_state=0)


def _certified_optimum(losses: Floats, most: int, least: float) -> float:
    solution = co.minimize_cvar(losses, _BETA, max_assets=most, min_position=least, solver="native")
    if not solution.certificate.optimal:
        raise RuntimeError(f"The search ended with {solution.certificate}.")
    return solution.cvar


def _optimum_by_highs(losses: Floats, most: int, least: float) -> float:
    return by_highs(losses, _BETA, most, least).objective
