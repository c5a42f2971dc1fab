import pytest

from benchmarks import report
from benchmarks.books import __main__ as books
from benchmarks.drawdown import __main__ as drawdown
from benchmarks.logged import __main__ as logged


@pytest.mark.parametrize(
    ("benchmark", "name", "parts"),
    [
        (books, "books", ["german"]),
        (logged, "logged", ["rules", "coverage"]),
        (drawdown, "drawdown", ["speed", "memory"]),
    ],
)
def test_a_quick_run_writes_its_own_tables_into_a_copy(benchmark, name, parts, tmp_path):
    before = report.page(name).read_text(encoding="utf-8")
    benchmark.main(["--quick", "--out", str(tmp_path), "--only", *parts])
    copy = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
    assert all(f"<!-- table: {part} -->\n| " in copy for part in parts)
    assert copy != before == report.page(name).read_text(encoding="utf-8")
