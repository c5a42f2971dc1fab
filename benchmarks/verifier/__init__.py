"""Hold the stand-alone verifier against `certify`, and against files whose claim was made false.

Each changed file is written again with good checksums and its own objective. It counts as rejected
only if the verifier finds x infeasible or the gap too wide.
"""

import argparse
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cvar_opt as co
from benchmarks import report
from benchmarks.stress.cases import draw_case
from cvar_opt import verify
from cvar_opt._io.container import write

Header = dict[str, Any]

MARGIN = 10 * verify.TOL  # a claim counts as false if it misses by this, clear of any rounding
SECONDS = 10.0  # for each solve
ATTEMPTS = 4  # at a change that makes the claim false
MATHEMATICS = {"x is feasible", "the gap is within tol"}
REPAIRED = "of those, repaired: the bound is still valid"
SAVED = "as saved: agrees with `certify`"


def _step(rng: np.random.Generator, values: Any) -> float:
    """Return from a hundred-thousandth of the values' size to all of it, of either sign."""
    size = np.abs(values).max(initial=0) or 1.0
    return float(rng.choice([-1, 1]) * size * 10 ** rng.uniform(-5, 0))


def change_x(header: Header, rng: np.random.Generator) -> None:
    """Move weight from one variable to another, which keeps any budget."""
    x = header["x"]
    ends, step = rng.permutation(len(x))[:2], _step(rng, x)
    x[ends] += np.array([step, -step])[: len(ends)]


def change_multiplier(header: Header, rng: np.random.Generator) -> None:
    """Scale one that is not zero."""
    if len(values := header["multipliers"]["values"]):
        values[rng.integers(len(values))] *= rng.choice([0, -1, 0.5, 0.99, 10])


def change_both(header: Header, rng: np.random.Generator) -> None:
    """Offer other multipliers for another x."""
    change_x(header, rng)
    change_multiplier(header, rng)


def change_limit(header: Header, rng: np.random.Generator) -> None:
    """Tighten or loosen a bound, a linear row or a cap."""
    arrays = header["lower"], header["upper"], header["rows"]["rhs"]
    caps = header["outputs"][1:]
    if caps and rng.random() < 0.5:
        cap = caps[rng.integers(len(caps))]
        cap["constant"] += _step(rng, cap["constant"])
    elif finite := [each for each in arrays if np.isfinite(each).any()]:
        array = finite[rng.integers(len(finite))]
        array[rng.choice(np.flatnonzero(np.isfinite(array)))] += _step(rng, header["x"])


def change_data(header: Header, rng: np.random.Generator) -> None:
    """Change a tenth of the entries of a matrix of scenarios or features, and at least one."""
    if losses := [term["loss"] for term in header["terms"] if term["kind"] == "risk"]:
        loss = losses[rng.integers(len(losses))]
        matrix = loss["features"] if "features" in loss else loss["groups"][0][0]["matrix"]
        values = matrix["values"] if isinstance(matrix, dict) else matrix
        places = rng.permutation(values.size)[: values.size // 10 + 1]
        values.flat[places] += _step(rng, values) * rng.normal(size=len(places))


CHANGES: dict[str, Callable[[Header, np.random.Generator], None]] = {
    "x changed: rejected": change_x,
    "a multiplier changed: rejected, or repaired": change_multiplier,
    "x and a multiplier changed: rejected": change_both,
    "a limit changed: rejected": change_limit,
    "the data changed: rejected": change_data,
}


def _copied(value: Any) -> Any:
    """Copy a header, with an array of its own for each use: equal ones are stored once."""
    if isinstance(value, dict):
        return {key: _copied(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_copied(each) for each in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def failures(path: Path) -> list[str]:
    """Return what the verifier does not find proved."""
    with verify.refusing(path):
        return list(verify.check(verify.read(path))["failures"])


def is_false(loaded: co.Solution, of_multipliers: bool) -> bool:
    """Tell whether x is plainly not optimal or, for multipliers, plainly not proved so by them."""
    own = loaded.certificate
    if own.violation > MARGIN or own.relative_gap <= MARGIN or of_multipliers:
        return max(own.violation, own.relative_gap) > MARGIN
    try:
        best = co.solve(loaded.problem, time_limit=SECONDS, warm_start=loaded.x)
    except co.SolveError as error:
        return isinstance(error, co.UnboundedError)
    excess = co.certify(loaded.problem, loaded.x, best.multipliers).relative_gap
    return best.certificate.optimal and excess > MARGIN


def trial(solution: co.Solution, seed: int, path: Path) -> dict[str, bool]:
    """Return, for each check that could be made, whether the verifier was right."""
    solution.save(path)
    optimal = co.certify(solution.problem, solution.x, solution.multipliers).optimal
    found = {SAVED: optimal != bool(failures(path))}
    found["as saved: `load` agrees too"] = optimal == co.load(path).certificate.optimal
    original, rng = verify.read(path), np.random.default_rng(seed)
    del original["checksum"], original["bytes"]
    for name, change in CHANGES.items() if optimal else ():
        for _ in range(ATTEMPTS):
            change(header := _copied(original), rng)
            write(path, header)
            try:
                loaded = co.load(path)
            except ValueError:  # as when a tree no longer fits its bounds: no test of the sums
                continue
            if is_false(loaded, change is change_multiplier):
                header["claim"].update(objective=np.nan_to_num(loaded.objective), lower_bound=None)
                write(path, header)
                found[name] = bool(MATHEMATICS.intersection(failures(path)))
                if change is change_multiplier and not found[name]:
                    # x is still optimal, and the verifier's repair can undo what `load`'s cannot.
                    with verify.refusing(path):
                        proved = verify.check(verify.read(path))
                    excess = proved["lower bound"] - solution.objective
                    found[name] = found[REPAIRED] = excess <= verify.TOL * proved["scale"]
                break
    return found


def run(cases: int, first_seed: int) -> pd.DataFrame:
    """Try seeds in turn until so many have had a solution."""
    tried, missed, seed = Counter[str](), dict[str, list[int]](), first_seed - 1
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", co.ConvergenceWarning)
        while tried[SAVED] < cases:
            seed += 1
            try:
                solution = co.solve(draw_case(seed, mixed=True).problem(), time_limit=SECONDS)
            except co.SolveError:
                continue
            for name, right in trial(solution, seed, Path(folder) / "case.npz").items():
                tried[name] += 1
                missed.setdefault(name, []).extend([] if right else [seed])
    names = [name for name in tried if name not in (*CHANGES, REPAIRED)]
    for name, change in CHANGES.items():
        names += [name, REPAIRED] if change is change_multiplier else [name]
    rows = [
        (name, tried[name], tried[name] - len(missed[name]), " ".join(map(str, missed[name])))
        for name in names
        if tried[name]
    ]
    first = f"Check, on seeds {first_seed} to {seed}"
    return pd.DataFrame(rows, columns=[first, "Files", "Right", "Seeds missed"])


def main() -> int:
    """Print the table, and unless the run is quick, publish it."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verifier", description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="problems that have a solution")
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--quick", action="store_true", help="10 cases, and publish nothing")
    options = parser.parse_args()
    table = run(10 if options.quick else options.cases, options.first_seed)
    print(report.markdown_table(table))
    if not options.quick:
        table.to_csv(report.RESULTS / "verifier.csv", index=False)
        report.publish("verifier", {"verifier": table})
    return int(any(table["Right"] < table["Files"]))
