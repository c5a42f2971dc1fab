# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, freethreading_compatible=True
"""A long-step simplex in the space of the variables (Barrodale and Roberts; Koenker and d'Orey).

It minimises ``cost @ x + weights @ max(x @ columns + offsets, 0)`` over a box. Each row is a kink.
At a vertex every variable rests, on a bound, or is fixed by an active kink. A step leaves one of
them along the steepest edge, and goes to the minimum on that edge, past any number of kinks.

It needs no GIL: all that changes is in one `Simplex`, which the call that made it never shares.
"""

from libc.math cimport INFINITY, exp, fabs, fmax, fmin, log, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from cvar_opt._solve.simplex.selection cimport Crossing, first_to_reach
from cvar_opt._solve.simplex.tableau cimport Tableau, activate, clear, in_slots, rest, vacate
from cvar_opt._solve.simplex.vectors cimport (
    add_combination,
    add_multiple,
    gathered_dot,
    gathered_size,
    scatter,
)


cpdef enum Stop:
    PAUSED, OPTIMAL, UNBOUNDED, TOO_MANY_FREE, BROKE_DOWN

# Each row is lowered by about this share of its size, so that no two tie. It is a ten-thousandth
# of the default tolerance, and is taken out of the last vertex again.
cdef double PERTURBATION = 1e-11
cdef double NOISE = 1e-11  # of a slope's parts: what rounding in the tableau can make of a zero
cdef double RESIDUE = 1e-4  # times NOISE, a few roundings
cdef double NEGLIGIBLE = 1e-13  # of an edge's length: an entry that is rounding
cdef double LEAST_PIVOT = 1e-9  # of a row's size: under this, it depends on the rows before it
cdef double GROWTH = 4.0  # of the stretch of an edge that is searched for crossings
cdef Py_ssize_t STEPS_TO_REFACTOR = 100  # plus twice the free variables, so it is a small share
cdef Py_ssize_t STALLED_STEPS = 20  # of no length; then edges are drawn at random, to end a cycle
cdef Py_ssize_t ROWS_FOR_METRIC = 64


