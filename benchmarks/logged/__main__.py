"""Learn rules from logs, and test the intervals that judge them."""

from benchmarks.logged import simulated, trial
from benchmarks.parts import Part, run_parts

_PARTS = {
    "rules": Part(simulated.rules),
    "coverage": Part(simulated.coverage),
    "trial": Part(trial.arms_and_rule, trial.FILE_NAME),
}


def main(argv: list[str] | None = None) -> None:
    """Run the chosen parts."""
    run_parts("logged", __doc__, _PARTS, argv)


if __name__ == "__main__":
    main()
