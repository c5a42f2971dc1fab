"""A new term is one file, `largest.py`, plus its case in the file format and in the verifier."""

import numpy as np
import pytest

import cvar_opt as co
from cvar_opt import verify
from cvar_opt._io import terms as file_format
from cvar_opt.terms import CVaR
from tests.terms.largest import Largest

SIMPLEX = {"lower": 0, "budget": 1}


class VerifiedLargest:
    """The verifier's case: the term's value, and a function below it from any stored shares."""

    shared = 0

    def __init__(self, stored, x, net):
        self.size = len(x.mid)
        self.amounts = x - verify.numbers(stored["over"], self.size)
        self.value = self.amounts[np.argmax(self.amounts.mid)]
        ties = 1.0 * (self.amounts.mid == self.value.mid)
        self.sensitivity = verify.Sensitivity(0, abs(net(ties / ties.sum())))

    def minorant(self, own, shared):
        shares = verify.Ball(own.clip(0))
        shares = shares / shares.sum()
        return (shares * self.amounts).sum(), shares, 0


@pytest.mark.parametrize(
    ("shape", "solver"),
    [((200, 8), "native"), ((30_000, 8), "native"), ((200, 90), "native"), ((200, 8), "highs")],
)
def test_a_cap_on_it_is_an_upper_bound(shape, solver):
    losses = co.datasets.make_scenarios(*shape, random_state=0)
    over = np.linspace(0, 0.04, shape[1])
    found = co.minimize(CVaR(losses), [Largest(over) <= 0.13], solver=solver, **SIMPLEX)
    bounded = co.minimize_cvar(losses, upper=over + 0.13)
    assert found.certificate.optimal
    assert found.cvar == pytest.approx(bounded.cvar, rel=1e-6)
    assert found.shadow_prices[0] == pytest.approx(bounded.shadow_prices["upper"].sum(), rel=1e-3)


def test_a_cap_under_its_least_value_is_named():
    losses = co.datasets.make_scenarios(200, 8, random_state=0)
    with pytest.raises(co.InfeasibleError, match=r"concentration.*0\.125"):
        co.minimize(CVaR(losses), {"concentration": Largest() <= 0.1}, **SIMPLEX)


def test_it_is_saved_loaded_and_verified(tmp_path, monkeypatch):
    monkeypatch.setitem(
        file_format._ATOMS, "largest", lambda stored, names: Largest(stored["over"])
    )
    monkeypatch.setitem(verify.TERMS, "largest", VerifiedLargest)
    losses = co.datasets.make_scenarios(200, 8, random_state=0)
    solution = co.minimize(CVaR(losses) + 0.01 * Largest(np.linspace(0, 0.1, 8)), **SIMPLEX)
    solution.save(path := tmp_path / "largest.npz")
    assert co.load(path).certificate.optimal
    assert verify.main([str(path)]) == 0
    header = verify.read(path) | {"x": 0.99 * solution.x + 0.01 / 8}
    with verify.refusing(path):
        assert "the gap is within tol" in verify.check(header)["failures"]
    assert not co.certify(solution.problem, header["x"], solution.multipliers).optimal
