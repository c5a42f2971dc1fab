import pytest

from benchmarks.ablation.__main__ import measure, stress_job
from benchmarks.ablation.steps import STEPS


@pytest.mark.filterwarnings("ignore::cvar_opt.ConvergenceWarning")
def test_a_step_is_seen_to_be_used_and_can_be_turned_off():
    name, step = "outcome: stalled", STEPS["outcome: stalled"]
    runs = {seed: measure(lambda seed=seed: stress_job(seed)) for seed in range(20)}
    users = [seed for seed, run in runs.items() if name in run.steps]
    assert 0 < len(users) < len(runs)
    with step.turned_off():
        assert all(name not in measure(lambda seed=seed: stress_job(seed)).steps for seed in users)
