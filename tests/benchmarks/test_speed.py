"""The speed benchmark: its peers solve the stated problems, and its ratios follow the times."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import report
from benchmarks.speed import against, data, results
from benchmarks.speed.__main__ import main
from benchmarks.speed.adapters import ADAPTERS, missing_package
from benchmarks.speed.cases import BENIGN, CASES
from benchmarks.speed.everyday import __main__ as everyday
from benchmarks.speed.judge import Judge
from benchmarks.speed.runner import hopeless
from benchmarks.speed.tables import make_tables
from benchmarks.speed.tasks import Answer

BY_NAME = {case.name: case for case in CASES}
# OSQP and cvqp claim only a few digits at their defaults.
CLAIMS = {"osqp": 1e-3, "cvqp": 5e-2}
# Appended to a copy of the package, it makes a version whose `minimize_cvar` never certifies.
UNCERTIFIED = """
from dataclasses import replace
__version__, solve_truly = "0.0.1", minimize_cvar
def minimize_cvar(*arguments, **options):
    solution = solve_truly(*arguments, **options)
    return replace(solution, certificate=replace(solution.certificate, optimal=False))
"""


def judged(task, solver):
    if package := missing_package(solver):
        pytest.skip(f"{package} is not installed")
    with ADAPTERS[solver](task, 1) as call:
        return Judge(task)(call())


def assert_reaches_its_claim(solver, row):
    assert abs(row["excess"]) <= CLAIMS.get(solver, 1e-6)
    assert row["violation"] <= CLAIMS.get(solver, 1e-6)


def run_benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks.speed", "--quick", *map(str, arguments)]
    return subprocess.run(
        command, cwd=report.REPORTS.parent, check=True, capture_output=True, text=True
    ).stdout


def recorded_files():
    paths = [report.page("speed"), report.page("speed").with_name("speed.png")]
    return {path: path.read_bytes() for path in [*paths, *report.RESULTS.glob("speed*")]}


def test_quick_run_merges_true_answers_and_leaves_the_records_alone(tmp_path):
    before, path = recorded_files(), tmp_path / "speed-quick.csv"
    results.record(path, run("factor-1e4x50", "ours", 7.0))
    results.record(path, run("factor-1e6x50", "ours", 777.0))
    # A cluster is slow to start, and the Dask solve has tests of its own.
    solvers = [one for one in ADAPTERS if one != "ours-dask" and not missing_package(one)]
    only = ["factor-1e6x50", "allocator-2e4x20", "bank-0.95", "book-2e4x500"]
    output = run_benchmark("--out", tmp_path, "--only", *only, "--solvers", *solvers)

    rows = results.load(path)
    assert rows.pop(("factor-1e4x50", "ours"))["seconds"] == 7.0
    assert rows["factor-1e6x50", "ours"]["seconds"] != 777.0
    assert {"ours-float32", "ours-memmap", "clarabel", "dual-lp", "cuts"} <= {s for _, s in rows}
    assert ("book-2e4x500", "worst-rows") in rows
    for (_, solver), row in rows.items():
        assert row["status"] == "ok", row
        if solver != "product":
            assert_reaches_its_claim(solver, row)
    assert "Skipping bank-0.95" in output
    assert recorded_files() == before


@pytest.mark.parametrize(
    ("name", "peer"),
    [(case.name, peer) for case in CASES if case.group == "limits" for peer in case.peers],
)
def test_peers_honour_constraints_that_bind(name, peer):
    task = BY_NAME[name].make(300, 10)
    assert_reaches_its_claim(peer, judged(task, peer))
    plain = Judge(replace(task, limits={}))._reference.objective
    assert Judge(task)._reference.objective != pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize("peer", ["clarabel", "dual-lp", "cuts"])
@pytest.mark.parametrize("beta", [0.8, 0.977, 0.999])
def test_peers_count_fractional_tails(peer, beta):
    assert_reaches_its_claim(peer, judged(data.portfolio(150, 6, beta=beta), peer))


@pytest.mark.parametrize("surrogate", ["margin", "simplex_hinge"])
@pytest.mark.parametrize(("n_actions", "kernel"), [(2, "linear"), (2, "rbf"), (4, "linear")])
def test_hand_written_rules_are_the_estimators_problems(surrogate, n_actions, kernel):
    settings = {"surrogate": surrogate, "kernel": kernel, "beta": 0.8, "mean_weight": 0.3}
    task = data.doses(60, 3, n_actions=n_actions, **settings)
    task.X[:, 1] = task.X[:, 0] > 0.5
    task.costs[:10] = task.costs[:10].round()  # ties for the cheapest action
    assert_reaches_its_claim("clarabel", judged(task, "clarabel"))


def test_the_worst_rows_reach_the_optimum_of_a_book_whose_caps_bind():
    book = BY_NAME["book-2e4x500"].make(3000, 60)
    assert_reaches_its_claim("worst-rows", judged(book, "worst-rows"))
    assert Judge(book)._reference.objective > -0.99 * book.margins.sum()


@pytest.mark.parametrize("name", BENIGN)
def test_each_cliff_has_its_right_ending(name):
    task = BY_NAME[name].make(400, 20)
    assert task.answer().columns["certified"]
    assert not replace(task, endings=()).answer().columns["certified"]
    assert BY_NAME[name].shape == BY_NAME[BENIGN[name]].shape


@pytest.mark.parametrize("solver", ["ours-frontier-100", "ours-batch", "ours-batch-2"])
def test_repeated_small_work_is_certified(solver):
    assert judged(data.portfolio(40, 3), solver)["certified"]


def test_judge_sees_a_poor_point_and_an_infeasible_one():
    judge = Judge(data.portfolio(200, 5))
    assert judge(Answer(np.full(5, 0.2)))["excess"] > 0.01
    assert judge(Answer(np.full(5, 0.1)))["violation"] > 0.1


def run(case, solver, seconds, status="ok", **columns):
    row = {"case": case, "solver": solver, "status": status, "seconds": seconds, "threads": 1}
    row |= {"rows": 100, "columns": 5, "input_mb": 100.0, "machine": "m", "software": "s"}
    if status == "ok":
        row |= {"excess": 1e-9, "violation": 0.0, "extra_mb": 10.0}
    return row | ({"certified": status == "ok"} if "ours" in solver else {}) | columns


def keyed(*rows):
    return {(row["case"], row["solver"]): row for row in rows}


def cell(rows, table, case, column):
    return make_tables(keyed(*rows))[table].set_index("case").loc[case, column]


@pytest.mark.parametrize(
    ("ours", "peer", "expected"),
    [
        ({}, {"seconds": 45.0}, "45 (cuts)"),
        ({}, {"seconds": 5.0}, "5 (cuts)"),
        ({}, {"seconds": 5.0, "excess": 1e-3}, "50 (ecos)"),
        ({}, {"seconds": 5.0, "violation": 1e-3}, "50 (ecos)"),
        ({}, {"seconds": 5.0, "status": "timeout"}, "> 5 (cuts)"),
        ({}, {"seconds": 45.0, "status": "timeout"}, "> 45 (cuts)"),
        ({}, {"seconds": 5.0, "status": "skipped"}, "> 5 (cuts)"),
        ({"certified": False}, {"seconds": 20.0}, ""),
        ({"status": "timeout"}, {"seconds": 20.0}, ""),
    ],
)
def test_lead_counts_only_certified_runs_and_accurate_peers(ours, peer, expected):
    case = "factor-1e5x50"
    rows = run(case, "ours", 1.0, **ours), run(case, "cuts", **peer), run(case, "ecos", 50.0)
    assert cell(rows, "sizes", case, "lead") == expected


@pytest.mark.parametrize(("earlier", "expected"), [(4.0, "50 (ecos)"), (6.0, "> 5 (cuts)")])
def test_a_skipped_peer_bounds_the_lead_unless_it_was_outrun(earlier, expected):
    small, case = "factor-1e4x50", "factor-1e5x50"
    rows = [run(small, "cuts", 5.0), run(small, "ecos", earlier), run(case, "ours", 1.0)]
    rows += [run(case, "cuts", 5.0, "skipped"), run(case, "ecos", 50.0)]
    assert cell(rows, "sizes", case, "lead") == expected


def test_our_own_ratios_are_computed():
    case = "factor-1e7x50"
    rows = [run(case, "ours", 5.0, extra_mb=40.0), run(case, "product", 1.0)]
    assert cell(rows, "largest", case, "in products") == "5"
    assert cell(rows, "largest", case, "over the input") == "40%"
    rows = [run("ten-caps", "ours", 13.0)]
    assert cell(rows, "cliffs", "ten-caps", "multiple") == ""
    rows.append(run("benign-1e5x50", "ours", 1.0))
    assert cell(rows, "cliffs", "ten-caps", "multiple") == "13"
    rows[0]["certified"] = False
    assert cell(rows, "cliffs", "ten-caps", "multiple") == ""


def test_a_peer_is_skipped_only_after_a_smaller_case():
    recorded = keyed(run("factor-1e5x50", "osqp", 60.0, "timeout"))
    assert hopeless(BY_NAME["factor-1e6x50"], "osqp", 60, recorded).status == "skipped"
    assert hopeless(BY_NAME["factor-1e6x50"], "osqp", 600, recorded) is None
    assert hopeless(BY_NAME["factor-1e6x50"], "ecos", 60, recorded) is None
    for name in ("factor-1e5x50", "factor-1e4x500", "beta-0.99"):
        assert hopeless(BY_NAME[name], "osqp", 60, recorded) is None


def test_publish_fills_every_marker_from_the_csv(tmp_path):
    before, case = recorded_files(), "factor-1e5x50"
    for row in run(case, "ours", 2.0), run(case, "cuts", 1.0), run(case, "osqp", 30.0, "timeout"):
        results.record(tmp_path / "speed.csv", row)
    main(["--publish", "--out", str(tmp_path)])

    page = (tmp_path / "speed.md").read_text(encoding="utf-8")
    assert "| **0.5 (cuts)** | 2 s<br>1e-09<br>10 MB | > 30 s |" in page
    assert set(re.findall("<!-- table: (.*) -->", page)) == {*make_tables({}), "everyday"}
    assert all(f"<!-- table: {name} -->\n| " in page for name in make_tables({}))
    assert (tmp_path / "speed.png").stat().st_size > 0
    assert recorded_files() == before


def test_quick_cannot_be_published(capsys):
    with pytest.raises(SystemExit):
        main(["--quick", "--publish"])
    assert "not allowed with" in capsys.readouterr().err


def test_against_runs_the_other_checkout_and_leaves_the_records_alone(tmp_path):
    before, package = recorded_files(), tmp_path / "other" / "cvar_opt"
    shutil.copytree(report.REPORTS.parent / "cvar_opt", package)
    with (package / "__init__.py").open("a") as file:
        file.write(UNCERTIFIED)
    run_benchmark("--against", package.parent, "--out", tmp_path, "--only", "factor-1e5x50")

    rows = pd.read_csv(path := tmp_path / "speed-against-quick.csv", index_col="case")
    assert rows.other_certified.to_dict() == {
        "factor-1e5x50": False,
        "factor-1e5x50, frontier": True,
    }
    assert rows.certified.all()
    assert set(rows.other_version) == {"0.0.1"}
    assert against.against_table(path).earlier[0].endswith("not certified")
    assert recorded_files() == before


def test_the_ratio_is_the_median_over_pairs():
    this, other = [2.0, 3.0, 40.0, 5.0, 6.0], [1.0, 3.0, 10.0, 10.0, 2.0]
    row = against.summarize(*([(seconds, True) for seconds in runs] for runs in (this, other)))
    assert (row["lower_quartile"], row["ratio"], row["upper_quartile"]) == (1, 2, 3)
    assert (row["seconds"], row["other_seconds"], row["pairs"]) == (5, 3, 5)


def test_against_needs_a_checkout(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--against", str(tmp_path)])
    assert "must be a folder that holds cvar_opt/" in capsys.readouterr().err


def test_it_uses_no_private_module_and_so_can_time_another_release():
    sources = Path(against.__file__).parent.rglob("*.py")
    assert not [path.name for path in sources if "from cvar_opt._" in path.read_text("utf-8")]


def test_everyday_work_agrees_with_its_peers(tmp_path):
    before, names = recorded_files(), ["factor-100x10", "book", "long-short", "infeasible-sectors"]
    everyday.main(["--quick", "--out", str(tmp_path), "--only", *names])
    rows = pd.read_csv(tmp_path / "speed-everyday.csv").set_index("case")
    assert sorted(rows.index) == sorted(names)
    assert (rows["difference"][names[:3]] < 1e-6).all()
    assert "| 100 x 10, factor losses |" in (tmp_path / "speed.md").read_text(encoding="utf-8")
    assert recorded_files() == before
