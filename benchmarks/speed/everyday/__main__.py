"""Time small, repeated and capped solves beside their peers."""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from benchmarks import report
from benchmarks.speed import version

_CSV = "speed-everyday.csv"


def main(argv: list[str] | None = None) -> None:
    """Run the chosen work, record it, and write the report's table."""
    # The process for an earlier release imports this file, and must not get this release with it.
    from threadpoolctl import threadpool_limits

    from benchmarks.speed import results
    from benchmarks.speed.everyday.table import everyday_table

    options = _parser().parse_args(argv)
    folder = options.out or (Path(tempfile.mkdtemp()) if options.quick else report.RESULTS)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"  # for whatever is yet to be loaded
    with threadpool_limits(1):
        for row in _rows(options):
            results.replace_cases(folder / _CSV, [row | {"machine": results.machine()}])
            print(f"{row['case']:20} {row['seconds']:.3g} s, lead {row.get('lead')}", flush=True)
    if (folder / _CSV).exists():
        report.show(tables := {"everyday": everyday_table(folder / _CSV)})
        report.publish("speed", tables, None if folder == report.RESULTS else folder)


def _rows(options: argparse.Namespace) -> Iterator[dict]:
    from benchmarks.speed.everyday import works
    from benchmarks.speed.everyday.work import Options, race, take_turn

    given = Options(options.data, options.quick)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        release = options.against and other.submit(version.use, options.against.resolve()).result()

        def earlier_turn(name: str) -> tuple[float, object]:
            return other.submit(works.our_turn, name, given).result()

        for name in works.WORKS:
            if not any(fnmatchcase(name, pattern) for pattern in options.only):
                continue
            if name == "fortitudo" and options.data is None:
                print("Skipping fortitudo: give --data the folder that holds its files.")
                continue
            try:
                work = works.make(name, given)
            except ImportError as error:
                print(f"Skipping {name}: {error}. The report says what to install.")
                continue
            ours, row = partial(take_turn, work.ours), {"case": name, "work": work.title}
            peers = {peer: partial(take_turn, call) for peer, call in work.peers.items()}
            if release and not peers:
                peers = {f"release {release}": partial(earlier_turn, name)}
            races = [{"peer": peer} | race(ours, turn, given.quick) for peer, turn in peers.items()]
            yield row | (min(races, key=lambda each: each["lead"]) if races else _alone(ours))


def _alone(ours: partial) -> dict:
    return {"seconds": min(ours()[0], ours()[0])}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.everyday", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="*", default=["*"], metavar="PATTERN", help="such as 'quantile-*'")
    add("--data", type=Path, metavar="FOLDER", help="it holds fortitudo/")
    add("--against", type=Path, metavar="PATH", help="a built checkout, for work with no peer")
    add("--out", type=Path, metavar="DIR", help="keep the results and a copy of the report here")
    add("--quick", action="store_true", help="a smoke test on a few rows")
    return parser


if __name__ == "__main__":
    main()
