"""Clarabel, called so that the clock and Ctrl-C can stop it between two iterations.

Through CVXPY it does not see Ctrl-C until it has finished, and it passes a time limit by its set-up
and by one more iteration.
"""

import copy
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import clarabel
import cvxpy as cp
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones
from scipy import sparse

from cvar_opt._solve.monitor import Monitor

HAS_CALLBACK = hasattr(clarabel.DefaultSolver, "set_termination_callback")  # from release 0.11


def stoppable(chain: Any, monitor: Monitor) -> Any:
    """Return CVXPY's chain of reductions, with a Clarabel that takes a callback if it can."""
    if type(chain.solver) is CLARABEL and HAS_CALLBACK:
        chain = copy.copy(chain)  # the problem keeps its own
        chain.solver = _StoppableClarabel(monitor)
        chain.reductions = [*chain.reductions[:-1], chain.solver]
    return chain


class _StoppableClarabel(CLARABEL):
    """CVXPY's interface to Clarabel, with a callback, for which CVXPY has no option."""

    STATUS_MAP = CLARABEL.STATUS_MAP | {"CallbackTerminated": cp.USER_LIMIT}

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self._monitor = monitor

    def solve_via_data(
        self, data: Any, warm_start: bool, verbose: bool, solver_opts: Any, solver_cache: Any = None
    ) -> Any:
        """Return Clarabel's own result. It has no warm start."""
        A, cones = data["A"], dims_to_solver_cones(data["dims"])
        P = (
            sparse.triu(data["P"], format="csc")
            if "P" in data
            else sparse.csc_array(A.shape[1:] * 2)
        )
        settings = self.parse_solver_opts(verbose, solver_opts)
        solver = clarabel.DefaultSolver(P, data["c"], A, data["b"], cones, settings)
        is_up = self._monitor.countdown()
        with _deferred_interrupt() as caught:
            solver.set_termination_callback(lambda _: is_up() or bool(caught))
            return solver.solve()


@contextmanager
def _deferred_interrupt() -> Iterator[list[BaseException]]:
    """Collect what the handler of Ctrl-C raises, and raise it at the end.

    Raised within the callback, it would be printed and dropped by Clarabel.
    """
    caught, handler = list[BaseException](), signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield caught
        return

    def collect(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            caught.append(error)

    signal.signal(signal.SIGINT, collect)
    try:
        yield caught
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        raise caught[0]
