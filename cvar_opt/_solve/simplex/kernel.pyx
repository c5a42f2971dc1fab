# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, freethreading_compatible=True
"""A long-step simplex in the space of the variables (Barrodale and Roberts; Koenker and d'Orey).

It minimises a linear cost plus a weighted sum of ``max(row, 0.0)`` over a box. Each row is a kink.
At a vertex every variable rests, on a bound, or is fixed by an active kink. A step leaves one of
them along the steepest edge, and goes to the minimum on that edge, past any number of kinks.

It needs no GIL: all that changes is in one `Simplex`, which the call that made it never shares.
"""

from numpy import empty

from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.string cimport memcpy, memset

from cvar_opt._solve.simplex.kinks cimport Kinks, caps_of, count_changes, recount
from cvar_opt._solve.simplex.line_search cimport Crossing, Search, make_heap, pop, search_to
from cvar_opt._solve.simplex.tableau cimport (
    Tableau,
    activate,
    add_normal,
    clear,
    in_slots,
    rest,
    vacate,
)
from cvar_opt._solve.simplex.vectors cimport add_combination, add_multiple, add_to_edges, scatter

include "packing.pxi"


cpdef enum Stop:
    PAUSED, OPTIMAL, UNBOUNDED, TOO_MANY_FREE, BROKE_DOWN

# Each row is lowered by about this share of its size, so that no two tie. It is a ten-thousandth
# of the default tolerance, and is taken out of the last vertex again.
cdef double PERTURBATION = 1e-11
# A cap is loosened so much more than a linear limit. At its least value it then gets the price of
# loosening it, of all those that are valid there.
cdef double CAPS_FIRST = 100.0
cdef double NOISE = 1e-11  # of a slope's parts: what rounding in the tableau can make of a zero
cdef double NEGLIGIBLE = 1e-13  # of an edge's length: an entry that is rounding
cdef double LEAST_PIVOT = 1e-9  # of a row's size: under this, it depends on the rows before it
cdef double GROWTH = 4.0  # of the stretch of an edge that is searched for crossings
# A cap's penalty over its price. Measured: nearer to 1 the steps are longer, but more of them are
# undone. The penalty of a cap that stays broken grows by the second figure.
cdef double CAP_MARGIN = 2.0, CAP_GROWTH = 4.0
cdef Py_ssize_t STEPS_TO_REFACTOR = 100  # plus twice the free variables, so it is a small share
cdef Py_ssize_t STALLED_STEPS = 20  # of no length; then edges are drawn at random, to end a cycle
cdef Py_ssize_t ROWS_FOR_METRIC = 64


