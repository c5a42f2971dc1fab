"""Time the least CDaR beside HiGHS, and measure its memory on many paths."""

from benchmarks.drawdown import least
from benchmarks.parts import Part, run_parts

_PARTS = {"speed": Part(least.speed), "memory": Part(least.memory)}


def main(argv: list[str] | None = None) -> None:
    """Run the chosen parts."""
    run_parts("drawdown", __doc__, _PARTS, argv)


if __name__ == "__main__":
    main()
