# From a `KinkForm` to the simplex's own arrays, which are all in one block of memory.

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

cdef double PENALTY = 1e6  # times the objective's steepest slope: over any price but a clash's
# The most that a cap's is. The linear constraints' must still outweigh what that adds to a slope.
cdef double CAP_PENALTY = 1e4
# A cap's penalty starts under the likely price, at this share of the objective's slope over its
# own. It may fall to the second share of that. Measured: the steps hardly depend on either.
cdef double FIRST_PENALTY = 0.1, LEAST_PENALTY = 0.01
cdef Py_ssize_t ROWS_FOR_STEEPNESS = 64  # it is wanted only to within a factor of a hundred
cdef Py_ssize_t ROWS_AT_A_TIME = 16  # are turned into columns: two lines of the cache


cdef class Packed:
    """The variables are those of the form, and then the threshold of each tail that has one.

    An equality is two rows, so that a redundant one can be slack, with no price.
    """

    cdef char* memory
    cdef size_t used
    cdef Kinks kinks
    cdef Tableau basis
    cdef Search search
    cdef Py_ssize_t n_x, n_constraints
    cdef readonly Py_ssize_t most_free, work_in_step
    # For each variable. Those that are `moving` in a step do so at their `paces`.
    cdef double* x
    cdef double* lower
    cdef double* upper
    cdef double* metric
    cdef double* paces
    cdef Py_ssize_t* moving
    # For each slot: the objective's slope, and the squared length of its edge.
    cdef double* slopes
    cdef double* lengths
    cdef double* spare
    # For each tail.
    cdef double* remainders
    cdef double* tail_prices
    cdef Py_ssize_t* alpha  # the variable that is its threshold, or -1
    # For each cap.
    cdef double* least_penalty
    cdef double* most_penalty
    cdef Py_ssize_t* cap_slot  # or -1
    cdef Py_ssize_t* was_broken
    # For each row of a constraint: its place among the form's, or -1 less that for the other side.
    cdef Py_ssize_t* constraint

    def __cinit__(self, form, const double[:] x, const double[:] cap_prices, Py_ssize_t most_free):
        cdef const double[:, :] linear = form.linear
        cdef const double[:] constants = form.constants, lower = form.lower, upper = form.upper
        cdef list equal = form.equal.tolist()
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t j, tail
        self.n_x, self.n_constraints = x.shape[0], len(equal)
        kinks.n_caps, kinks.n_tails, kinks.m = form.n_caps, len(form.tails), self.n_x
        if not (
            0 < self.n_x == linear.shape[1] == lower.shape[0] == upper.shape[0]
            and linear.shape[0] == constants.shape[0] == 1 + self.n_constraints
            and 0 <= kinks.n_caps <= self.n_constraints
            and (cap_prices is None or cap_prices.shape[0] == kinks.n_caps)
            and not any(equal[: kinks.n_caps])
        ):
            raise ValueError("The arrays of a simplex disagree in size.")
        for each in form.tails:
            kinks.n_scenarios += len(each.limits)
            kinks.m += each.remainder is not None
        kinks.n = kinks.n_scenarios + self.n_constraints + equal.count(True)
        kinks.first_cap = kinks.n - kinks.n_caps
        self.most_free = min(max(most_free, 1), self.n_x) + kinks.m - self.n_x
        self.work_in_step = (kinks.m + kinks.n) * self.most_free

        self.lay_out()  # once to measure the memory, and once to divide it
        self.memory = <char*> PyMem_RawMalloc(self.used)
        if self.memory == NULL:
            raise MemoryError
        self.lay_out()
        for j in range(kinks.m):
            self.x[j], self.lower[j], self.upper[j] = 0, -INFINITY, INFINITY
        for j in range(self.n_x):
            self.lower[j], self.upper[j] = lower[j], upper[j]
            self.x[j] = min(max(x[j], lower[j]), upper[j])
        self.add_outputs(linear, constants, equal)
        kinks.first_row[0], kinks.first_row[kinks.n_tails + 1], j = 0, kinks.n, self.n_x
        for tail, each in enumerate(form.tails):
            self.alpha[tail] = -1 if each.remainder is None else j
            j += each.remainder is not None
            self.add_tail(tail, each)
        self.set_penalties(form.penalty, cap_prices)

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    cdef void* take(self, Py_ssize_t count) noexcept:
        """Return room for so many numbers or indices."""
        self.used += count * sizeof(double)
        return self.memory + self.used - count * sizeof(double) if self.memory else NULL

    cdef double* numbers(self, Py_ssize_t count) noexcept:
        return <double*> self.take(count)

    cdef Py_ssize_t* indices(self, Py_ssize_t count) noexcept:
        return <Py_ssize_t*> self.take(count)

    cdef void lay_out(self) noexcept:
        cdef Kinks* k = &self.kinks
        cdef Py_ssize_t m = k.m, n = k.n, tails = k.n_tails + 1, outputs = k.n_caps + 1
        self.used, self.basis.m = 0, m
        k.columns, self.basis.table = self.numbers(m * n), self.numbers((self.most_free + 1) * m)
        k.offsets, k.weights, k.shifts = self.numbers(n), self.numbers(n), self.numbers(n)
        k.values, k.sides, k.rates = self.numbers(n), self.numbers(n), self.numbers(n)
        k.tail, k.picked, k.amounts = self.indices(n), self.indices(n + 1), self.numbers(n + 1)
        self.search.heap, self.search.passed = <Crossing*> self.take(2 * n), self.indices(n)
        self.constraint = self.indices(n - k.n_scenarios)
        self.x, self.lower, self.upper = self.numbers(m), self.numbers(m), self.numbers(m)
        k.gradient, k.parts, self.metric = self.numbers(m), self.numbers(m), self.numbers(m)
        self.slopes, self.lengths, self.spare = self.numbers(m), self.numbers(m), self.numbers(m)
        self.paces, self.moving, self.basis.free = self.numbers(m), self.indices(m), self.indices(m)
        self.basis.variable, self.basis.row = self.indices(m), self.indices(m)
        k.couplings, k.linear = self.numbers(tails * outputs), self.numbers(outputs * m)
        k.factors, self.tail_prices = self.numbers(tails), self.numbers(tails)
        self.remainders = self.numbers(tails)
        k.first_row, self.alpha = self.indices(tails + 1), self.indices(tails)
        k.constants, k.own_shifts = self.numbers(outputs), self.numbers(outputs)
        self.least_penalty, self.most_penalty = self.numbers(outputs), self.numbers(outputs)
        self.cap_slot, self.was_broken = self.indices(outputs), self.indices(outputs)

    cdef void add_outputs(self, const double[:, :] linear, const double[:] constants, list equal):
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t output, j, row = kinks.n_scenarios, at
        cdef double sign
        for output in range(1 + kinks.n_caps):
            kinks.constants[output], self.cap_slot[output] = constants[output], -1
            caps_of(kinks, kinks.n_tails)[output - 1] = output == 0
            for j in range(kinks.m):
                kinks.linear[output * kinks.m + j] = linear[output, j] if j < self.n_x else 0
        for at in range(kinks.n_caps, self.n_constraints):
            self.constraint[row - kinks.n_scenarios], row = at, row + 1
            if equal[at]:
                self.constraint[row - kinks.n_scenarios], row = -1 - at, row + 1
        for at in range(kinks.n_caps):
            self.constraint[row + at - kinks.n_scenarios] = at
        for row in range(kinks.n_scenarios, kinks.n):
            at = self.constraint[row - kinks.n_scenarios]
            sign, output = (1, 1 + at) if at >= 0 else (-1, -at)
            kinks.offsets[row], kinks.tail[row] = sign * constants[output], kinks.n_tails
            for j in range(kinks.m):
                kinks.columns[j * kinks.n + row] = sign * linear[output, j] if j < self.n_x else 0

    cdef add_tail(self, Py_ssize_t tail, given):
        cdef const double[:, :] matrix = given.matrix
        cdef const double[:] offsets = given.offsets, limits = given.limits
        cdef const double[:] coupling = given.coupling
        cdef const Py_ssize_t[:] places = given.places
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, j, place, start, first = kinks.first_row[tail], count = limits.shape[0]
        cdef double* column
        cdef bint fits = self.n_x == (matrix.shape[1] if places is None else places.shape[0])
        for j in range(self.n_x if fits and places is not None else 0):
            fits &= places[j] < matrix.shape[1]
        if not (fits and matrix.shape[0] == offsets.shape[0] == count):
            raise ValueError("The arrays of a tail disagree in size.")
        if coupling.shape[0] != 1 + kinks.n_caps:
            raise ValueError("A tail needs a factor for the objective and for each cap.")
        kinks.first_row[tail + 1], self.remainders[tail] = first + count, given.remainder or 0
        for i in range(1 + kinks.n_caps):
            caps_of(kinks, tail)[i - 1] = coupling[i]
            if self.alpha[tail] >= 0:
                kinks.linear[i * kinks.m + self.alpha[tail]] = coupling[i] * self.remainders[tail]
        for i in range(count):
            kinks.offsets[first + i], kinks.weights[first + i] = offsets[i], limits[i]
            kinks.tail[first + i] = tail
        start = 0
        while start < count:
            for j in range(kinks.m):
                column = kinks.columns + j * kinks.n + first
                place = -1 if j >= self.n_x else j if places is None else places[j]
                if place >= 0:
                    for i in range(start, min(start + ROWS_AT_A_TIME, count)):
                        column[i] = matrix[i, place]
                else:
                    for i in range(start, min(start + ROWS_AT_A_TIME, count)):
                        column[i] = -1 if j == self.alpha[tail] else 0
            start += ROWS_AT_A_TIME

    cdef void set_penalties(self, double penalty, const double[:] cap_prices) noexcept:
        """Weigh the constraints. With an infinite `penalty`, each gets one that suits its size."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t row, j, cap
        cdef double size, steepness = self.steepness(0) or 1
        for row in range(kinks.n_scenarios, kinks.first_cap):
            size = 0
            for j in range(self.n_x):
                size = max(size, fabs(kinks.columns[j * kinks.n + row]))
            size = PENALTY * steepness / (size or 1)
            kinks.weights[row] = penalty if penalty < INFINITY else size
        for cap in range(kinks.n_caps):
            size = steepness / (self.steepness(1 + cap) or 1)
            if not self.holds_tails(cap):  # then it is a linear constraint like the others
                size = penalty if penalty < INFINITY else PENALTY * size
                self.least_penalty[cap] = self.most_penalty[cap] = size
                kinks.weights[kinks.first_cap + cap] = size
                continue
            self.most_penalty[cap] = penalty if penalty < INFINITY else CAP_PENALTY * size
            size *= FIRST_PENALTY
            if cap_prices is not None and cap_prices[cap] > 0:
                size = CAP_MARGIN * cap_prices[cap]
            kinks.weights[kinks.first_cap + cap] = size = min(size, self.most_penalty[cap])
            self.least_penalty[cap] = LEAST_PENALTY * size

    cdef bint holds_tails(self, Py_ssize_t cap) noexcept:
        cdef Py_ssize_t tail
        for tail in range(self.kinks.n_tails):
            if caps_of(&self.kinks, tail)[cap] > 0:
                return True
        return False

    cdef double steepness(self, Py_ssize_t output) noexcept:
        """Return about the largest slope that the objective or a cap can have."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t i, j, tail, first, last
        cdef double mass, entry, largest, total = 0
        for j in range(self.n_x):
            total = max(total, fabs(kinks.linear[output * kinks.m + j]))
        for tail in range(kinks.n_tails):
            first, last, largest = kinks.first_row[tail], kinks.first_row[tail + 1], 0
            mass = self.remainders[tail]
            for i in range(first, last if self.alpha[tail] < 0 else first):
                mass += kinks.weights[i]
            for j in range(self.n_x):
                for i in range(first, min(last, first + ROWS_FOR_STEEPNESS)):
                    entry = fabs(kinks.columns[j * kinks.n + i])
                    largest = entry if entry > largest else largest
            total += caps_of(kinks, tail)[output - 1] * fabs(mass) * largest
        return total

    cdef void write_prices(self, const double* shares, double* prices) noexcept nogil:
        """Turn the shares of the constraints' penalties that are charged into their prices."""
        cdef Kinks* kinks = &self.kinks
        cdef Py_ssize_t row, at
        memset(prices, 0, self.n_constraints * sizeof(double))
        for row in range(kinks.n_scenarios, kinks.n):
            at = self.constraint[row - kinks.n_scenarios]
            if at >= 0:
                prices[at] += shares[row] * kinks.weights[row]
            else:
                prices[-1 - at] -= shares[row] * kinks.weights[row]
