import numpy as np
import pandas as pd
import pytest

from benchmarks import report
from benchmarks.kashima.__main__ import main
from benchmarks.kashima.models import MODELS
from benchmarks.kashima.population import optimum
from benchmarks.kashima.splits import make_splits
from benchmarks.kashima.tables import make_tables
from cvar_opt import cvar, realized_costs
from cvar_opt.datasets import make_synthetic


def test_quick_run(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "REPORTS", tmp_path / "reports")
    main(["--quick", "--out", str(tmp_path)])
    results = pd.read_csv(tmp_path / "kashima.csv")
    assert set(results["model"]) == {"population", *MODELS}
    assert len(results) == sum(len(model.datasets) for model in MODELS.values()) + 2
    assert (np.diff(results.filter(like="cvar_"), axis=1) >= 0).all()
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_the_population_optimum_is_that_of_the_best_threshold():
    X, costs = make_synthetic(200_000, random_state=0)
    rules = [(X[:, 0] > cut).astype(int) for cut in np.linspace(-2, 3, 21)]
    simulated = min(cvar(realized_costs(rule, costs), 0.9) for rule in rules)
    (one_action,), (shares,) = (optimum(kind, 0.9, (0.9,)) for kind in ("action", "shares"))
    assert one_action == pytest.approx(simulated, abs=0.004)
    assert shares == pytest.approx(0.675, abs=0.001)


def test_no_applicant_is_both_trained_and_tested_on():
    for split in make_splits("german", 0):
        training, test = (set(map(tuple, X)) for X in (split.training.X, split.X))
        assert not training & test
        assert len(training) + len(test) == 1000


def test_the_report_shows_the_recorded_results():
    page = report.page("kashima").read_text(encoding="utf-8")
    for name, table in make_tables(pd.read_csv(report.RESULTS / "kashima.csv")):
        assert report.markdown_table(table) in page, name


def test_one_table_is_saved_line_by_line_and_resumed(tmp_path, capsys):
    options = ["--quick", "--out", str(tmp_path), "--table", "3", "--resume", "--only"]
    main([*options, "always_first", "constant_shares"])
    main([*options, "always_first", "always_second"])
    saved = pd.read_csv(tmp_path / "kashima.csv")
    assert saved[["dataset", "model"]].to_numpy().tolist() == [
        ["german", "always_first"],
        ["german", "always_second"],
    ]
    assert capsys.readouterr().out.count("always_first, german") == 1
