from dataclasses import replace

import pandas as pd
import pytest

from benchmarks.stress.__main__ import main
from benchmarks.stress.cases import draw_case
from benchmarks.stress.reference import solve_reference
from benchmarks.stress.trial import run_trial


def test_the_quick_run_finds_no_fault(tmp_path):
    assert main(["--quick", "--out", str(tmp_path)]) == 0
    assert set(pd.read_csv(tmp_path / "stress.csv").loss) == {"linear", "simplex hinge", "margin"}


def test_a_better_reference_would_show_as_a_fault():
    case = draw_case(0)
    reference = solve_reference(case)
    assert run_trial(case, reference, "native").fault == ""
    better = replace(reference, objective=reference.objective - 0.01)
    assert run_trial(case, better, "native").fault == "invalid bound"


@pytest.mark.parametrize("seed", [300481, 301063, 302421, 302855])
def test_a_variable_that_equalities_pin_to_within_rounding_certifies(seed):
    case = draw_case(seed)
    trial = run_trial(case, solve_reference(case), "native")
    assert (trial.outcome, trial.fault) == ("optimal", "")
