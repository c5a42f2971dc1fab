# Loops over vectors, written so that a C compiler vectorises them with no special flags. They do
# without BLAS, whose threads cost more to wake than a step takes.

from libc.math cimport fabs


cdef inline void add_multiple(
    double* target, double factor, const double* source, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        target[i] += factor * source[i]


cdef inline void add_combination(
    double* target,
    const double* table,
    Py_ssize_t size,
    const Py_ssize_t* chosen,
    const double* factors,
    Py_ssize_t count,
) noexcept nogil:
    """Add a weighted sum of some of a table's vectors, four at a time to save on stores."""
    cdef Py_ssize_t i, done = 0
    cdef const double* a
    cdef const double* b
    cdef const double* c
    cdef const double* d
    cdef double fa, fb, fc, fd
    while done + 4 <= count:
        a, b = table + chosen[done] * size, table + chosen[done + 1] * size
        c, d = table + chosen[done + 2] * size, table + chosen[done + 3] * size
        fa, fb, fc, fd = factors[done], factors[done + 1], factors[done + 2], factors[done + 3]
        for i in range(size):
            target[i] += (fa * a[i] + fb * b[i]) + (fc * c[i] + fd * d[i])
        done += 4
    for i in range(done, count):
        add_multiple(target, factors[i], table + chosen[i] * size, size)


cdef inline double gathered_dot(
    const double* vector, const Py_ssize_t* chosen, const double* factors, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(count):
        total += factors[i] * vector[chosen[i]]
    return total


cdef inline double gathered_size(
    const double* vector, const Py_ssize_t* chosen, const double* factors, Py_ssize_t count
) noexcept nogil:
    """Return the size of all that `gathered_dot` sums."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(count):
        total += fabs(factors[i] * vector[chosen[i]])
    return total


cdef inline double scatter(size_t seed) noexcept nogil:
    """Return a number in [0, 1) that looks random and depends on the seed alone (SplitMix64)."""
    cdef unsigned long long z = (seed + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return ((z ^ (z >> 31)) >> 11) / 9007199254740992.0
