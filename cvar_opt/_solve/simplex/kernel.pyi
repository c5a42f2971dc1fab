from enum import IntEnum

from cvar_opt._data.inputs.checks import Floats

class Stop(IntEnum):
    PAUSED = 0
    OPTIMAL = 1
    UNBOUNDED = 2
    TOO_MANY_FREE = 3
    BROKE_DOWN = 4

class Simplex:
    steps: int
    def __init__(
        self,
        columns: Floats,
        offsets: Floats,
        weights: Floats,
        cost: Floats,
        lower: Floats,
        upper: Floats,
        x: Floats,
        n_scenarios: int,
        n_alphas: int,
        most_free: int,
        unit: float,
        warm: bool,
    ) -> None: ...
    def run(self, most_steps: int) -> Stop: ...
    def finish(self, shares: Floats, excess: Floats) -> None: ...
