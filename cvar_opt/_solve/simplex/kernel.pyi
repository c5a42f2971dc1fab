from enum import IntEnum

from cvar_opt._data.types import Floats
from cvar_opt._solve.simplex.kink_form import KinkForm

class Stop(IntEnum):
    PAUSED = 0
    OPTIMAL = 1
    UNBOUNDED = 2
    TOO_MANY_FREE = 3
    BROKE_DOWN = 4

class Simplex:
    steps: int
    most_free: int
    work_in_step: int
    def __init__(
        self, form: KinkForm, x: Floats, cap_prices: Floats | None, most_free: int
    ) -> None: ...
    def start(self, unit: float, warm: bool, most_steps: int) -> None: ...
    def run(self, most_steps: int) -> Stop: ...
    def finish(self) -> tuple[Floats, Floats, Floats, list[Floats]]: ...
