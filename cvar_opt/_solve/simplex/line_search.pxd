# cython: cdivision=True
# The minimum along an edge. The rows that cross their kinks are taken in order, from a heap, and
# each raises the slope. So does a cap as it is broken or mended.

from libc.math cimport INFINITY, fabs

from cvar_opt._solve.simplex.kinks cimport Kinks, caps_of
from cvar_opt._solve.simplex.vectors cimport list_crossed


cdef struct Crossing:
    double length  # of the step at which a row changes sides
    Py_ssize_t row


cdef struct Search:
    double needed  # by how much the slope has yet to rise
    double length  # how far the search has come
    Py_ssize_t n_passed
    Py_ssize_t* passed  # the rows that it has put on their other side
    Crossing* heap


cdef inline Py_ssize_t search_to(Search* search, Kinks* kinks, double end) noexcept nogil:
    """Go on, as far as `end` at most. Return the row at which the slope turns, or -1.

    Only the caps' values and rates move along. The other rows' are still those at the start.
    """
    cdef Py_ssize_t i, row, count = 0
    cdef const double* values = kinks.values
    cdef const double* rates = kinks.rates
    cdef double* sides = kinks.sides
    cdef Crossing* heap = search.heap
    for i in range(
        list_crossed(kinks.picked, kinks.amounts, values, rates, sides, end, kinks.first_cap)
    ):
        row = kinks.picked[i]
        heap[count].length, heap[count].row = max(-values[row] / rates[row], 0.0), row
        count += sides[row] * rates[row] < 0 and heap[count].length < INFINITY
    make_heap(heap, count)
    while count:
        row = _advance(search, kinks, min(heap[0].length, end))
        if row >= 0:
            return row
        row = pop(heap, &count)
        if _stops_at(search, kinks, row):
            return row
        sides[row], search.passed[search.n_passed] = -sides[row], row
        search.n_passed += 1
    return _advance(search, kinks, end)


cdef inline bint _stops_at(Search* search, Kinks* kinks, Py_ssize_t row) noexcept nogil:
    """Tell whether the slope turns at a row. If not, bend the caps that the row is in."""
    cdef Py_ssize_t cap, first = kinks.first_cap
    cdef const double* in_caps = caps_of(kinks, kinks.tail[row])
    cdef double jump = kinks.weights[row] * fabs(kinks.rates[row]), factor = in_caps[-1]
    for cap in range(kinks.n_caps):
        if kinks.sides[first + cap] >= 0:
            factor += kinks.weights[first + cap] * in_caps[cap]
    search.needed -= factor * jump
    if search.needed <= 0:
        return True
    for cap in range(kinks.n_caps):
        kinks.rates[first + cap] += in_caps[cap] * jump
        if kinks.sides[first + cap] == 0 and in_caps[cap] > 0:
            kinks.sides[first + cap] = 1
    return False


cdef inline Py_ssize_t _advance(Search* search, Kinks* kinks, double end) noexcept nogil:
    """Go to `end`, before which no scenario crosses. Return a cap that stops that, or -1."""
    cdef Py_ssize_t i, row
    cdef double step
    while True:
        row, step = -1, max(end - search.length, 0.0)
        for i in range(kinks.first_cap, kinks.n):
            if kinks.sides[i] * kinks.rates[i] < 0 and -kinks.values[i] / kinks.rates[i] < step:
                row, step = i, max(-kinks.values[i] / kinks.rates[i], 0.0)
        for i in range(kinks.first_cap, kinks.n if step < INFINITY else 0):
            kinks.values[i] += step * kinks.rates[i]
        if row < 0:
            search.length = end
            return -1
        search.length += step
        search.needed -= kinks.weights[row] * fabs(kinks.rates[row])
        if search.needed <= 0:
            return row
        kinks.sides[row] = -kinks.sides[row]


cdef inline void make_heap(Crossing* heap, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t place
    for place in range(count // 2 - 1, -1, -1):
        _sift(heap, count, place, heap[place])


cdef inline Py_ssize_t pop(Crossing* heap, Py_ssize_t* count) noexcept nogil:
    """Take off the shortest crossing, and return its row."""
    cdef Py_ssize_t row = heap[0].row
    count[0] -= 1
    _sift(heap, count[0], 0, heap[count[0]])
    return row


cdef inline void _sift(
    Crossing* heap, Py_ssize_t count, Py_ssize_t place, Crossing moved
) noexcept nogil:
    cdef Py_ssize_t child = 2 * place + 1
    while child < count:
        child += child + 1 < count and heap[child + 1].length < heap[child].length
        if not heap[child].length < moved.length:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = moved
