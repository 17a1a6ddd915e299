/* Reads and writes regions of a contiguous payload, on the calling thread. */
#ifndef HT_IO_CHUNK_CONTIGUOUS_H
#define HT_IO_CHUNK_CONTIGUOUS_H

#include "io/chunk/payload.h"

/* Returns true if `region` is mapped as a dense view, and then sets its byte range in the file. */
bool ht_contiguous_is_mapped(const struct ht_payload *payload, struct ht_region region,
                             struct ht_interval *range);

/* Byte ranges of equal length at equal distances. */
struct ht_mapped_runs {
    struct ht_interval first;
    int64_t count, stride;
};

/* Returns true if `view->region` is mapped as one run, or as a long one for each frame. It then
 * sets the runs, and the rest of the view. */
bool ht_contiguous_map_view(const struct ht_payload *payload, struct ht_array_view *view,
                            struct ht_mapped_runs *runs);

int ht_contiguous_write(const struct ht_payload *payload, const struct ht_array_view *view,
                        struct ht_error *err);
int ht_contiguous_read(const struct ht_payload *payload, const struct ht_array_view *view,
                       struct ht_error *err);

#endif
