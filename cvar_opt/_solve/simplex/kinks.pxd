# cython: cdivision=True
# The rows of the program, which side of its kink each is on, and the gradient that follows.
#
# The rows are the scenarios of each tail, then the linear constraints, and last the caps. The row
# of a cap is the linear piece of it on which the point lies, so it changes with the scenarios'
# sides.

from libc.math cimport fabs
from libc.string cimport memcpy

from cvar_opt._solve.simplex.vectors cimport gathered_dot, gathered_size


cdef struct Kinks:
    Py_ssize_t m, n, n_scenarios, first_cap, n_caps, n_tails
    double* columns  # (m, n)
    # For each row.
    double* offsets
    double* weights  # a scenario's limit, or a constraint's penalty
    double* shifts  # its perturbation
    double* values
    double* sides  # 1 above its kink, -1 below it, and 0 if it is active
    double* rates  # along the edge
    Py_ssize_t* tail  # the constraints count as one more
    # For each tail.
    Py_ssize_t* first_row
    double* couplings  # its factor in the objective, and in each cap
    double* factors  # its factor in the gradient, with the penalties of the broken caps
    # For the objective and each cap, before any scenario is added.
    double* linear  # (1 + n_caps, m)
    double* constants
    double* own_shifts
    # For each variable: the gradient of all but the active rows, and the size of its parts.
    double* gradient
    double* parts
    # Scratch, with an entry for each row.
    Py_ssize_t* picked
    double* amounts


cdef inline double* caps_of(const Kinks* kinks, Py_ssize_t tail) noexcept nogil:
    """Return a tail's factor in each cap. That in the objective lies just before."""
    return kinks.couplings + tail * (1 + kinks.n_caps) + 1


cdef inline void recount(Kinks* kinks) noexcept nogil:
    """Work out the caps' rows and the gradient afresh, from the sides."""
    cdef Py_ssize_t i, j, cap, tail, row, count
    cdef double size
    cdef const double* in_caps
    cdef const double* sides = kinks.sides
    cdef Py_ssize_t* picked = kinks.picked
    memcpy(kinks.gradient, kinks.linear, kinks.m * sizeof(double))
    for j in range(kinks.m):
        kinks.parts[j] = fabs(kinks.linear[j])
    for cap in range(kinks.n_caps):
        row = kinks.first_cap + cap
        kinks.offsets[row], kinks.shifts[row] = kinks.constants[1 + cap], kinks.own_shifts[1 + cap]
        for j in range(kinks.m):
            kinks.columns[j * kinks.n + row] = kinks.linear[(1 + cap) * kinks.m + j]
    for tail in range(kinks.n_tails + 1):
        in_caps, count = caps_of(kinks, tail), 0
        kinks.factors[tail] = size = in_caps[-1]  # the broken caps come last, as rows
        for cap in range(kinks.n_caps):
            size += kinks.weights[kinks.first_cap + cap] * in_caps[cap]
        for i in range(kinks.first_row[tail], kinks.first_row[tail + 1]):
            picked[count] = i
            count += sides[i] > 0
        for i in range(count):
            kinks.amounts[i] = kinks.weights[picked[i]]
        _add_picked(kinks, tail, count)
        for j in range(kinks.m if count else 0):
            kinks.parts[j] += size * gathered_size(
                kinks.columns + j * kinks.n, kinks.picked, kinks.amounts, count
            )
    _set_factors(kinks)


cdef inline void count_changes(
    Kinks* kinks, const Py_ssize_t* rows, Py_ssize_t n_rows
) noexcept nogil:
    """Bring the caps' rows and the gradient up to date, after some rows rose above or left that."""
    cdef Py_ssize_t i, j, row, tail, count = 0
    for tail in range(kinks.n_tails + 1):
        count = 0
        for i in range(n_rows):
            row = rows[i]
            kinks.picked[count] = row
            kinks.amounts[count] = kinks.weights[row] * (1 if kinks.sides[row] > 0 else -1)
            count += kinks.tail[row] == tail
        _add_picked(kinks, tail, count)
    # A penalty leaves a few roundings in the gradient as it comes or goes. The kernel takes 1e-11
    # of `parts` for noise, so this share of the penalty covers them.
    for j in range(kinks.m if count else 0):
        kinks.parts[j] += 1e-4 * gathered_size(
            kinks.columns + j * kinks.n, kinks.picked, kinks.amounts, count
        )
    _set_factors(kinks)


cdef inline void _add_picked(Kinks* kinks, Py_ssize_t tail, Py_ssize_t count) noexcept nogil:
    """Add so much of some rows of one tail to the gradient, and to the caps that it is in."""
    cdef Py_ssize_t j, cap
    cdef double total, shift
    cdef double* column
    cdef const double* in_caps = caps_of(kinks, tail)
    if count == 0:
        return
    for j in range(kinks.m):
        column = kinks.columns + j * kinks.n
        total = gathered_dot(column, kinks.picked, kinks.amounts, count)
        kinks.gradient[j] += kinks.factors[tail] * total
        for cap in range(kinks.n_caps):
            column[kinks.first_cap + cap] += in_caps[cap] * total
    if kinks.n_caps:
        total = gathered_dot(kinks.offsets, kinks.picked, kinks.amounts, count)
        shift = gathered_dot(kinks.shifts, kinks.picked, kinks.amounts, count)
        for cap in range(kinks.n_caps):
            kinks.offsets[kinks.first_cap + cap] += in_caps[cap] * total
            kinks.shifts[kinks.first_cap + cap] += in_caps[cap] * shift


cdef inline void _set_factors(Kinks* kinks) noexcept nogil:
    cdef Py_ssize_t tail, cap
    cdef const double* in_caps
    for tail in range(kinks.n_tails):
        in_caps = caps_of(kinks, tail)
        kinks.factors[tail] = in_caps[-1]
        for cap in range(kinks.n_caps):
            if kinks.sides[kinks.first_cap + cap] > 0:
                kinks.factors[tail] += kinks.weights[kinks.first_cap + cap] * in_caps[cap]
