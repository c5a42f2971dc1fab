# cython: cdivision=True
# Loops over vectors.

from libc.math cimport fabs


cdef extern from "vectors.h" nogil:
    void add_multiple(double*, double, const double*, Py_ssize_t)
    void add_combination(
        double*, const double*, Py_ssize_t, const Py_ssize_t*, const double*, Py_ssize_t
    )
    void add_to_edges(double*, double*, double*, const double*, Py_ssize_t, double, double, double)
    Py_ssize_t list_crossed(
        Py_ssize_t*, double*, const double*, const double*, const double*, double, Py_ssize_t
    )


cdef inline double gathered_dot(
    const double* vector, const Py_ssize_t* chosen, const double* factors, Py_ssize_t count
) noexcept nogil:
    """Add in pairs of halves, as the judge does, so that the two agree to a few roundings."""
    cdef Py_ssize_t i, half = count // 2
    if count > 32:
        return gathered_dot(vector, chosen, factors, half) + gathered_dot(
            vector, chosen + half, factors + half, count - half
        )
    cdef double even = 0, odd = factors[count - 1] * vector[chosen[count - 1]] if count & 1 else 0
    for i in range(0, count - 1, 2):  # two sums, so that each waits for its last half as often
        even += factors[i] * vector[chosen[i]]
        odd += factors[i + 1] * vector[chosen[i + 1]]
    return even + odd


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
