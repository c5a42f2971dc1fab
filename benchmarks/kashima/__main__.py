"""Reproduce Tables 1 to 4 and Figures 4 to 7 of Kashima's paper, with our models beside them."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import sem

from benchmarks import report
from benchmarks.kashima import figures, population
from benchmarks.kashima.models import MODELS
from benchmarks.kashima.splits import COLUMNS, LEVELS, REPEATS, TESTED, make_splits
from benchmarks.kashima.tables import DECISIONS, make_tables, paper_table, with_paper
from benchmarks.speed.results import Row
from cvar_opt import ConstantRuleWarning, cvar, realized_costs

_NAMES = ["population", *MODELS]
_KEY = ["dataset", "decision", "model", "trained"]
_FIELDS = [*_KEY, *COLUMNS, "repeats"]
_TABLES = dict(enumerate(product(REPEATS, DECISIONS), start=1))  # as the paper numbers them
# Models that share a split also share the perceptron settings chosen on it.
_splits = cache(make_splits)


def measure(name: str, dataset: str, trained: float, repeats: int, quick: bool) -> Row:
    """Return the test figures of one model and level, averaged over folds and then repeats."""
    model, scores = MODELS[name], []
    for repeat in range(repeats):
        print(f"\r{name}, {dataset}, {trained:g}: {repeat + 1}/{repeats}", end="", flush=True)
        by_fold = []
        for split in _splits(dataset, repeat, quick=quick):
            rule = model.fit(split.training, trained)
            losses = realized_costs(rule.predict(split.X), split.costs)
            by_fold.append([cvar(losses, level) for level in TESTED])
        scores.append(np.mean(by_fold, axis=0))
    print()
    errors = sem(scores) if repeats > 1 else np.full(len(TESTED), np.nan)
    cells = np.column_stack([np.mean(scores, axis=0), errors]).ravel()
    return dict(zip(COLUMNS, cells, strict=True)) | {"repeats": repeats}


def lines_of(name: str, tables: list[int], quick: bool) -> Iterator[Row]:
    """Yield the key of each line that a model has in some of the paper's tables."""
    for dataset, decision in (_TABLES[number] for number in tables):
        if name == "population":
            levels = LEVELS * (dataset == "synthetic")
        else:
            model = MODELS[name]
            levels = model.levels * (dataset in model.datasets and decision == model.decision)
        for trained in levels[:1] if quick else levels:
            yield dict(zip(_KEY, (dataset, decision, name, trained), strict=True))


def figures_of(line: Row, repeats: int | None, quick: bool) -> Row:
    """Work out one line."""
    if line["model"] == "population":
        exact = population.optimum(line["decision"], line["trained"], TESTED)
        return dict(zip(COLUMNS[::2], exact, strict=True))
    count = 1 if quick else repeats or REPEATS[line["dataset"]]
    return measure(line["model"], line["dataset"], line["trained"], count, quick)


def _saved(path: Path) -> dict[tuple[Any, ...], Row]:
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    return {tuple(row[key] for key in _KEY): row for row in rows}


def main(argv: list[str] | None = None) -> None:
    """Run the chosen models, save each line as it ends, then tabulate all that is saved."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kashima", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke test on a few rows")
    parser.add_argument("--out", type=Path, help="write here, and leave the report alone")
    parser.add_argument(
        "--only", nargs="*", choices=_NAMES, default=_NAMES, help="rerun these; keep the others"
    )
    parser.add_argument("--table", type=int, choices=_TABLES, help="only this table of the paper")
    parser.add_argument("--repeats", type=int, metavar="N", help="in place of 50, or 20 for loans")
    parser.add_argument("--resume", action="store_true", help="skip the lines that are saved")
    options = parser.parse_args(argv)
    if options.repeats is not None and options.repeats < 1:
        parser.error(f"--repeats must be at least 1, got {options.repeats}.")
    is_rough = options.quick or options.repeats is not None  # so it never replaces the report's
    if options.resume and is_rough and not options.out:
        parser.error("--resume with --repeats or --quick needs the --out folder of the first run.")
    out = options.out or (Path(tempfile.mkdtemp(prefix="kashima-")) if is_rough else None)
    path = (out or report.RESULTS) / "kashima.csv"
    pictures = out or report.page("kashima").parent
    path.parent.mkdir(parents=True, exist_ok=True)

    print(f"Each line is saved in {path} as it ends.")
    saved, tables = _saved(path), [options.table] if options.table else list(_TABLES)
    for line in (each for name in options.only for each in lines_of(name, tables, options.quick)):
        if not (options.resume and tuple(line.values()) in saved):
            with warnings.catch_warnings(action="ignore", category=ConstantRuleWarning):
                saved[tuple(line.values())] = line | figures_of(
                    line, options.repeats, options.quick
                )
            merged = pd.DataFrame(saved.values(), columns=_FIELDS).sort_values(_KEY)
            merged.to_csv(partial := path.with_suffix(".part"), index=False, float_format="%.5g")
            partial.replace(path)
    if not path.exists():
        sys.exit(f"{path} does not exist yet. Name a model after --only, or leave it out.")

    results = pd.read_csv(path)
    if options.table and out:
        name = "-".join(_TABLES[options.table])
        report.show({name: paper_table(with_paper(results), *_TABLES[options.table])})
        return
    first = (_splits(dataset, 0, quick=options.quick) for dataset in REPEATS)
    figures.cost_distributions(*first).savefig(pictures / "kashima-costs.png", dpi=90)
    figures.summary(results).savefig(pictures / "kashima-summary.png", dpi=90)
    report.show(made := dict(make_tables(results)))
    if out is None:
        report.publish("kashima", made)
    print(f"\nResults are in {path}, figures in {pictures}.")


if __name__ == "__main__":
    main()
