"""The verifier's bounds hold in exact arithmetic, and no false claim passes."""

import copy
import itertools
from fractions import Fraction

import numpy as np
import pytest

import cvar_opt as co
from benchmarks import verifier
from cvar_opt import verify
from cvar_opt._io.container import write
from cvar_opt.terms import Absolute, CVaR
from tests.storage.kinds import KINDS, LOSSES, STORED


def exact(values):
    return np.vectorize(lambda v: Fraction(*v.as_integer_ratio()), otypes=[object])(values)


def checked(header):
    with verify.refusing("The header"):
        return verify.check(header)


@pytest.fixture(params=[verify.REAL, np.float64], ids=["extended", "double"])
def precision(request, monkeypatch):
    eps = np.finfo(request.param).eps
    for name, value in {"REAL": request.param, "EPS": eps, "LIBRARY": 8 * eps}.items():
        monkeypatch.setattr(verify, name, value)


@pytest.mark.parametrize("seed", range(12))
def test_the_bounds_hold_in_fractions(seed, precision, tmp_path):
    # Two assets under a budget: the optimum is where two rows cross, or at a kink or an end.
    rng = np.random.default_rng(seed)
    losses, weights = rng.normal(size=(5, 2)) + 1e6 * (seed % 2), rng.random(5)
    beta, fee, held = [0.0, 0.3, 0.7, 1.0][seed // 2 % 4], 0.1, 0.3
    objective = CVaR(losses, beta, sample_weight=weights) + Absolute([fee, 0], center=held)
    options = {"max_assets": 1} if seed >= 8 else {}
    co.minimize(objective, lower=0, budget=1, **options).save(path := tmp_path / "tiny.npz")
    rows, p = exact(losses), exact(weights) / exact(weights).sum()

    def value(x):
        each = rows @ x
        tails = (a + p @ np.maximum(each - a, 0) / (1 - Fraction(beta)) for a in each)
        return (min(tails) if beta < 1 else max(each)) + Fraction(fee) * abs(x[0] - Fraction(held))

    crossings = [
        (b[1] - a[1]) / (a[0] - a[1] - b[0] + b[1]) for a, b in itertools.combinations(rows, 2)
    ]
    shares = [0, 1] + ([] if options else [Fraction(held), *crossings])
    optimum = min(value(np.array([t, 1 - t])) for t in shares if 0 <= t <= 1)

    header = verify.read(path)
    given = header["multipliers"]["values"]
    for noise in (0, 1e-16, 1e-15, 1e-9, 1):
        header["multipliers"]["values"] = given * (1 + noise * rng.normal(size=len(given)))
        with np.errstate(all="ignore"):
            problem = verify.Problem(header)
            bound = problem.lower_bounds()[0]  # before it is rounded to float64
        assert exact(bound) <= optimum
        assert exact(problem.outputs.high[0]) >= value(exact(header["x"]))
        assert noise or optimum - exact(bound) < 1e-7


@pytest.mark.parametrize("kind", ["unbounded", "logistic", "parity"])
def test_free_variables_pass_in_either_precision_but_a_true_slope_does_not(kind, precision):
    header = verify.read(STORED / f"{kind}.npz")
    found = checked(header)
    assert not found["failures"]
    assert found["rests on residuals"] or kind == "parity"  # whose slopes can be proved positive
    header["terms"].append(
        {"kind": "linear", "coefficients": -1e-11 * (1 + np.arange(len(header["x"])))}
    )
    n_values = sum(len(term.get("levels", [0])) for term in header["terms"])
    header["outputs"][0]["parts"].append([1.0, n_values - 1])
    assert checked(header)["lower bound"] == -np.inf


def test_balls_hold_the_exact_result(precision):
    rng = np.random.default_rng(0)
    matrix, x, y = rng.normal(size=(30, 30)) * 1e8, *rng.random((2, 30))
    ball = verify.Matrix(matrix, 30).times(verify.Ball(x) / (verify.Ball(y) + 0.1)) * y - x
    truth = exact(matrix) @ (exact(x) / (exact(y) + Fraction(0.1))) * exact(y) - exact(x)
    for found, right in ((ball, truth), (ball.sum(), truth.sum())):
        assert np.all((exact(found.low) <= right) & (right <= exact(found.high)))
        assert np.any(exact(found.mid) != right)


@pytest.mark.parametrize("kind", KINDS)
def test_no_multipliers_prove_too_much_and_the_scale_is_the_judges(kind):
    header, rng = verify.read(STORED / f"{kind}.npz"), np.random.default_rng(0)
    best, given = header["claim"]["objective"], header["multipliers"]["values"]
    for noise in (1e-6, 1e-2, 3):
        forged = copy.deepcopy(header)
        forged["multipliers"]["values"] = given * (1 + noise * rng.normal(size=len(given)))
        forged["x"] = header["x"] * (1 + min(noise, 0.1) * rng.normal(size=len(header["x"])))
        assert checked(forged)["lower bound"] <= best + 1e-9
    assert checked(forged)["failures"]
    loaded = co.load(STORED / f"{kind}.npz")
    point = co._certify.point.Point(loaded.problem._model, loaded.x)
    assert checked(header)["scale"] == pytest.approx(point.scale.of(0), rel=1e-6)


def test_a_file_cannot_loosen_the_tolerance_or_misstate_a_figure(tmp_path):
    header = verify.read(STORED / "linear.npz")
    header["x"] = 0.999 * header["x"] + 0.001 / 4
    header["claim"]["tol"] = 0.1
    write(path := tmp_path / "loose.npz", header)
    assert [verify.main([str(path), *more]) for more in ([], ["--tol", "0.1"])] == [1, 0]
    for part, key in (("claim", "objective"), ("claim", "lower_bound"), ("ratio", "ratio")):
        header = verify.read(STORED / "ratio.npz")
        header[part][key] += 1e-4
        (failure,) = checked(header)["failures"]
        assert failure.endswith("is as stated")


def test_a_tree_must_cover_every_portfolio():
    header = verify.read(STORED / "tree.npz")
    with pytest.raises(ValueError, match="end before their tree"):
        checked(header | {"branches": header["branches"][:-1]})
    assert "the gap is within tol" in checked(header | {"branches": None})["failures"]
    fewer = header["positions"] | {"least": np.full(4, 0.55)}
    with pytest.raises(ValueError, match="tree"):
        checked(header | {"positions": fewer})


def test_the_benchmark_makes_each_claim_false_and_sees_it_rejected(tmp_path):
    found = verifier.trial(co.minimize_cvar(LOSSES, 0.8), 0, tmp_path / "case.npz")
    assert set(verifier.CHANGES) < set(found)
    assert all(found.values())
