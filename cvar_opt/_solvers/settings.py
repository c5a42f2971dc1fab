"""The options that CVXPY's solvers get. One that is not listed runs with its own defaults."""

from typing import Any

Options = dict[str, Any]

_MOST_ITERATIONS = 500  # for an interior point: several times what a solve takes
_FIRST_ORDER_ITERATIONS = 20_000
# HiGHS's QP solver can cycle for ever. It misses the optimum with much regularisation, and can
# break down with little. These pairs of a tolerance and a regularisation are tried in turn.
_HIGHS = (1e-8, 1e-10), (1e-10, 1e-11), (1e-10, 1e-12), (1e-9, 3e-10), (1e-8, 1e-9), (1e-7, 1e-7)
_HIGHS_LINEAR = 1e-10, 0.0  # its simplex reaches the tightest tolerance that it allows
_ACTIVE_SET_STEPS = 20  # for each variable: any more, and that solver is cycling
# The name of each solver's time limit, after the option that holds it if it is nested.
_TIME_LIMITS = {
    "clarabel": ("time_limit",),
    "highs": ("time_limit",),
    "osqp": ("time_limit",),
    "scs": ("time_limit_secs",),
    "gurobi": ("TimeLimit",),
    "mosek": ("mosek_params", "MSK_DPAR_OPTIMIZER_MAX_TIME"),
    "cplex": ("cplex_params", "timelimit"),
    "scipy": ("scipy_options", "time_limit"),
}


def attempts(solver: str, tol: float, is_linear: bool, size: int) -> list[Options]:
    """Return the options to try, in order, on a program of `size` variables."""
    # The solvers measure their errors row by row, and the certificate sums them.
    tight = min(max(tol * 1e-4, 1e-12), 1e-6)
    first_order = dict.fromkeys(("eps_abs", "eps_rel"), 100 * tight)
    mosek = [
        f"MSK_DPAR_INTPNT_{cone}TOL_{kind}"
        for cone in ("", "CO_")
        for kind in ("PFEAS", "DFEAS", "REL_GAP")
    ]
    feasibility = "primal_feasibility_tolerance", "dual_feasibility_tolerance"
    table: dict[str, list[Options]] = {
        # With a cone it may stop short of a tight tolerance, and then leaves no point at all.
        "clarabel": [
            dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tight * slack)
            | {"max_iter": _MOST_ITERATIONS}
            for slack in (1, 1e2, 1e3)
        ],
        "ecos": [
            dict.fromkeys(("abstol", "reltol", "feastol"), tight) | {"max_iters": _MOST_ITERATIONS}
        ],
        "osqp": [
            first_order
            | dict.fromkeys(("eps_prim_inf", "eps_dual_inf"), tight)
            | {"max_iter": _FIRST_ORDER_ITERATIONS, "polishing": True}
        ],
        "scs": [first_order | {"eps_infeas": tight, "max_iters": _FIRST_ORDER_ITERATIONS}],
        "highs": [
            dict.fromkeys(feasibility, slack)
            | {"qp_regularization_value": ridge, "qp_iteration_limit": _ACTIVE_SET_STEPS * size}
            for slack, ridge in ([_HIGHS_LINEAR] if is_linear else _HIGHS)
        ],
        # Gurobi allows no feasibility tolerance under 1e-9.
        "gurobi": [
            dict.fromkeys(("BarConvTol", "BarQCPConvTol"), tight)
            | dict.fromkeys(("FeasibilityTol", "OptimalityTol"), max(tight, 1e-9)),
            {},
        ],
        "mosek": [{"mosek_params": dict.fromkeys(mosek, tight)}, {}],
    }
    return table.get(solver, [{}])


def time_options(solver: str, options: Options, seconds: float) -> Options:
    """Return the options with a time limit."""
    if solver not in _TIME_LIMITS:
        raise ValueError(
            f"solver={solver!r} cannot keep to a time_limit. Drop it, or use solver='auto'."
        )
    *outer, name = _TIME_LIMITS[solver]
    if outer:
        return options | {outer[0]: options.get(outer[0], {}) | {name: seconds}}
    return options | {name: seconds}
