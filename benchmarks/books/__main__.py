"""Judge decide_book by real outcomes, by a simulated truth, and by the clock."""

from benchmarks.bank_marketing import FILE_NAME
from benchmarks.books import real, simulated
from benchmarks.parts import Part, run_parts

_PARTS = {
    "german": Part(real.german),
    "bank": Part(real.bank, FILE_NAME),
    "promise": Part(simulated.promise),
    "size": Part(simulated.size),
}


def main(argv: list[str] | None = None) -> None:
    """Run the chosen parts."""
    run_parts("books", __doc__, _PARTS, argv)


if __name__ == "__main__":
    main()
