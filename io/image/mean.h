/* A weighted mean whose bits do not depend on the order of its terms.
 *
 * Every double is split into digits at fixed powers of two, and digits add as integers, which is
 * exact. Only the three highest digit positions of any term are kept: at least 57 bits. */
#ifndef HT_IO_IMAGE_MEAN_H
#define HT_IO_IMAGE_MEAN_H

#include <stdatomic.h>
#include <stdint.h>

enum { HT_MEAN_DIGITS = 3 };

/* Zero-initialized, it has no terms. */
struct ht_mean {
    int64_t digits[HT_MEAN_DIGITS]; /* highest first */
    int64_t weight;
    int top_position;
    bool has_infinity[2]; /* positive, negative */
    atomic_bool is_locked;
};

/* `sum` is already weighted. Thread-safe. */
void ht_mean_add_term(struct ht_mean *mean, double sum, int64_t weight);

/* NaN with no terms, or with both infinities. */
double ht_mean_get_value(const struct ht_mean *mean);

#endif
