"""Learn lending rules on German Credit, score them on held-out applicants, and certify one."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from cvar_opt._data.measures import cvar
from cvar_opt._learn.costs.realized import realized_costs
from cvar_opt._learn.joint.cost_rules import CVaRAllocator, CVaRPolicy
from cvar_opt._learn.policies.plug_in import PlugInPolicy
from cvar_opt._solve.solve import solve
from cvar_opt._solve.versions import describe_inner_solvers
from cvar_opt.baselines import alternate
from cvar_opt.datasets import load_german_credit

_BETA = 0.95


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the demo."""
    argparse.ArgumentParser(prog="python -m cvar_opt", description=__doc__).parse_args(arguments)
    credit = load_german_credit()
    print("German Credit: 1,000 loan applicants (Hans Hofmann, UCI Statlog; CC BY 4.0).")
    print("Costs are in hundreds of DM, and lower is better. The CVaR is the mean cost of the")
    print(f"costliest {1 - _BETA:.0%} of applicants, not a risk of the loan book's total.")
    print(f"This install has {describe_inner_solvers()}.")
    _show_held_out(credit)
    _show_certificate(credit)
    _show_alternation(credit)


def _show_held_out(credit: Bunch) -> None:
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    plug_in = PlugInPolicy(classifier, credit.price, beta=_BETA)
    groups: dict[str, dict[str, Any]] = {
        "Approve or decline": {
            "least mean cost": CVaRPolicy(0.0),
            "best constant action": CVaRPolicy(_BETA, surrogate="constant"),
            "CVaRPolicy": CVaRPolicy(_BETA),
            "PlugInPolicy, logistic regression": plug_in,
        },
        "Lend a share of the amount": {
            "best constant share": CVaRAllocator(_BETA, surrogate="constant"),
            "CVaRAllocator": CVaRAllocator(_BETA),
            "PlugInPolicy, logistic regression": clone(plug_in).set_params(allocate=True),
        },
    }
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(credit.data, credit.target))
    print("\nHeld-out costs (3-fold cross-validation; one shuffle, so close figures are ties)")
    for title, rules in groups.items():
        print(f"\n  {title:<36}{'mean':>6}{f'CVaR {_BETA}':>11}{'approved':>10}")
        for name, rule in rules.items():
            y = credit.target if isinstance(rule, PlugInPolicy) else credit.costs
            decisions = cross_val_predict(rule, credit.data, y, cv=folds)
            costs = realized_costs(decisions, credit.costs)
            approved = np.mean(decisions == 0 if decisions.ndim == 1 else decisions[:, 0])
            figures = f"{costs.mean():6.2f}{cvar(costs, _BETA):11.2f}{approved:10.0%}"
            print(f"    {name:<34}{figures}", flush=True)


def _show_certificate(credit: Bunch) -> None:
    rule = CVaRAllocator(_BETA).fit(credit.data, credit.costs)
    certificate, realised = rule.certificate_, -rule.score(credit.data, credit.costs)
    print(
        f"\nCertificate of CVaRAllocator on all rows (chosen: {rule.surrogate_}, l2={rule.l2_:g})\n"
    )
    print(
        f"  objective      {certificate.objective:.7f}  the convex surrogate's CVaR, plus the ridge"
    )
    print(f"  lower bound    {certificate.lower_bound:.7f}  no linear rule has a lower objective")
    print(f"  relative gap   {certificate.relative_gap:.1e}")
    print(f"  optimal        {certificate.optimal}")
    print(f"  training CVaR  {realised:.2f}        of the costs that its shares realise")


def _show_alternation(credit: Bunch) -> None:
    print("\nSolving for the rule and the VaR jointly, against alternating between them")
    print("(training objective of the allocator with l2=1)\n")
    print(f"  {'beta':>4}{'joint':>10}{'alternating':>13}{'above by':>10}{'rounds':>8}")
    for beta in (0.8, _BETA, 0.99):
        problem = CVaRAllocator(beta, l2=1.0).make_problem(credit.data, credit.costs)
        joint, stopped = solve(problem).objective, alternate(problem)
        figures = f"{joint:10.4f}{stopped.objective:13.4f}{stopped.objective / joint - 1:10.2%}"
        note = " (the limit)" if stopped.stop_reason == "max_iter" else ""
        print(f"  {beta:4.2f}{figures}{len(stopped.rounds):8}{note}", flush=True)


if __name__ == "__main__":
    main()
