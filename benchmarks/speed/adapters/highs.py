"""What the peers that drive HiGHS directly share."""

from typing import Any

import highspy
import numpy as np

from benchmarks.speed.arrays import Floats


def new_model(threads: int, **options: Any) -> Any:
    """Return an empty, silent model."""
    # HiGHS has one pool of threads for the process, and refuses to run with another size.
    highspy.Highs.resetGlobalScheduler(True)
    model = highspy.Highs()
    for name, value in {"output_flag": False, "threads": threads, **options}.items():
        model.setOptionValue(name, value)
    return model


def packed(vectors: Floats) -> tuple[int, Any, Any, Floats]:
    """Return the rows of a dense array as the count, starts, indices and values HiGHS takes."""
    count, length = vectors.shape
    starts = np.arange(count, dtype=np.int32) * length
    return vectors.size, starts, np.tile(np.arange(length, dtype=np.int32), count), vectors.ravel()


def run(model: Any) -> Any:
    """Solve, and return the solution only if it is optimal."""
    model.run()
    if (status := model.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
        raise RuntimeError(f"HiGHS ended with {model.modelStatusToString(status)}")
    return model.getSolution()
