/* Runs a kernel case on a backend, and compares the result with that of the reference. */
#ifndef HT_TESTS_C_SUPPORT_COMPARISON_H
#define HT_TESTS_C_SUPPORT_COMPARISON_H

#include "kernels/cpu/backend.h"
#include "tests/c/support/kernel_case.h"

struct backend_under_test {
    const char *name;
    const struct ht_backend *backend;
    const struct ht_cpu_kernels *cpu_kernels; /* nullptr for a GPU */
    bool is_slow;                             /* computes only a small region of a large case */
};

/* The expected output is that of the CPU's best instruction set, which is checked against the
 * reference when it is itself under test. Returns true if the backend gives the expected bits,
 * conversion counters and statistics, however the array is split into bands. Otherwise prints the
 * case and the first wrong element of each band. */
bool compare_backend(const struct backend_under_test *tested, struct kernel_case *kernel_case);

/* The counterpart of ht_compute_view_statistics, one element at a time. */
struct ht_band_statistics compute_scalar_statistics(const struct ht_array_view *view,
                                                    struct ht_shape array_shape,
                                                    const union ht_value *fill);

#endif
