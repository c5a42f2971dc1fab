"""The CSV of results: one row for each case and solver, replaced when it is run again."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from benchmarks.speed.adapters import ADAPTERS
from benchmarks.speed.cases import CASES

COLUMNS = [
    "case", "solver", "rows", "columns", "status", "seconds", "runs", "excess", "violation",
    "certified", "extra_mb", "input_mb", "client_mb", "note", "threads", "machine", "software",
]  # fmt: skip
_PACKAGES = {
    "clarabel": ["cvxpy", "clarabel"],
    "ecos": ["cvxpy", "ecos"],
    "osqp": ["cvxpy", "osqp"],
    "highs": ["cvxpy", "highspy"],
    "dual-lp": ["highspy"],
    "cuts": ["highspy"],
    "worst-rows": ["highspy"],
    "cvqp": ["cvqp"],
    "cvqp-tight": ["cvqp"],
    "ours-dask": ["dask"],
}

Row = dict[str, Any]
Results = dict[tuple[str, str], Row]


def load(path: Path) -> Results:
    """Read the rows by (case, solver), leaving out their empty cells."""
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    return {
        (row["case"], row["solver"]): {str(k): cell for k, cell in row.items() if pd.notna(cell)}
        for row in rows
    }


def record(path: Path, row: Row) -> None:
    """Merge one row into the file, which an interruption leaves whole."""
    row = row | {"machine": machine(), "software": _software(row["solver"])}
    results = load(path) | {(row["case"], row["solver"]): row}
    order = [(case.name, solver) for case in CASES for solver in ADAPTERS]
    table = pd.DataFrame([results[key] for key in order if key in results], columns=COLUMNS)
    table.to_csv(draft := path.with_suffix(".part"), index=False, float_format="%.5g")
    draft.replace(path)


def replace_cases(path: Path, rows: list[Row]) -> None:
    """Put rows in place of those of the same cases, in a file with any columns."""
    old = pd.read_csv(path).to_dict("records") if path.exists() else []
    order = [row["case"] for row in old + rows]
    kept = [row for row in old if all(row["case"] != new["case"] for new in rows)]
    table = pd.DataFrame(sorted(kept + rows, key=lambda row: order.index(row["case"])))
    table.to_csv(draft := path.with_suffix(".part"), index=False, float_format="%.10g")
    draft.replace(path)


@cache
def machine() -> str:
    """Describe the hardware."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).split(":")[1].strip()
    memory = psutil.virtual_memory().total / 1e9
    return f"{processor}, {psutil.cpu_count()} cores, {memory:.0f} GB, {platform.system()}"


@cache
def _software(solver: str) -> str:
    names = _PACKAGES.get(solver, ["numpy", "scipy"])
    return "; ".join(f"{name} {metadata.version(name)}" for name in names)
