/* Arrays that are computed, plane by plane, from the stored samples as they are read. */
#ifndef HT_IO_TIFF_DERIVED_H
#define HT_IO_TIFF_DERIVED_H

#include "io/tiff/array.h"

enum { HT_TIFF_DERIVED_THREAD_BYTES = 1 << 20 };

/* With `bands`, the array is the unpacked data in floating point, with NaN where it is missing.
 * Otherwise it is a uint8 mask: 1 where `mask_pages` has 0 or, without those, where alpha has. */
struct ht_tiff_derived {
    const struct ht_tiff_array *data, *mask_pages;
    const struct ht_value_encoding *bands; /* one for each sample */
};

/* `layout` has the dims of the data. */
int ht_tiff_read_derived(const struct ht_tiff_derived *derived, const struct ht_layout *layout,
                         const struct ht_array_view *view, bool is_reference, struct ht_error *err);

#endif
