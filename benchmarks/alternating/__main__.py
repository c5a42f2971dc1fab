"""Solve the same problems jointly and by alternating, with the same solver inside."""

import argparse
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import report
from benchmarks.alternating import figures
from benchmarks.alternating.problems import DATASETS, Task, boost, builders, simplex_problem, splits
from benchmarks.alternating.tables import make_tables
from benchmarks.bank_marketing import FILE_NAME
from cvar_opt import ConvergenceWarning, cvar, solve, value_at_risk
from cvar_opt._data.types import Floats
from cvar_opt.baselines import alternate

_LEVELS = (0.8, 0.9, 0.95, 0.99)
_SOLVER = "native"


def compare(task: Task, max_iter: int) -> tuple[dict[str, Any], Floats]:
    """Run both methods. Return the figures, and a column of held-out costs for each.

    The excess is over the joint objective, and known to within its gap.
    """
    problem = task.problem
    # The first solve fills the problem's caches, which neither side should pay for.
    solve(problem, solver=_SOLVER)
    began = time.process_time()
    joint = solve(problem, solver=_SOLVER)
    between = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        stepwise = alternate(problem, solver=_SOLVER, max_iter=max_iter)
    training = {
        "joint_objective": joint.objective,
        "joint_gap": joint.certificate.gap,
        "joint_optimal": joint.certificate.optimal,
        "joint_seconds": round(between - began, 4),
        "objective": stepwise.objective,
        "excess": (stepwise.objective - joint.objective) / abs(joint.objective),
        "rounds": len(stepwise.rounds),
        "uncertified_steps": sum(item.category is ConvergenceWarning for item in caught),
        "stop_reason": stepwise.stop_reason,
        "seconds": round(time.process_time() - between, 4),
    }
    return training, np.column_stack([task.held_out(joint.x), task.held_out(stepwise.x)])


def held_out_figures(costs: Floats, beta: float) -> dict[str, float]:
    """Return both sides' CVaR, and the standard error of their difference, paired by row."""
    # With alpha at the VaR, a CVaR is a constant plus the mean of these.
    terms = np.maximum(costs - value_at_risk(costs, beta), 0) / (1 - beta)
    joint, stepwise = cvar(costs, beta)
    error = np.std(terms[:, 1] - terms[:, 0], ddof=1) / np.sqrt(len(costs))
    return {"joint_held_out": joint, "held_out": stepwise, "held_out_error": error}


def run(dataset: str, folder: Path, quick: bool) -> Iterator[dict[str, Any]]:
    """Yield a row for each model and level on one data set."""
    for model, by_split in builders(dataset, folder, quick).items():
        for beta in _LEVELS[:1] if quick else _LEVELS:
            row = {"dataset": dataset, "model": model, "beta": beta}
            runs = [compare(build(beta), max_iter=3 if quick else 100) for build in by_split]
            row |= runs[0][0] | held_out_figures(np.vstack([costs for _, costs in runs]), beta)
            row |= {"boosted_excess": np.nan, "boosted_rules": np.nan}
            if model == "ensemble":
                columns, _, boosted = boost(splits(dataset, folder, quick)[0], beta)
                best = solve(simplex_problem(columns, beta), solver=_SOLVER).objective
                row |= {"boosted_excess": boosted / best - 1, "boosted_rules": columns.shape[1]}
            print(f"{dataset}, {model}, {beta}: {row['excess']:z.3%} above", flush=True)
            yield row


def main(argv: list[str] | None = None) -> None:
    """Run the chosen data sets, save each as it ends, then draw and tabulate all that is saved."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.alternating", description=__doc__)
    parser.add_argument("--data", type=Path, help=f"the folder that holds {FILE_NAME}")
    parser.add_argument("--quick", action="store_true", help="a smoke test on a few rows")
    parser.add_argument("--out", type=Path, help="write here, and leave the report alone")
    parser.add_argument(
        "--only", nargs="*", choices=DATASETS, default=DATASETS, help="rerun these; keep the others"
    )
    options = parser.parse_args(argv)
    if options.data and not (options.data / FILE_NAME).is_file():
        parser.error(f"--data must be a folder that holds {FILE_NAME}, got {options.data}.")
    out = options.out or (Path(tempfile.mkdtemp(prefix="alternating-")) if options.quick else None)
    path = (out or report.RESULTS) / "alternating.csv"
    pictures = out or report.page("alternating").parent
    path.parent.mkdir(parents=True, exist_ok=True)

    for dataset in options.only:
        if dataset == "bank" and options.data is None:
            print(f"Skipping bank marketing: give --data, a folder that holds {FILE_NAME}.")
            continue
        kept = [pd.read_csv(path).query("dataset != @dataset")] if path.exists() else []
        merged = pd.concat([*kept, pd.DataFrame(run(dataset, options.data, options.quick))])
        order = np.argsort(merged["dataset"].map(list(DATASETS).index).to_numpy(), kind="stable")
        merged.iloc[order].to_csv(path, index=False, float_format="%.8g")
    if not path.exists():
        sys.exit(f"{path} does not exist yet. Name a data set after --only, or leave it out.")

    results = pd.read_csv(path)
    figures.paths().savefig(pictures / "alternating-paths.png", dpi=90)
    figures.excesses(results).savefig(pictures / "alternating-excess.png", dpi=90)
    report.show(tables := dict(make_tables(results)))
    if out is None:
        report.publish("alternating", tables)
    print(f"\nResults are in {path}, figures in {pictures}.")


if __name__ == "__main__":
    main()
