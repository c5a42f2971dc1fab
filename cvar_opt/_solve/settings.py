"""The thresholds by which the solver chooses what to do next, each with its reason.

They affect speed and whether a proof is found, never what counts as one: the judge's thresholds
are in `_certify`, and nothing here can change them. A constant of one routine, such as an allowance
for rounding, stays beside it. "Measured" means on the speed benchmark.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The solver's thresholds. A *coarseness* of r means: as good as a sample of one row in r."""

    # Which solver.
    #: Entries up to which the simplex gets a problem whole. Measured: beyond them, screening the
    #: rows or the columns repays its rounds. The second holds for terms that thin well, and no
    #: more variables than the third.
    direct_entries: int = 600_000
    direct_entries_in_place: int = 3_000_000
    direct_variables: int = 1000
    #: Clarabel certifies few of the problems that the native solver leaves, so its turn is short.
    fallback_seconds: float = 10.0
    fallback_entries: int = 700_000  # it takes about that long for this many
    #: In binary digits. The solvers manage a thousandfold range of units, so less saves nothing.
    least_rescaling: float = 10.0
    most_rescaled_entries: int = 2**26  # rescaling copies the matrix, and this is half a gigabyte

    # The simplex.
    #: With more free variables, its steps are so many that the interior point is the faster.
    simplex_free: int = 100
    simplex_free_on_band: int = 64  # measured: the same, on the few rows of a band
    most_own: int = 300  # it may free so many more of a term's own variables, which few rows hold
    simplex_prices: int = 128  # so few resting variables cost it less than a round to find them
    simplex_band_margin: float = 1.3  # measured: rows cost it so little that a wider band pays
    steps_for_free: int = 20  # with the next, several times the steps that a solve takes
    steps_for_variable: int = 4
    thinning: int = 7  # measured: a cold start first takes one scenario in so many,
    least_thinned: int = 500  # if that leaves this many
    working_margin: float = 4.0  # measured: the rows then kept, over those that it misplaces,
    least_working: int = 100  # and so many more
    most_tied: float = 10.0  # times those rows: if more tie, the rounds are left to merge them
    work_between_checks: int = 10_000_000  # entries read between looks at the clock: milliseconds

    # Starts.
    warm_coarseness: float = 4.0  # a similar problem's solution is as good as a quarter sample's
    restart_coarseness: float = 8.0  # measured: the last optimum, after an ordinary update
    band_coarseness: float = 1.0  # from a start this good, the last band usually still holds
    #: Measured: of the line through a frontier's last two points, plus the second figure over the
    #: square of the number of points left, since a frontier bends most sharply near its end.
    line_coarseness: float = 4.0
    end_coarseness: float = 120.0
    #: Points that the simplex finds before the judge sees them. Measured: each of the two loops
    #: then stays in the processor's cache, which saves a fifth of a small frontier's time.
    frontier_stretch: int = 25
    parity_coarseness: float = 0.3  # measured: of the weights that a few scaling passes give
    little_gain: float = 0.02  # measured: after a smaller gain in a ratio, its optimum hardly moves
    most_cuts: int = 12  # measured: later rounds of cutting planes gain less than their passes cost
    cuts_violation: float = 1e-3  # at which the bands' own rounds are the quicker way on
    cuts_coarseness: float = 2.0  # measured
    #: Measured: behind a drawdown's tail, so many peaks make cuts a better start than a sample.
    many_peaks: float = 200.0
    peaks_for_variable: float = 3.0  # or so many, as a few variables need only a few cuts
    most_peak_cuts: int = 600  # fifty free variables take a few hundred
    least_cut_step: float = 0.1  # measured: of the way from the best point to the cuts' optimum
    cut_error: float = 3e-4  # of the term: from there one or two narrow bands finish
    cut_coarseness: float = 0.05  # measured, at that error

    # Samples.
    least_sample: int = 500  # rows: fewer save no time
    sample_balance: float = 36.0  # the square of a band's margin, which is about 6
    thinnest_tail: float = 0.01  # a thinner one needs as large a sample, to be seen at all
    sample_error: float = 0.1  # of its own statistical error: how finely a sample is solved,
    loosest_sample_tol: float = 1e-2  # or at least this finely
    most_sample_rounds: int = 6  # a sample that needs more says little about the whole
    #: In multiples of a sample's tolerance: a gap at which its point is worth keeping, and final.
    usable_sample_gap: float = 100.0
    final_sample_gap: float = 5.0
    mostly_undecided: float = 0.5  # of a sample's rows: the band will then be every row anyway

    # Bands.
    worth_screening: float = 0.7  # of the rows: a band any larger saves less than a round costs
    probes_in_band: int = 400  # rows that set its width, and so its size, to within a twentieth
    worth_merging: int = 2000  # rows: any fewer are solved in about the time that grouping takes
    tied: float = 0.1  # of the probes in a band: with so many repeats, its rows repeat many times
    tall: int = 2000  # rows from which an extra, narrower round pays
    rows_for_variable: int = 4  # with the next, the least band: a smaller one saves no time
    spare_rows: int = 400
    #: Measured: the largest first band of a dense optimum, over the rows in play and the variables.
    #: Each row then costs the square of their number, which is more than a second round risks.
    dense_band: float = 5.0
    narrowing: int = 6  # the band after a scout is this much smaller, or this times its violators
    undecided_margin: float = 1.5  # on the rows that a sample left undecided
    many_features: int = 200  # from here on a ridge, and not their number, limits a rule's freedom
    rows_for_freedom: int = 50  # such a rule has about one degree of freedom for so many rows
    rivals_for_row: float = 0.15  # measured: the peaks in doubt, for each row of a drawdown's band
    most_exchanges: int = 8  # of a kernel rule's worst rows: each halves the violators
    exchange_radius: float = 30.0  # times the usual: such a rule moves far beyond the band's width

    # Working sets of columns and limits.
    few_columns: int = 32  # with no more variables, screening costs more rounds than it saves work
    least_entering: int = 12  # columns: a smaller batch makes a round no quicker
    few_constraints: int = 32  # so few cost an iteration next to nothing
    few_caps: int = 2  # on one set of rows. Each costs a band, but one that is missed costs a round
    priced_cap: float = 1e-2  # of the highest among such caps: a lower price is only the barrier's

    # The trust region, in steps. On all rows it is wide, but coefficients drift to its edge
    # wherever the loss is flat, so theirs stays near.
    radius_on_band: float = 100.0
    radius_for_weights: float = 1000.0
    radius_for_coefficients: float = 50.0

    # The interior point's goal, and the penalty, in units in which prices are near 1.
    target: float = 0.25  # of tol: the rest is for snapping, and for a scale that falls in a round
    scout_target: float = 1e-3  # of what the band's rows can lose: few are then on the wrong side
    penalty: float = 1e4  # far above any ordinary price
    highest_penalty: float = 1e10  # beyond this a price only magnifies rounding
    runaway_price: float = 100.0  # of a cap: the sign of one that leaves no interior

    # Retries.
    most_rounds: int = 200  # the working sets grow geometrically, so this is only a guard
    growth: float = 100.0  # of the trust region, the penalty or the precision, in one retry
    most_retries: int = 6  # at that growth, they span the twelve digits that float64 can use
    simplex_retries: int = 2  # then the interior point has a turn, as its rounding is different
    cap_slack: float = 0.25  # of tol: what is spent on giving the caps an interior
    nearly_feasible: float = 0.05  # mending a smaller violation moves x less than a band is wide
    #: The penalty method starts just above ordinary prices, and reaches the highest in 13 steps.
    lowest_penalty: float = 10.0
    gradual_growth: float = 5.0
    most_gradual_retries: int = 18

    # Finishing.
    snap: float = 1e-10  # in units of x: a thousandth of the default tol, so it costs no gap
    dust: float = 1e-5  # in those units: where a gap of 1e-10 leaves a position that costs a square
    loosening: float = 1e-3  # of a cap's scale: far over tol, and short of the next vertex
    loosened_tol: float = 1e-2  # of tol, so that the loosened problem's prices pass on the real one

    # Branch and bound.
    node_tol: float = 0.1  # of tol, so that a solved leaf's own gap leaves the whole within it
    pruning: float = 0.5  # of tol: a node that cannot gain this much is closed
    parent_coarseness: float = 16.0  # measured: how good a start a parent's point is
    overfull: float = 1e-3  # of a position: a count this far over its quota is worth another solve
    tree_memory: float = 0.25  # of the machine's memory
    solves_between_dives: int = 100  # a dive takes about ten, so it stays a small share
    solves_before_heuristics: int = 60  # they take a few dozen, which a small search won't repay
    crowded: int = 4  # times the quota: a relaxation that holds so many shows the search to be hard
    dropped: float = 0.3  # of the surplus positions, in each solve: fewer is slower, seldom better
    exchange_batches: tuple[int, ...] = (8, 4, 2, 1)  # how many outsiders are tried at once


DEFAULTS = Settings()
