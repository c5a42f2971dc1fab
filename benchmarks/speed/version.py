"""Time one version of the package, inside the process that was started for it.

Nothing here imports the package before `use` has chosen where it comes from.
"""

import gc
import sys
import time
import warnings
from functools import lru_cache
from pathlib import Path

import joblib

_load = lru_cache(maxsize=1)(joblib.load)


def use(checkout: Path) -> str:
    """Import the package from a checkout, and return its version. The benchmark stays this one."""
    sys.path.insert(0, str(checkout))
    import cvar_opt

    if (found := Path(cvar_opt.__file__).parent) != checkout / "cvar_opt":
        raise RuntimeError(f"cvar_opt came from {found}, and not from {checkout}.")
    warnings.simplefilter("ignore")  # the certificates are recorded
    return cvar_opt.__version__


def time_once(solver: str, task_path: Path, threads: int) -> tuple[float, bool]:
    """Return the seconds of one run on a saved task, and whether it certified."""
    from benchmarks.speed.adapters import OURS

    with OURS[solver](_load(task_path), threads) as call:
        gc.collect()
        began = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - began
    return seconds, all(certificate.optimal for certificate in answer.certificates)
