/* Array views with odd strides and alignments, and guard values around their rows. */
#ifndef HT_TESTS_C_SUPPORT_GUARDED_H
#define HT_TESTS_C_SUPPORT_GUARDED_H

#include "kernels/core/region.h"
#include "tests/c/support/rng.h"

struct guarded {
    struct ht_array_view view;
    unsigned char *memory;
    size_t bytes;
};

/* Without `rng` it is dense and has no guards, which leaves overruns to AddressSanitizer. */
struct guarded guarded_create(enum ht_dtype dtype, struct ht_region region, struct rng *rng);

/* Copies the view's region, which may wrap, from `whole`, an array of this shape. */
void guarded_fill(const struct guarded *guarded, const struct ht_array_view *whole,
                  struct ht_shape shape);

/* Frees the view. Returns false if a guard value was overwritten. */
bool guarded_release(struct guarded *guarded);

#endif
