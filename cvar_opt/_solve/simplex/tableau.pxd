# cython: cdivision=True
# The basis, over the free variables alone.
#
# Each of the m slots holds a resting variable or an active row. Entry (p, s) of the table says how
# the p-th free variable moves when slot s does by a unit and all other slots stay. A slot that has
# been vacated keeps its edge, which can be taken either way at no cost.

from libc.string cimport memcpy, memset

from cvar_opt._solve.simplex.vectors cimport add_multiple


cdef struct Tableau:
    Py_ssize_t m
    Py_ssize_t n_free
    double* table
    Py_ssize_t* free  # the variable of each row of the table
    Py_ssize_t* variable  # in each slot, or -1
    Py_ssize_t* row  # in each slot, or -1


cdef inline void clear(Tableau* basis) noexcept nogil:
    """Let every variable rest."""
    cdef Py_ssize_t slot
    basis.n_free = 0
    for slot in range(basis.m):
        basis.variable[slot], basis.row[slot] = slot, -1


cdef inline void vacate(Tableau* basis, Py_ssize_t slot) noexcept nogil:
    """Empty a slot. A variable that rested there becomes free."""
    cdef double* line = basis.table + basis.n_free * basis.m
    if basis.variable[slot] >= 0:
        memset(line, 0, basis.m * sizeof(double))
        line[slot] = 1
        basis.free[basis.n_free] = basis.variable[slot]
        basis.n_free += 1
    basis.variable[slot], basis.row[slot] = -1, -1


cdef inline void in_slots(
    const Tableau* basis, const double* gradient, Py_ssize_t stride, double* result
) noexcept nogil:
    """Turn a gradient in the variables into one in the slots."""
    cdef Py_ssize_t slot, p
    cdef double entry
    for slot in range(basis.m):
        result[slot] = gradient[basis.variable[slot] * stride] if basis.variable[slot] >= 0 else 0
    for p in range(basis.n_free):
        entry = gradient[basis.free[p] * stride]
        if entry != 0:
            add_multiple(result, entry, basis.table + p * basis.m, basis.m)


cdef inline void activate(
    Tableau* basis, Py_ssize_t slot, Py_ssize_t row, const double* normal
) noexcept nogil:
    """Put a row into an empty slot, given its normal in the slots."""
    _pivot(basis, slot, normal)
    basis.row[slot] = row


cdef inline void rest(Tableau* basis, Py_ssize_t slot, Py_ssize_t p, double* spare) noexcept nogil:
    """Put the p-th free variable into an empty slot."""
    cdef size_t size = basis.m * sizeof(double)
    memcpy(spare, basis.table + p * basis.m, size)
    basis.variable[slot] = basis.free[p]
    basis.n_free -= 1
    if p < basis.n_free:
        memcpy(basis.table + p * basis.m, basis.table + basis.n_free * basis.m, size)
        basis.free[p] = basis.free[basis.n_free]
    _pivot(basis, slot, spare)


cdef inline void add_normal(
    Tableau* basis, Py_ssize_t target, Py_ssize_t slot, double amount
) noexcept nogil:
    """Allow for the row in the slot `target` having gained so much of that in another."""
    cdef Py_ssize_t p
    for p in range(basis.n_free):
        basis.table[p * basis.m + slot] -= amount * basis.table[p * basis.m + target]


cdef inline void _pivot(Tableau* basis, Py_ssize_t slot, const double* normal) noexcept nogil:
    cdef Py_ssize_t p
    cdef double factor
    cdef double* line
    for p in range(basis.n_free):
        line = basis.table + p * basis.m
        factor = line[slot] / normal[slot]
        if factor != 0:
            add_multiple(line, -factor, normal, basis.m)
            line[slot] = factor
