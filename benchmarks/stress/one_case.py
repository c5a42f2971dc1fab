"""Run one seed on both solvers. A worker process imports this, as it cannot `__main__`."""

import time
from dataclasses import asdict
from typing import Any

from benchmarks.stress.cases import draw_case
from benchmarks.stress.reference import solve_reference
from benchmarks.stress.trial import run_trial


def run_case(seed: int) -> list[dict[str, Any]]:
    """Return a row for each solver."""
    began, case = time.process_time(), draw_case(seed, mixed=True, drawdown=True)
    reference = solve_reference(case.statement)
    native = run_trial(case, reference, "native")
    # "auto" is the native solver wherever that decides, and the native solver is deterministic.
    auto = run_trial(case, reference, "auto") if native.outcome == "undecided" else native
    about = {
        "compared": reference.x is not None,
        "case_seconds": time.process_time() - began,
        "loss": case.loss,
        "start": case.start,
        "traits": ", ".join(dict.fromkeys(case.traits)),
    }
    if native.fault or native.outcome == "undecided":
        print(f"seed {seed}: {case.loss}, {native.fault or native.outcome}", flush=True)
    trials = {"native": native, "auto": auto}
    return [{"seed": seed, "solver": name, **asdict(own), **about} for name, own in trials.items()]
