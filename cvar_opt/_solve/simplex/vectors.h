/* The loops that take most of a step. They do without BLAS, whose threads cost more to wake than a
   step takes. Where the system can choose at load time, each is also compiled for AVX2. That gives
   the same bits, as no sum changes its order and no product is fused. */

#include <stdint.h>

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

VECTORIZED static void add_multiple(
    double *__restrict target, double factor, const double *source, Py_ssize_t size
) {
    for (Py_ssize_t i = 0; i < size; i++) target[i] += factor * source[i];
}

/* Add a weighted sum of some of a table's vectors, four at a time to save on stores. */
VECTORIZED static void add_combination(
    double *__restrict target, const double *table, Py_ssize_t size,
    const Py_ssize_t *chosen, const double *factors, Py_ssize_t count
) {
    for (Py_ssize_t done = 0; done < count; done += 4) {
        const double *v[4];
        double f[4];
        for (Py_ssize_t k = 0; k < 4; k++) {
            v[k] = table + size * chosen[done + k < count ? done + k : done];
            f[k] = done + k < count ? factors[done + k] : 0;
        }
        for (Py_ssize_t i = 0; i < size; i++)
            target[i] += (f[0] * v[0][i] + f[1] * v[1][i]) + (f[2] * v[2][i] + f[3] * v[3][i]);
    }
}

/* Add one line of the tableau to each edge's slope, squared length and noise. */
VECTORIZED static void add_to_edges(
    double *__restrict slopes, double *__restrict lengths, double *__restrict noises,
    const double *line, Py_ssize_t size, double slope, double metric, double noise
) {
    for (Py_ssize_t i = 0; i < size; i++) {
        slopes[i] += slope * line[i];
        lengths[i] += metric * metric * line[i] * line[i];
        noises[i] += noise * fabs(line[i]);
    }
}

/* List the rows that a step of this length takes off their sides, and return how many they are. */
VECTORIZED static Py_ssize_t list_crossed(
    Py_ssize_t *__restrict rows, double *__restrict ahead,
    const double *values, const double *rates, const double *sides, double length, Py_ssize_t size
) {
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; i < size; i++)
        ahead[i] = sides[i] * (values[i] + length * rates[i]) + 0.0;
#pragma GCC unroll 4
    for (Py_ssize_t i = 0; i < size; i++) {
        uint64_t bits;  /* the sign's is the quickest to test, once adding 0 has made -0 into 0 */
        memcpy(&bits, ahead + i, sizeof bits);
        rows[count] = i;
        count += bits >> 63;
    }
    return count;
}
