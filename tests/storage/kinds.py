"""A small solution of each kind. Run as a module, it adds any that tests/stored/format-1 lacks."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import cvar_opt as co
from cvar_opt._model.losses.absolute import AbsoluteLoss
from cvar_opt._model.losses.logistic import LogisticLoss
from cvar_opt._model.losses.multinomial import MultinomialLoss
from cvar_opt._model.losses.squared import SquaredLoss
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

STORED = Path(__file__).parent.parent / "stored" / "format-1"

rng = np.random.default_rng(0)
LOSSES = rng.normal(size=(20, 4)) + rng.normal(size=(20, 1)) - [0.5, 0.6, 0.7, 0.8]
FRAME = pd.DataFrame(LOSSES, columns=["a", ("b", 1), 7, date(2020, 1, 2)])
X, COSTS, Y, WEIGHTS = rng.normal(size=(20, 2)), rng.random((20, 3)), *rng.random((2, 20))
SPARSE = sparse.csr_array(LOSSES * (rng.random((20, 4)) < 0.6))


def mandate():
    held = dict.fromkeys(FRAME.columns, 0.25)
    risk = CVaR(FRAME, 0.8, sample_weight=WEIGHTS) + 0.5 * CVaR(FRAME, 0.9) + 0.1 * Mean(FRAME)
    limits = {
        "turnover": Absolute(center=held) <= 0.3,
        "book": CVaR(co.LinearLoss(FRAME[[7, "a"]], offset=Y), 0.7, subset=True) + 1 <= 3,
        ("floor", 1): Linear({"a": 1.0}) >= 0.3,
        "return": Mean(FRAME) >= -5,
        "variance": Quadratic(np.cov(LOSSES.T), center=0.1) <= 5,
    }
    rows = pd.DataFrame([[0, 1, 1, 0]], index=["pair"], columns=FRAME.columns)
    objective = risk + Absolute(0.01, below=0.02) + Quadratic(0.1) + Linear([0, 0.1, 0, 0]) + 2
    return co.minimize(objective, limits, lower=-0.1, budget=1, A_ub=rows, b_ub=[0.5])


def learned(loss):
    return co.solve(co.Problem(loss, 0.7, l2=0.01, mean_weight=0.3))


def recourse():
    loss = co.LinearLoss(LOSSES) + 3 * co.MaxLoss(co.LinearLoss(-SPARSE, offset=Y), 0)
    return co.minimize_cvar(loss, 0.8)


KINDS = {
    "linear": lambda: co.minimize_cvar(LOSSES, 0.8, max_mean=0, max_cvar={0.9: 9}),
    "sparse": lambda: co.minimize_cvar(SPARSE, 0.8, A_ub=sparse.eye_array(4), b_ub=[0.4] * 4),
    "mandate": mandate,
    "unbounded": lambda: co.minimize(CVaR(LOSSES, 0.8) + Quadratic(np.cov(LOSSES.T)), budget=1),
    "maximum": recourse,
    "simplex-hinge": lambda: learned(co.SimplexHingeLoss(X, COSTS)),
    "margin": lambda: learned(co.MarginLoss(sparse.csr_array(X), COSTS)),
    "logistic": lambda: learned(LogisticLoss(X, COSTS)),
    "multinomial": lambda: learned(MultinomialLoss(X, 1 - np.eye(3)[COSTS.argmin(1)])),
    "absolute": lambda: learned(AbsoluteLoss(X, Y, under=3, center=0.5, scale=2)),
    "squared": lambda: learned(SquaredLoss(X, Y)),
    "parity": lambda: co.risk_parity(LOSSES, 0.8),
    "ratio": lambda: co.maximize_ratio(LOSSES, 0.8, costs=Absolute(0.01, center=0.25)),
    "tree": lambda: co.minimize_cvar(LOSSES, 0.8, max_assets=2, min_position=0.45, lower=-0.5),
    "ratio-tree": lambda: co.maximize_ratio(LOSSES, 0.8, max_assets=2, upper=0.7),
}

if __name__ == "__main__":
    for name, make in KINDS.items():
        if not (STORED / f"{name}.npz").exists():
            make().save(STORED / f"{name}.npz")
    if not (STORED / "linear-digests.npz").exists():
        KINDS["linear"]().save(STORED / "linear-digests.npz", data=False)
        np.save(STORED / "linear-data.npy", LOSSES)
