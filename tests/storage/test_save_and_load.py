"""Solutions come back as they were saved, and files of format 1 always will."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt import verify
from cvar_opt.terms import CVaR, Linear
from tests.storage.kinds import FRAME, KINDS, LOSSES, SPARSE, STORED


@cache
def solved(kind):
    return KINDS[kind]()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof.npz"


def status_of(kind):
    """A bound on a free weight or an intercept rests on residuals, which has its own status."""
    rules = "simplex-hinge", "margin", "logistic", "multinomial", "absolute", "squared"
    return 3 if kind in ("unbounded", *rules) else 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_solution_comes_back(kind, path):
    solution = solved(kind)
    solution.save(path, data=False)
    loaded = co.load(path, solution.problem)
    assert loaded.certificate.optimal
    assert type(loaded) is type(solution)
    assert type(loaded.problem.loss) is type(solution.problem.loss)
    assert loaded.weights == solution.weights
    assert [each[1:] for each in loaded.history] == [each[1:] for each in solution.history]
    assert list(loaded.problem.limits) == list(solution.problem.limits)
    assert list(loaded.shadow_prices) == list(solution.shadow_prices)
    for key, price in solution.shadow_prices.items():
        assert loaded.shadow_prices[key] == pytest.approx(price, abs=1e-6)
    for name in ("objective", "cvar", "mean", "ratio", "ratio_bound", "excess_return"):
        assert getattr(loaded, name, 0) == pytest.approx(getattr(solution, name, 0), abs=1e-7)
    if hasattr(loss := solution.problem.loss, "coefficients"):
        np.testing.assert_equal(
            loaded.problem.loss.coefficients(loaded.x), loss.coefficients(loaded.x)
        )
    loaded.save(path)
    assert verify.main([str(path)]) == status_of(kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_file_loads_and_verifies(kind):
    loaded = co.load(STORED / f"{kind}.npz")
    assert loaded.certificate.optimal
    claim = verify.read(STORED / f"{kind}.npz")["claim"]
    assert loaded.objective == pytest.approx(claim["objective"], abs=1e-12)
    assert verify.main([str(STORED / f"{kind}.npz"), "--show"]) == status_of(kind)


def test_the_verifier_runs_alone_on_stored_digests(tmp_path):
    shutil.copy(verify.__file__, tmp_path)
    script = "import sys, runpy; sys.modules.update(cvar_opt=None, scipy=None); "
    script += "runpy.run_path('verify.py', run_name='__main__')"
    files = STORED / "linear-digests.npz", STORED / "linear-data.npy"
    command = [sys.executable, "-c", script, *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("lower bound: ", "gap: ", "PROVED optimal"))
    assert co.load(files[0], np.load(files[1])).certificate.optimal


def test_data_is_known_by_its_numbers(path):
    solved("linear").save(path, data=False)
    assert LOSSES.tobytes() not in path.read_bytes()
    for data in (LOSSES.tolist(), FRAME, np.asfortranarray(LOSSES), [SPARSE, LOSSES], {1: LOSSES}):
        assert co.load(path, data).certificate.optimal
    with pytest.raises(ValueError, match=r"without its data.*\(20, 4\)"):
        co.load(path)
    for other in (LOSSES[::-1], np.nextafter(LOSSES, 9), LOSSES.reshape(40, 2)):
        with pytest.raises(ValueError, match="data given has no array"):
            co.load(path, other)
    np.savetxt(text := path.with_suffix(".csv"), LOSSES, delimiter=",")
    assert [verify.main([str(path), *more]) for more in ([], [str(text)])] == [2, 0]

    solved("sparse").save(path, data=False)
    sparse.save_npz(data := path.with_name("data.npz"), SPARSE)
    assert verify.main([str(path), str(data)]) == 0
    assert co.load(path, SPARSE.tocoo()).certificate.optimal


def test_the_verifier_shows_the_problem_that_it_proved(path, capsys):
    limits = [Linear([1, 2, 0, 0]) <= 0.75, CVaR(FRAME, 0.9) <= 9]
    co.minimize(2 * CVaR(FRAME, 0.8), limits, lower=0, upper=0.6, budget=1, max_assets=3).save(path)
    assert verify.main([str(path), "--show"]) == 0
    shown = capsys.readouterr().out
    for line in [
        r"minimise: 2.0 \* CVaR\[0.8\].*\(20, 4\).*",
        r"limit: 1.0 \* CVaR\[0.9\].* <= 9.0",
        r"limit: 1.0 x\[0\] \+ 2.0 x\[1\] <= 0.75",
        r"limit: .* == 1.0",
        r"limit: at most 3 held.*",
        r"x\[3\] .*2020-01-02.* = .*, from 0.0 to 0.6",
    ]:
        assert re.search(f"^{line}$", shown, re.MULTILINE)


@pytest.mark.parametrize("kind", ["float32", "integers", "dask", "device"])
def test_any_kind_of_array_is_saved(kind, path):
    losses = np.round(9 * LOSSES).astype(int) if kind == "integers" else LOSSES.astype(np.float32)
    if kind == "dask":
        losses = pytest.importorskip("dask.array").from_array(losses, chunks=(10, 4))
    if kind == "device":
        losses = pytest.importorskip("array_api_strict").asarray(losses)
    co.minimize_cvar(losses, 0.8, sample_weight=np.arange(20)).save(path, data=False)
    assert co.load(path, losses).certificate.optimal


def test_names_keep_their_types_or_are_refused(path):
    names = [pd.Timestamp("2020-01-02", tz="UTC"), np.int64(3), 0.5, "é"]
    co.minimize_cvar(pd.DataFrame(LOSSES, columns=names), 0.8).save(path)
    assert co.load(path).names == tuple(names)
    odd = co.minimize(Linear([1, 2]), {frozenset(): Linear([1, 0]) <= 1}, lower=0)
    with pytest.raises(ValueError, match="frozenset"):
        odd.save(path)


def test_a_failed_save_leaves_the_older_file(path, monkeypatch):
    solved("linear").save(path)
    before = path.read_bytes()

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        solved("sparse").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(ValueError, match="folder"):
        solved("linear").save(path.parent)
