"""Run a benchmark that is a few independent parts, each of which gives one table."""

import argparse
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import report


class Options(NamedTuple):
    """The folder of data that is not distributed, if any, and the processes that may run."""

    data: Path | None
    quick: bool
    jobs: int


class Part(NamedTuple):
    """`run` gives a table of ready-formatted cells. It needs the `file`, if that is named."""

    run: Callable[[Options], pd.DataFrame]
    file: str | None = None


def run_parts(
    name: str, about: str | None, parts: Mapping[str, Part], argv: list[str] | None
) -> None:
    """Print each chosen part's table, and write it into the report."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=about)
    add, files = (
        parser.add_argument,
        ", ".join(filter(None, (part.file for part in parts.values()))),
    )
    add("--only", nargs="+", choices=list(parts), default=list(parts), help="only these parts")
    add("--data", type=Path, metavar="FOLDER", help=f"it holds {files or 'nothing that is needed'}")
    add("--jobs", type=int, default=1, metavar="N", help="processes, for what is not timed")
    add("--quick", action="store_true", help="a smoke test on a few rows")
    add("--out", type=Path, metavar="DIR", help="write a copy of the report here")
    given = parser.parse_args(argv)
    out = given.out or (Path(tempfile.mkdtemp(prefix=f"{name}-")) if given.quick else None)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"  # for the processes that are yet to start
    tables = {}
    for key in given.only:
        if (file := parts[key].file) and not (given.data and (given.data / file).is_file()):
            print(f"Skipping {key}: give --data the folder that holds {file}.")
            continue
        with threadpool_limits(1):
            tables[key] = parts[key].run(Options(given.data, given.quick, given.jobs))
        report.show({key: tables[key]})
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
        report.publish(name, tables, out)
