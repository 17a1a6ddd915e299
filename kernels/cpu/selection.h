/* Builds a compare-exchange network that selects one rank in each of a column of overlapping
 * windows. Rows shared by several windows are sorted once, and elements that cannot have that rank
 * are discarded early (Adams, "Fast median filters using separable sorting networks", 2021). */
#ifndef HT_KERNELS_CPU_SELECTION_H
#define HT_KERNELS_CPU_SELECTION_H

#include <stddef.h>
#include <stdint.h>

enum {
    HT_MAX_GROUP_WINDOWS = 16,
    HT_MAX_NETWORK_MEMBERS = 225, /* of one window */
    HT_ALL_RANKS = -1             /* sorts a single window of one row */
};

struct ht_selection_request {
    int rows, cols, windows, rank;
};

/* Reads the slots `a` and `b`, then writes the minimum to `low` and the maximum to `high`. */
struct ht_exchange {
    uint16_t a, b, low, high;
};

/* Window i covers `rows` rows from row i. The input in row r and column c is loaded into slot
 * `input_slots[r * cols + c]`, and the result of window i ends in slot `result_slots[i]`. Under
 * HT_ALL_RANKS, sorted element i does. */
struct ht_selection_network {
    int exchange_count, slot_count;
    const struct ht_exchange *exchanges;
    const uint16_t *input_slots;
    uint16_t result_slots[HT_MAX_NETWORK_MEMBERS];
};

size_t ht_selection_get_bytes(struct ht_selection_request request);
int ht_selection_get_max_slots(struct ht_selection_request request);

/* The result points into `memory`, whose size is ht_selection_get_bytes. */
struct ht_selection_network ht_selection_build(struct ht_selection_request request, void *memory);

#endif
