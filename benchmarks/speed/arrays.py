"""The type of an array. This benchmark also times other releases, so it uses no private name."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
