"""What `save` does to a folder, and how `load` matches data by name."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt import verify
from cvar_opt.terms import CVaR, Mean, Quadratic

NAMES = list("abcd")
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=NAMES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof.npz"


def test_the_same_solve_saves_the_same_bytes(path):
    co.minimize_cvar(FRAME, 0.8).save(path)
    first = path.read_bytes()
    co.minimize_cvar(FRAME, 0.8).save(path)
    assert path.read_bytes() == first


def test_a_read_only_file_is_kept(path):
    path.write_text("signed off")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        co.minimize_cvar(FRAME, 0.8).save(path)
    assert path.read_text() == "signed off"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="it has no such modes")
@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_private_file_stays_private(path, monkeypatch, has_unnamed_files):
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path.touch(0o600)
    co.minimize_cvar(FRAME, 0.8).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert co.load(path).certificate.optimal
    assert list(path.parent.iterdir()) == [path]


def test_a_process_that_dies_in_a_save_leaves_nothing(path):
    try:
        os.close(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        pytest.skip("this file system has no unnamed files")
    script = "import os, sys, cvar_opt; os.fsync = lambda _: os._exit(9); "
    script += "cvar_opt.minimize_cvar([[4, 0], [0, 2]], 0.5).save(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("dtype", [float, pd.SparseDtype(float, 0)], ids=["dense", "sparse"])
def test_load_goes_by_name(path, dtype):
    frame = FRAME.astype(dtype)
    (solution := co.minimize_cvar(frame, 0.8)).save(path, data=False)
    shuffled = frame[list("cadb")]
    for data in (shuffled, co.LinearLoss(shuffled), co.Problem(shuffled)):
        assert co.load(path, data).weights == solution.weights
    for data, cause in [
        (frame.set_axis(list("bacd"), axis=1), r"\['b', 'a'\] where the file has \['a', 'b'\]"),
        (frame.rename(columns={"d": "e"}), r"\['e'\] where the file has \['d'\]"),
        (frame[NAMES[:3]], r"\[\] where the file has \['d'\]"),
        (frame.assign(e=frame.a), r"\['e'\] where the file has \[\]"),
    ]:
        with pytest.raises(ValueError, match=f"other names.*{cause}"):
            co.load(path, data)


def test_names_on_one_side_only_go_by_position(path):
    for solved, given in (FRAME, FRAME.to_numpy()), (FRAME.to_numpy(), FRAME):
        co.minimize_cvar(solved, 0.8).save(path, data=False)
        assert co.load(path, given).certificate.optimal


def test_two_matrices_in_two_orders(path):
    stressed = 2 * FRAME[NAMES[::-1]]
    solution = co.minimize(CVaR(FRAME, 0.8), [CVaR(stressed, 0.9) <= 9], lower=0, budget=1)
    solution.save(path, data=False)
    assert co.load(path, [2 * FRAME, FRAME[NAMES[::-1]]]).weights == solution.weights


def test_terms_on_some_of_the_variables(path):
    book = FRAME[["c", "a"]]
    limits = {
        "book": CVaR(book, 0.9, subset=True) <= 0.4,
        "mean": Mean(book, subset=True) >= -9,
        "variance": Quadratic(book.cov(), subset=True) <= 9,
    }
    solution = co.minimize(CVaR(FRAME, 0.8), limits, lower=0, budget=1)
    solution.save(path, data=False)
    loaded = co.load(path, FRAME[NAMES[::-1]])
    assert loaded.certificate.optimal
    again = co.minimize(loaded.problem.terms, loaded.problem.limits, lower=0, budget=1)
    assert again.weights == pytest.approx(solution.weights, abs=1e-5)
    FRAME.to_csv(table := path.with_suffix(".csv"))
    assert verify.main([str(path), str(table)]) == 0


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_matrix_that_was_given_names(path, kind):
    solution = co.minimize_cvar(matrix := kind(FRAME.to_numpy()), 0.8, names=NAMES)
    solution.save(path, data=False)
    assert co.load(path, matrix).weights == solution.weights
    assert co.load(path, co.Problem.from_terms(CVaR(matrix, names=NAMES))).certificate.optimal


def test_losses_that_look_like_prices_load_by_name(path):
    levels = 100 + FRAME.reindex(range(200), method="ffill").cumsum() / 100
    co.minimize_cvar(levels.to_numpy(), 0.8, names=NAMES).save(path, data=False)
    assert co.load(path, levels[NAMES[::-1]]).certificate.optimal
