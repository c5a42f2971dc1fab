# The line search's weighted quantile, by selection: linear in the number of crossings.

cdef struct Crossing:
    double length  # of the step at which a row changes sides
    double jump  # in the objective's slope there
    Py_ssize_t row


cdef inline Py_ssize_t first_to_reach(
    Crossing* crossings, Py_ssize_t count, double needed
) noexcept nogil:
    """Return the place of the crossing at which the jumps, taken in order, add up to `needed`.

    The crossings before that place are the shorter ones. All the jumps together must be enough.
    """
    cdef Py_ssize_t low = 0, high = count - 1, split, i
    cdef double pivot, passed
    while low < high:
        _swap(crossings, (low + high) // 2, high)
        pivot, split, passed = crossings[high].length, low, 0
        for i in range(low, high):
            # Ties go to either side in turn, so that many of them still halve the work.
            if crossings[i].length < pivot or (crossings[i].length == pivot and i & 1):
                passed += crossings[i].jump
                _swap(crossings, i, split)
                split += 1
        _swap(crossings, split, high)
        if passed >= needed and split > low:
            high = split - 1
        elif passed + crossings[split].jump >= needed or split == high:
            return split
        else:
            needed -= passed + crossings[split].jump
            low = split + 1
    return low


cdef inline void _swap(Crossing* crossings, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Crossing kept = crossings[a]
    crossings[a] = crossings[b]
    crossings[b] = kept