cdef class Simplex:
    """The state of one solve. It writes to `x`, and only reads the other arrays.

    The first `n_scenarios` rows are scenarios, and the last `n_alphas` variables their thresholds.
    `unit` is a natural size for the other variables. A `warm` x gives the basis to restart from:
    that of the kinks on which it lies.
    """

    cdef const double[:, ::1] columns
    cdef const double[::1] offsets, weights, cost, lower, upper
    cdef double[::1] x
    cdef Py_ssize_t n, m, n_scenarios, n_alphas, most_free, since_refactor, stalled
    cdef readonly Py_ssize_t steps
    cdef double unit, usual_step
    cdef bint warm, started
    cdef Tableau basis
    cdef void* memory
    cdef Crossing* crossings
    # For each row: its value, side (1, -1, or 0 if active), rate along the edge, and perturbation.
    cdef double* values
    cdef double* sides
    cdef double* rates
    cdef double* shifts
    # For each variable: the gradient of all but the active rows, its parts' size, and a metric.
    cdef double* gradient
    cdef double* parts
    cdef double* metric
    # For each slot: the objective's slope, and the squared length of its edge.
    cdef double* slopes
    cdef double* lengths
    cdef double* spare
    cdef double* factors
    cdef Py_ssize_t* chosen

    def __cinit__(
        self,
        const double[:, ::1] columns,
        const double[::1] offsets,
        const double[::1] weights,
        const double[::1] cost,
        const double[::1] lower,
        const double[::1] upper,
        double[::1] x,
        Py_ssize_t n_scenarios,
        Py_ssize_t n_alphas,
        Py_ssize_t most_free,
        double unit,
        bint warm,
    ):
        cdef Py_ssize_t m = columns.shape[0], n = columns.shape[1], longer = max(m, n)
        if not (
            offsets.shape[0] == weights.shape[0] == n >= n_scenarios >= 0
            and cost.shape[0] == lower.shape[0] == upper.shape[0] == x.shape[0] == m
            and 0 <= n_alphas < m
            and n > 0
            and most_free > 0
        ):
            raise ValueError("The arrays of a simplex disagree in size.")
        self.columns, self.offsets, self.weights, self.cost = columns, offsets, weights, cost
        self.lower, self.upper, self.x, self.unit, self.warm = lower, upper, x, unit, warm
        self.n, self.m, self.n_scenarios, self.n_alphas = n, m, n_scenarios, n_alphas
        self.most_free = min(most_free, m)

        cdef size_t n_doubles = 4 * n + 6 * m + longer + (self.most_free + 1) * m
        cdef size_t for_indices = (3 * m + longer) * sizeof(Py_ssize_t)
        self.memory = malloc(n_doubles * sizeof(double) + n * sizeof(Crossing) + for_indices)
        if self.memory == NULL:
            raise MemoryError
        self.values = <double*> self.memory
        self.sides, self.rates = self.values + n, self.values + 2 * n
        self.shifts, self.gradient = self.values + 3 * n, self.values + 4 * n
        self.parts, self.metric = self.gradient + m, self.gradient + 2 * m
        self.slopes, self.lengths = self.gradient + 3 * m, self.gradient + 4 * m
        self.spare, self.factors = self.gradient + 5 * m, self.gradient + 6 * m
        self.basis.m, self.basis.table = m, self.factors + longer
        self.crossings = <Crossing*> (self.values + n_doubles)
        self.basis.free = <Py_ssize_t*> (self.crossings + n)
        self.basis.variable, self.basis.row = self.basis.free + m, self.basis.free + 2 * m
        self.chosen = self.basis.free + 3 * m
        clear(&self.basis)

    def __dealloc__(self):
        free(self.memory)

    def run(self, Py_ssize_t most_steps):
        """Take up to so many steps, without the GIL, and return why they stopped."""
        cdef Stop stop = PAUSED
        cdef Py_ssize_t last = self.steps + most_steps
        with nogil:
            if not self.started:
                self.start()
            while stop == PAUSED and self.steps < last:
                stop = self.iterate()
        return stop

    def finish(self, double[::1] shares, double[::1] excess):
        """Go to the unperturbed vertex. Write each row's multiplier over its weight, and value."""
        cdef Py_ssize_t i, slot
        if not (self.started and shares.shape[0] == excess.shape[0] == self.n):
            raise ValueError("Run the simplex first, and pass an entry for each row.")
        with nogil:
            self.settle(False, False)
            for i in range(self.m):
                if self.x[i] - self.lower[i] < NEGLIGIBLE * self.unit:
                    self.x[i] = self.lower[i]
                elif self.upper[i] - self.x[i] < NEGLIGIBLE * self.unit:
                    self.x[i] = self.upper[i]
            self.settle(False, True)
            for i in range(self.m):  # what settling twice leaves of a zero
                if fabs(self.x[i]) < NEGLIGIBLE * NEGLIGIBLE * self.unit:
                    self.x[i] = fmin(fmax(0, self.lower[i]), self.upper[i])
            for i in range(self.n):
                shares[i], excess[i] = self.sides[i] > 0, self.values[i] + self.shifts[i]
            in_slots(&self.basis, self.gradient, 1, self.slopes)
            for slot in range(self.m):
                i = self.basis.row[slot]
                if i >= 0:
                    shares[i] = fmin(fmax(-self.slopes[slot] / self.weights[i], 0), 1)

    cdef Stop iterate(self) noexcept nogil:
        """Take a step, or else make sure on fresh numbers that none is left."""
        cdef double direction = 0, slope = 0
        cdef Py_ssize_t slot = self.price(&direction, &slope)
        if slot < 0 and self.since_refactor == 0:
            return OPTIMAL
        if slot < 0 or self.since_refactor > STEPS_TO_REFACTOR + 2 * self.basis.n_free:
            self.refactor()
            return PAUSED
        if self.basis.variable[slot] >= 0 and self.basis.n_free == self.most_free:
            return TOO_MANY_FREE
        self.steps += 1
        return self.move(slot, direction, slope)

    cdef Py_ssize_t price(self, double* direction, double* slope) noexcept nogil:
        """Return the slot whose edge falls most steeply, with the way and the slope, or -1."""
        cdef Py_ssize_t slot, p, j, best = -1
        cdef double up, down, score, noise, highest = 0, dropped = 0
        cdef const double* line
        in_slots(&self.basis, self.gradient, 1, self.slopes)
        for slot in range(self.m):
            j = self.basis.variable[slot]
            self.lengths[slot] = self.metric[j] * self.metric[j] if j >= 0 else 0
            self.spare[slot] = self.parts[j] if j >= 0 else 0
        for p in range(self.basis.n_free):
            line, j = self.basis.table + p * self.m, self.basis.free[p]
            score, noise = self.metric[j] * self.metric[j], self.parts[j]
            dropped += NEGLIGIBLE * noise / self.metric[j]  # the slope of what `move` leaves out
            for slot in range(self.m):
                self.lengths[slot] += score * line[slot] * line[slot]
                self.spare[slot] += noise * fabs(line[slot])
        for slot in range(self.m):
            j, up, down = self.basis.variable[slot], self.slopes[slot], -self.slopes[slot]
            if j < 0:
                up += self.weights[self.basis.row[slot]]
            else:
                up = up if self.x[j] < self.upper[j] else 0
                down = down if self.x[j] > self.lower[j] else 0
            if fmin(up, down) < -NOISE * self.spare[slot] - dropped * sqrt(self.lengths[slot]):
                score = fmin(up, down) * fmin(up, down) / self.lengths[slot]
                if self.stalled > STALLED_STEPS:
                    score = 1 + scatter(self.steps * self.m + slot)
                if score > highest:
                    best, highest = slot, score
                    direction[0], slope[0] = 1 if up < down else -1, fmin(up, down)
        return best

    cdef Stop move(self, Py_ssize_t slot, double direction, double slope) noexcept nogil:
        """Leave a slot, go to the minimum along its edge, and fill it with what stops the step."""
        cdef Py_ssize_t p, j, row = self.basis.row[slot], blocker = -1, count = 0, passed = 0
        cdef double rate, ratio, norm = sqrt(self.lengths[slot]), length = INFINITY
        vacate(&self.basis, slot)
        if row >= 0:
            self.values[row] = 0
            self.set_side(row, direction)
        for p in range(self.basis.n_free):
            j, rate = self.basis.free[p], direction * self.basis.table[p * self.m + slot]
            if fabs(rate) * self.metric[j] > NEGLIGIBLE * norm:
                self.chosen[count], self.factors[count] = j, rate
                count += 1
                ratio = fmax(((self.upper[j] if rate > 0 else self.lower[j]) - self.x[j]) / rate, 0)
                if ratio < length:
                    length, blocker = ratio, p
        memset(self.rates, 0, self.n * sizeof(double))
        add_combination(self.rates, &self.columns[0, 0], self.n, self.chosen, self.factors, count)

        row = self.search(-slope, norm, &length, &passed)
        if not length < INFINITY:
            return UNBOUNDED if length == INFINITY else BROKE_DOWN
        for p in range(count):
            self.x[self.chosen[p]] += length * self.factors[p]
        add_multiple(self.values, length, self.rates, self.n)
        self.flip(passed)
        if row >= 0:
            self.values[row] = 0
            self.set_side(row, 0)
            in_slots(&self.basis, &self.columns[0, row], self.n, self.spare)
            if not direction * self.spare[slot] * self.rates[row] > 0:
                return BROKE_DOWN  # the row crossed only as negligible entries were left out
            activate(&self.basis, slot, row, self.spare)
        else:
            j = self.basis.free[blocker]
            rate = direction * self.basis.table[blocker * self.m + slot]
            self.x[j] = self.upper[j] if rate > 0 else self.lower[j]
            rest(&self.basis, slot, blocker, self.spare)
        self.since_refactor += 1
        self.stalled = 0 if length > 0 else self.stalled + 1
        return PAUSED

    cdef Py_ssize_t search(
        self, double needed, double norm, double* length, Py_ssize_t* passed
    ) noexcept nogil:
        """Return the row at which the slope has risen by `needed`, or -1 if a bound comes first.

        `length` comes in as the distance to that bound. The rows passed are the first crossings.
        """
        cdef Py_ssize_t i, count, rounds = 0
        cdef double total, stretch = self.usual_step / norm
        cdef const double* values = self.values
        cdef const double* rates = self.rates
        cdef const double* sides = self.sides
        while True:
            # Most steps are about as long as the last, and most rows lie far beyond that.
            stretch = fmin(stretch if rounds < 3 else INFINITY, length[0])
            count, total = 0, 0
            for i in range(self.n):
                if sides[i] * (values[i] + stretch * rates[i]) < 0 and sides[i] * rates[i] < 0:
                    self.crossings[count].length = fmax(-values[i] / rates[i], 0)
                    self.crossings[count].jump = self.weights[i] * fabs(rates[i])
                    self.crossings[count].row = i
                    total += self.crossings[count].jump
                    count += 1
            # An edge may end in a flat stretch with no bound, which rounding must not open.
            if count and total >= needed * (1 - NOISE):
                passed[0] = first_to_reach(self.crossings, count, needed * (1 - NOISE))
                length[0] = self.crossings[passed[0]].length
                self.usual_step = fmax(GROWTH * length[0] * norm, self.usual_step / GROWTH)
                return self.crossings[passed[0]].row
            if not stretch < length[0]:
                passed[0] = count
                return -1
            stretch *= GROWTH * GROWTH
            rounds += 1

    cdef void flip(self, Py_ssize_t count) noexcept nogil:
        """Put the rows of the first crossings on their other side."""
        cdef Py_ssize_t i, row
        for i in range(count):
            row = self.crossings[i].row
            self.sides[row] = -self.sides[row]
            self.chosen[i], self.factors[i] = row, self.sides[row] * self.weights[row]
            self.allow_for(row)
        for i in range(self.m if count else 0):
            self.gradient[i] += gathered_dot(&self.columns[i, 0], self.chosen, self.factors, count)

    cdef void set_side(self, Py_ssize_t row, double side) noexcept nogil:
        cdef Py_ssize_t j
        cdef double change = self.weights[row] * ((side > 0) - (self.sides[row] > 0))
        self.sides[row] = side
        for j in range(self.m if change != 0 else 0):
            self.gradient[j] += change * self.columns[j, row]
        if change != 0:
            self.allow_for(row)

    cdef void allow_for(self, Py_ssize_t row) noexcept nogil:
        """Count as noise the rounding that a penalty leaves in the gradient as it comes or goes."""
        cdef Py_ssize_t j
        for j in range(self.m if row >= self.n_scenarios else 0):
            self.parts[j] += RESIDUE * self.weights[row] * fabs(self.columns[j, row])

    cdef void start(self) noexcept nogil:
        """Perturb the rows. If warm, put each threshold at its best and take up x's kinks."""
        cdef Py_ssize_t i, j
        cdef double slope, size = self.measure()
        self.started, self.usual_step = True, size
        for i in range(self.n):
            if i >= self.n_scenarios:
                size = 0
                for j in range(self.m):
                    size = fmax(size, self.unit * fabs(self.columns[j, i]))
            self.shifts[i] = PERTURBATION * (size + fabs(self.offsets[i])) * (0.5 + scatter(i))
            self.sides[i] = -1
        self.refresh()
        if not self.warm:
            return
        for j in range(self.m - self.n_alphas, self.m):
            slope, self.lengths[j] = self.gradient[j], self.metric[j] * self.metric[j]
            if fabs(slope) > NOISE * self.parts[j] and self.basis.n_free < self.most_free:
                if self.move(j, -1 if slope > 0 else 1, -fabs(slope)) != PAUSED:
                    clear(&self.basis)
        for i in range(self.n):
            # The perturbations differ threefold, and a threshold has taken on one of them.
            if fabs(self.values[i]) < 8 * self.shifts[i] and self.weights[i] > 0:
                self.sides[i] = 0
        self.refactor()

    cdef double measure(self) noexcept nogil:
        """Find how far each variable moves the scenarios, and return a typical loss."""
        cdef Py_ssize_t i, j, count = 0, stride = self.n_scenarios // ROWS_FOR_METRIC + 1
        cdef Py_ssize_t n_sampled = self.n_scenarios // stride, n_own = self.m - self.n_alphas
        cdef double typical = 0
        for j in range(n_own):
            self.metric[j] = 0
            for i in range(n_sampled):
                self.metric[j] += fabs(self.columns[j, i * stride]) / n_sampled
            if self.metric[j] > 0:
                typical += log(self.metric[j])
                count += 1
        typical = exp(typical / count) if count else 1
        for j in range(self.m):
            self.metric[j] = 1 if j >= n_own else self.metric[j] if self.metric[j] > 0 else typical
        return typical * self.unit

    cdef void refactor(self) noexcept nogil:
        """Build the tableau afresh from the active rows, dropping any that depend on the others."""
        cdef Py_ssize_t i, j, slot, best, n_eligible = 0
        cdef double size, pivot, highest
        # A variable can be made free if it is so now, or lies inside its bounds.
        for j in range(self.m):
            self.lengths[j] = self.lower[j] < self.x[j] < self.upper[j]
        if self.since_refactor > self.n_alphas:
            memset(self.lengths, 0, self.m * sizeof(double))
        for i in range(self.basis.n_free):
            self.lengths[self.basis.free[i]] = 1
        for j in range(self.m):
            n_eligible += self.lengths[j] > 0
        clear(&self.basis)
        for i in range(self.n - 1, -1, -1):  # the constraints first
            if self.sides[i] != 0:
                continue
            best, highest, size = -1, 0, 0
            if self.basis.n_free < min(n_eligible, self.most_free):
                in_slots(&self.basis, &self.columns[0, i], self.n, self.spare)
                for slot in range(self.m):
                    if self.lengths[slot] > 0:
                        size = fmax(size, fabs(self.columns[slot, i]) / self.metric[slot])
                        pivot = fabs(self.spare[slot]) / self.metric[slot]
                        if self.basis.row[slot] < 0 and pivot > highest:
                            best, highest = slot, pivot
            if highest > LEAST_PIVOT * size:
                vacate(&self.basis, best)
                activate(&self.basis, best, i, self.spare)
            else:
                self.sides[i] = -1
        self.settle(True, False)
        self.refresh()

    cdef void settle(self, bint perturbed, bint keep_bounds) noexcept nogil:
        """Move the free variables so that the active rows are exactly on their kinks."""
        cdef Py_ssize_t slot, row, j, p
        cdef double error
        for slot in range(self.m):
            row, self.spare[slot] = self.basis.row[slot], 0
            if row >= 0:
                error = self.offsets[row] - perturbed * self.shifts[row]
                for j in range(self.m):
                    if self.x[j] != 0:
                        error += self.x[j] * self.columns[j, row]
                self.spare[slot] = error
        for p in range(self.basis.n_free):
            j, error = self.basis.free[p], 0
            if keep_bounds and (self.x[j] == self.lower[j] or self.x[j] == self.upper[j]):
                continue
            for slot in range(self.m):
                error += self.basis.table[p * self.m + slot] * self.spare[slot]
            self.x[j] = fmin(fmax(self.x[j] - error, self.lower[j]), self.upper[j])

    cdef void refresh(self) noexcept nogil:
        """Work out the rows' values and sides, and the gradient, from x."""
        cdef Py_ssize_t i, count = 0
        for i in range(self.m):
            if self.x[i] != 0:
                self.chosen[count], self.factors[count] = i, self.x[i]
                count += 1
        memcpy(self.values, &self.offsets[0], self.n * sizeof(double))
        add_combination(self.values, &self.columns[0, 0], self.n, self.chosen, self.factors, count)
        add_multiple(self.values, -1, self.shifts, self.n)
        count = 0
        for i in range(self.n):
            # A row within rounding of its kink keeps its side, or steps of no length could undo it.
            if self.sides[i] * self.values[i] < -1e-3 * self.shifts[i]:
                self.sides[i] = -self.sides[i]
            if self.sides[i] > 0:
                self.chosen[count], self.factors[count] = i, self.weights[i]
                count += 1
        for i in range(self.m):
            self.gradient[i] = self.cost[i] + gathered_dot(
                &self.columns[i, 0], self.chosen, self.factors, count
            )
            self.parts[i] = fabs(self.cost[i]) + gathered_size(
                &self.columns[i, 0], self.chosen, self.factors, count
            )
        self.since_refactor = 0