cdef class Simplex(Packed):
    """The state of one solve of a `KinkForm`."""

    cdef Py_ssize_t since_refactor, stalled
    cdef readonly Py_ssize_t steps
    cdef double unit, usual_step
    cdef bint started

    def start(self, double unit, bint warm, Py_ssize_t most_steps):
        """Perturb the rows. A `warm` x gives the basis: that of the kinks on which it lies.

        `unit` is a natural size for the variables. A cold start may take `most_steps` steps.
        """
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i
        self.unit, self.started = unit, True
        with nogil:
            self.usual_step = self.measure()
            self.perturb(self.usual_step)
            warm = warm or self.meet_constraints(min(most_steps, 2 * kinks.m))
            clear(&self.basis)
            self.evaluate()
            for i in range(kinks.n_tails if warm else 0):
                self.center(i)
            for i in range(kinks.n):
                kinks.sides[i] = 1 if kinks.values[i] > 0 else -1
                # The perturbations differ threefold, and a threshold has taken on one of them.
                if warm and i < kinks.first_cap and fabs(kinks.values[i]) < 8 * kinks.shifts[i]:
                    kinks.sides[i] = 0 if kinks.weights[i] > 0 else -1
            if kinks.n_caps or not warm:
                recount(kinks)
                self.place_caps(warm)
            if warm:
                self.refactor(False)

    def run(self, Py_ssize_t most_steps):
        """Take up to so many steps, without the GIL, and return why they stopped."""
        cdef Stop stop = PAUSED
        cdef Py_ssize_t last = self.steps + most_steps
        if not self.started:
            raise ValueError("Start the simplex first.")
        with nogil:
            while stop == PAUSED and self.steps < last:
                stop = self.iterate()
        return stop

    def finish(self):
        """Go to the unperturbed vertex. Return x, the prices, the thresholds and the shares."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, slot, n_x = self.n_x, first_alpha = n_x + self.n_constraints
        cdef Py_ssize_t first_share = first_alpha + kinks.n_tails
        if not self.started:
            raise ValueError("Start the simplex first.")
        figures = empty(first_share + kinks.n_scenarios)
        cdef double[::1] view = figures
        cdef double* result = &view[0]
        self.unperturb()
        in_slots(&self.basis, kinks.gradient, 1, self.slopes)
        self.price_tails()
        for i in range(kinks.n_tails):
            if self.tail_prices[i] <= 0:  # under slack caps alone, its threshold could be anywhere
                self.evaluate()
                self.center(i)
            result[first_alpha + i] = self.x[self.alpha[i]] if self.alpha[i] >= 0 else 0
        for i in range(kinks.n):
            kinks.amounts[i] = kinks.sides[i] > 0
        for slot in range(kinks.m):
            i = self.basis.row[slot]
            if i >= 0 and self.tail_prices[kinks.tail[i]] > 0:
                kinks.amounts[i] = -self.slopes[slot] / self.tail_prices[kinks.tail[i]]
                kinks.amounts[i] = min(max(kinks.amounts[i] / kinks.weights[i], 0.0), 1)
        memcpy(result, self.x, n_x * sizeof(double))
        memcpy(result + first_share, kinks.amounts, kinks.n_scenarios * sizeof(double))
        self.write_prices(kinks.amounts, result + n_x)
        shares = [
            figures[first_share + kinks.first_row[i] : first_share + kinks.first_row[i + 1]]
            for i in range(kinks.n_tails)
        ]
        return figures[:n_x], figures[n_x:first_alpha], figures[first_alpha:first_share], shares

    cdef bint meet_constraints(self, Py_ssize_t most_steps) noexcept nogil:
        """Step on to the linear constraints, and tell whether that took any step.

        The scenarios and the caps are put out of reach, as each step would pass half of the rows.
        """
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, slot
        cdef double direction = 0, slope = 0
        clear(&self.basis)
        for i in range(kinks.n):
            kinks.values[i] = -INFINITY
            if kinks.n_scenarios <= i < kinks.first_cap:
                kinks.values[i] = self.value(i) - kinks.shifts[i]
            kinks.sides[i] = 1 if kinks.values[i] > 0 else -1
        recount(kinks)
        while self.steps < most_steps and self.basis.n_free < self.most_free - kinks.m + self.n_x:
            for i in range(kinks.n_scenarios, kinks.first_cap):
                if kinks.sides[i] > 0:
                    break
            else:
                break
            slot = self.price(&direction, &slope)
            if slot < 0 or self.move(slot, direction, slope) != PAUSED:
                break
            self.steps += 1
        return self.steps > 0

    cdef Stop iterate(self) noexcept nogil:
        """Take a step, or else make sure on fresh numbers that none is left."""
        cdef Stop stop
        cdef double direction = 0, slope = 0
        cdef Py_ssize_t slot = self.price(&direction, &slope)
        if slot < 0 and self.raise_penalties(False):
            self.steps += 1
            return PAUSED
        if slot < 0 and self.since_refactor == 0:
            return OPTIMAL
        if slot < 0 or self.since_refactor > STEPS_TO_REFACTOR + 2 * self.basis.n_free:
            self.refactor(True)
            return PAUSED
        if self.basis.variable[slot] >= 0 and self.basis.n_free == self.most_free:
            return TOO_MANY_FREE
        self.steps += 1
        stop = self.move(slot, direction, slope)
        if stop == UNBOUNDED and self.raise_penalties(True):
            self.refactor(True)
            return PAUSED
        return stop

    cdef Py_ssize_t price(self, double* direction, double* slope) noexcept nogil:
        """Return the slot whose edge falls most steeply, with the way and the slope, or -1."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t slot, p, j, row, m = kinks.m, best = -1
        cdef double up, down, score, highest = 0, dropped = 0
        cdef double* lengths = self.lengths
        cdef double* noises = self.spare
        for slot in range(m):
            j = self.basis.variable[slot]
            self.slopes[slot] = kinks.gradient[j] if j >= 0 else 0
            lengths[slot] = self.metric[j] * self.metric[j] if j >= 0 else 0
            noises[slot] = kinks.parts[j] if j >= 0 else 0
        for p in range(self.basis.n_free):
            j = self.basis.free[p]
            # `move` leaves out the negligible entries, and so this much of the slope.
            dropped += NEGLIGIBLE * kinks.parts[j] / self.metric[j]
            add_to_edges(
                self.slopes, lengths, noises, self.basis.table + p * m, m,
                kinks.gradient[j], self.metric[j], kinks.parts[j],
            )
        self.price_tails()
        for slot in range(m):
            j, row = self.basis.variable[slot], self.basis.row[slot]
            up, down = self.slopes[slot], -self.slopes[slot]
            if row >= 0:
                up += kinks.weights[row] * self.tail_prices[kinks.tail[row]]
            elif j >= 0:
                up = up if self.x[j] < self.upper[j] else 0
                down = down if self.x[j] > self.lower[j] else 0
            score = up if up < down else down
            if score < 0 and score < -NOISE * noises[slot] - dropped * sqrt(lengths[slot]):
                score *= score / lengths[slot]
                if self.stalled > STALLED_STEPS:
                    score = 1 + scatter(self.steps * m + slot)
                if score > highest:
                    best, highest = slot, score
                    direction[0], slope[0] = 1 if up < down else -1, min(up, down)
        return best

    cdef void price_tails(self) noexcept nogil:
        """Find what each tail costs, with the active caps at their prices.

        An active cap's penalty follows its price. That changes no value, and keeps steps long.
        """
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t cap, tail
        cdef double price
        memcpy(self.tail_prices, kinks.factors, (kinks.n_tails + 1) * sizeof(double))
        for cap in range(kinks.n_caps):
            if self.cap_slot[cap] >= 0:
                price = -self.slopes[self.cap_slot[cap]]
                kinks.weights[kinks.first_cap + cap] = min(
                    max(CAP_MARGIN * price, self.least_penalty[cap]), self.most_penalty[cap]
                )
                for tail in range(kinks.n_tails):
                    self.tail_prices[tail] += price * caps_of(kinks, tail)[cap]

    cdef bint raise_penalties(self, bint far_out) noexcept nogil:
        """Charge more for the caps that are broken, or would be far out along the last edge."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t cap, row
        cdef bint raised = False
        for cap in range(kinks.n_caps):
            row = kinks.first_cap + cap
            if (kinks.rates[row] if far_out else kinks.sides[row]) > 0:
                raised |= kinks.weights[row] < self.most_penalty[cap]
                # It never falls under this again, so the method cannot cycle.
                self.least_penalty[cap] = kinks.weights[row] = min(
                    CAP_GROWTH * kinks.weights[row], self.most_penalty[cap]
                )
        if raised and not far_out:
            recount(kinks)
        return raised

    cdef Stop move(self, Py_ssize_t slot, double direction, double slope) noexcept nogil:
        """Leave a slot, go to the minimum along its edge, and fill it with what stops the step."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t p, j, row = self.basis.row[slot], blocker = -1, count = 0
        cdef double rate, ratio, norm = sqrt(self.lengths[slot]), length = INFINITY
        if row >= 0:
            kinks.values[row] = 0
            self.set_side(row, direction, slot)
        vacate(&self.basis, slot)
        for p in range(self.basis.n_free):
            j, rate = self.basis.free[p], direction * self.basis.table[p * kinks.m + slot]
            if fabs(rate) * self.metric[j] > NEGLIGIBLE * norm:
                self.moving[count], self.paces[count] = j, rate
                count += 1
                ratio = ((self.upper[j] if rate > 0 else self.lower[j]) - self.x[j]) / rate
                ratio = max(ratio, 0.0)
                if ratio < length:
                    length, blocker = ratio, p
        memset(kinks.rates, 0, kinks.n * sizeof(double))
        add_combination(kinks.rates, kinks.columns, kinks.n, self.moving, self.paces, count)

        row = self.find_minimum(-slope, norm, length)
        length = self.search.length
        if not length < INFINITY:
            return UNBOUNDED if length == INFINITY else BROKE_DOWN
        for p in range(count):
            self.x[self.moving[p]] += length * self.paces[p]
        add_multiple(kinks.values, length, kinks.rates, kinks.first_cap)
        self.count_passed()
        if row >= 0:
            in_slots(&self.basis, kinks.columns + row, kinks.n, self.spare)
            if not direction * self.spare[slot] * kinks.rates[row] > 0:
                return BROKE_DOWN  # the row crossed only as negligible entries were left out
            activate(&self.basis, slot, row, self.spare)
            kinks.values[row] = 0
            self.set_side(row, 0, slot)
        else:
            j = self.basis.free[blocker]
            rate = direction * self.basis.table[blocker * kinks.m + slot]
            self.x[j] = self.upper[j] if rate > 0 else self.lower[j]
            rest(&self.basis, slot, blocker, self.spare)
        self.since_refactor += 1
        self.stalled = 0 if length > 0 else self.stalled + 1
        return PAUSED

    cdef Py_ssize_t find_minimum(self, double needed, double norm, double bound) noexcept nogil:
        """Return the row at which the slope has risen by `needed`, or -1 if a bound comes first."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t cap, row, rounds = 0
        cdef double stretch = self.usual_step / norm
        for cap in range(kinks.n_caps):
            row = kinks.first_cap + cap
            self.was_broken[cap] = kinks.sides[row] > 0
            kinks.rates[row] *= kinks.sides[row] != 0
        # An edge may end in a flat stretch with no bound, which rounding must not open.
        self.search.needed, self.search.length, self.search.n_passed = needed * (1 - NOISE), 0, 0
        while True:
            # Most steps are about as long as the last, and most rows lie far beyond that.
            stretch = min(stretch if rounds < 3 else INFINITY, bound)
            row = search_to(&self.search, kinks, stretch)
            if row >= 0:
                self.usual_step = max(GROWTH * self.search.length * norm, self.usual_step / GROWTH)
            if row >= 0 or not stretch < bound:
                return row
            stretch *= GROWTH * GROWTH
            rounds += 1

    cdef void count_passed(self) noexcept nogil:
        """Allow for the rows that a step passed. A cap that they bent is no longer active."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t cap, row
        for cap in range(kinks.n_caps):
            row = kinks.first_cap + cap
            if (kinks.sides[row] > 0) != self.was_broken[cap]:
                self.search.passed[self.search.n_passed] = row
                self.search.n_passed += 1
            if self.cap_slot[cap] >= 0 and kinks.sides[row] != 0:
                vacate(&self.basis, self.cap_slot[cap])
                self.cap_slot[cap] = -1
        count_changes(kinks, self.search.passed, self.search.n_passed)

    cdef void set_side(self, Py_ssize_t row, double side, Py_ssize_t slot) noexcept nogil:
        """Let a row enter the slot that it has been given, or leave it."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t cap
        cdef double change = kinks.weights[row] * ((side > 0) - (kinks.sides[row] > 0))
        kinks.sides[row] = side
        if row >= kinks.first_cap:
            self.cap_slot[row - kinks.first_cap] = slot if side == 0 else -1
        if change == 0:
            return
        count_changes(kinks, &row, 1)
        for cap in range(kinks.n_caps if row < kinks.n_scenarios else 0):
            if self.cap_slot[cap] >= 0:
                add_normal(
                    &self.basis,
                    self.cap_slot[cap],
                    slot,
                    change * caps_of(kinks, kinks.tail[row])[cap],
                )

    cdef double measure(self) noexcept nogil:
        """Find how far each variable moves the scenarios, and return a typical loss."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, j, count = 0, stride = kinks.n_scenarios // ROWS_FOR_METRIC + 1
        cdef Py_ssize_t n_sampled = kinks.n_scenarios // stride
        cdef double total, typical = 0
        for j in range(self.n_x):
            total = 0
            for i in range(n_sampled):
                total += fabs(kinks.columns[j * kinks.n + i * stride])
            self.metric[j] = total / n_sampled if total > 0 else 0
            if total > 0:
                typical += log(self.metric[j])
                count += 1
        typical = exp(typical / count) if count else 1
        for j in range(kinks.m):
            self.metric[j] = 1 if j >= self.n_x else self.metric[j] or typical
        return typical * self.unit

    cdef void perturb(self, double size) noexcept nogil:
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, j
        for i in range(kinks.n):
            if i >= kinks.n_scenarios:
                size = 0
                for j in range(self.n_x):
                    size = max(size, self.unit * fabs(kinks.columns[j * kinks.n + i]))
            kinks.shifts[i] = PERTURBATION * (size + fabs(kinks.offsets[i])) * (0.5 + scatter(i))
            if i >= kinks.first_cap:
                kinks.shifts[i] *= CAPS_FIRST
        memcpy(kinks.own_shifts + 1, kinks.shifts + kinks.first_cap, kinks.n_caps * sizeof(double))

    cdef void unperturb(self) noexcept nogil:
        cdef Py_ssize_t j
        self.settle(False, False)
        for j in range(self.n_x):
            if self.x[j] - self.lower[j] < NEGLIGIBLE * self.unit:
                self.x[j] = self.lower[j]
            elif self.upper[j] - self.x[j] < NEGLIGIBLE * self.unit:
                self.x[j] = self.upper[j]
        self.settle(False, True)
        for j in range(self.kinks.m):  # what settling twice leaves of a zero
            if fabs(self.x[j]) < NEGLIGIBLE * NEGLIGIBLE * self.unit:
                self.x[j] = min(max(0, self.lower[j]), self.upper[j])

    cdef void center(self, Py_ssize_t tail) noexcept nogil:
        """Put a tail's threshold at its best, where the rows from the top first weigh enough."""
        cdef Kinks* kinks = &self.kinks
        cdef Crossing* heap = self.search.heap
        cdef Py_ssize_t i, first = kinks.first_row[tail], count = kinks.first_row[tail + 1] - first
        cdef double move = 0, needed = self.remainders[tail] * (1 - NOISE)
        if self.alpha[tail] < 0:
            return
        for i in range(count):
            heap[i].length, heap[i].row = -kinks.values[first + i], first + i
            kinks.sides[first + i] = -1
        make_heap(heap, count)
        while count:
            i = pop(heap, &count)
            move, kinks.sides[i] = kinks.values[i], 1
            needed -= kinks.weights[i]
            if needed <= 0:
                break
        self.x[self.alpha[tail]] += move
        for i in range(first, kinks.first_row[tail + 1]):
            kinks.values[i] -= move

    cdef void refactor(self, bint keep_free) noexcept nogil:
        """Build the tableau afresh from the active rows, dropping any that depend on the others.

        The variables that may be made free are those that are so now, or else those inside the box.
        """
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, j, slot, best, n_eligible = 0
        cdef double entry, size, pivot, highest
        for j in range(kinks.m):
            self.lengths[j] = not keep_free and self.lower[j] < self.x[j] < self.upper[j]
        for i in range(self.basis.n_free):
            self.lengths[self.basis.free[i]] = 1
        for j in range(kinks.m):
            n_eligible += self.lengths[j] > 0
        clear(&self.basis)
        for i in range(kinks.n_caps):
            self.cap_slot[i] = -1
        for i in range(kinks.n - 1, -1, -1):  # the constraints first
            if kinks.sides[i] != 0:
                continue
            best, highest, size = -1, 0, 0
            if self.basis.n_free < min(n_eligible, self.most_free):
                in_slots(&self.basis, kinks.columns + i, kinks.n, self.spare)
                for slot in range(kinks.m):
                    if self.lengths[slot] > 0:
                        entry = fabs(kinks.columns[slot * kinks.n + i])
                        size = max(size, entry / self.metric[slot])
                        pivot = fabs(self.spare[slot]) / self.metric[slot]
                        if self.basis.row[slot] < 0 and pivot > highest:
                            best, highest = slot, pivot
            if highest > LEAST_PIVOT * size:
                vacate(&self.basis, best)
                activate(&self.basis, best, i, self.spare)
                self.set_side(i, 0, best)
            else:
                kinks.sides[i] = -1
        self.settle(True, False)
        self.refresh()

    cdef void settle(self, bint perturbed, bint keep_bounds) noexcept nogil:
        """Move the free variables so that the active rows are exactly on their kinks."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t slot, row, j, p
        cdef double error
        for slot in range(kinks.m):
            row = self.basis.row[slot]
            self.spare[slot] = self.value(row) - perturbed * kinks.shifts[row] if row >= 0 else 0
        for p in range(self.basis.n_free):
            j, error = self.basis.free[p], 0
            if keep_bounds and (self.x[j] == self.lower[j] or self.x[j] == self.upper[j]):
                continue
            for slot in range(kinks.m):
                error += self.basis.table[p * kinks.m + slot] * self.spare[slot]
            self.x[j] = min(max(self.x[j] - error, self.lower[j]), self.upper[j])

    cdef void refresh(self) noexcept nogil:
        """Work out the rows' values and sides, and the gradient, from x."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, cap
        cdef bint bent = False
        self.evaluate()
        for i in range(kinks.first_cap):
            # A row within rounding of its kink keeps its side, or steps of no length could undo it.
            if kinks.sides[i] * kinks.values[i] < -1e-3 * kinks.shifts[i]:
                kinks.sides[i] = -kinks.sides[i]
                bent |= i < kinks.n_scenarios
        for cap in range(kinks.n_caps if bent else 0):
            if self.cap_slot[cap] >= 0:
                vacate(&self.basis, self.cap_slot[cap])
                kinks.sides[kinks.first_cap + cap], self.cap_slot[cap] = -1, -1
        recount(kinks)
        self.place_caps(False)
        self.since_refactor = 0

    cdef void place_caps(self, bint may_activate) noexcept nogil:
        """Work out the caps' values and sides, once their rows are up to date."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t row
        cdef double before
        for row in range(kinks.first_cap, kinks.n):
            before, kinks.values[row] = kinks.sides[row], self.value(row) - kinks.shifts[row]
            if may_activate and fabs(kinks.values[row]) < 8 * kinks.shifts[row]:
                kinks.sides[row] = 0
            elif before * kinks.values[row] < -1e-3 * kinks.shifts[row]:
                kinks.sides[row] = -before
            if (before > 0) != (kinks.sides[row] > 0):
                count_changes(kinks, &row, 1)
            kinks.values[row] *= kinks.sides[row] != 0

    cdef void evaluate(self) noexcept nogil:
        """Work out the perturbed value of every row."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t j, count = 0
        for j in range(kinks.m):
            self.moving[count], self.paces[count] = j, self.x[j]
            count += self.x[j] != 0
        memcpy(kinks.values, kinks.offsets, kinks.n * sizeof(double))
        add_combination(kinks.values, kinks.columns, kinks.n, self.moving, self.paces, count)
        add_multiple(kinks.values, -1, kinks.shifts, kinks.n)

    cdef double value(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = self.kinks.offsets[row]
        for j in range(self.kinks.m):
            if self.x[j] != 0:
                total += self.x[j] * self.kinks.columns[j * self.kinks.n + row]
        return total
