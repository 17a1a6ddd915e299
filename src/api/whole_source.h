/* A derived source that is prepared once, as a whole. Many bands, and several graphs, read the same
 * elements of a broadcast reduction, so preparing it by regions would repeat its pass. */
#ifndef HT_SRC_API_WHOLE_SOURCE_H
#define HT_SRC_API_WHOLE_SOURCE_H

#include "io/stream.h"
#include "io/tile_file.h"

struct ht_whole_source {
    struct ht_source source; /* its `prepare` ignores the region */
    struct ht_source *original;
    struct ht_shape block; /* that the original holds at once; smaller ones go to `file` */
    struct ht_tile_file file;
    bool is_prepared;
};

/* Keeps more than `max_bytes` in a temporary file, if the run has a directory for one. The struct
 * must not move afterwards. */
void ht_whole_source_init(struct ht_whole_source *whole, struct ht_source *original,
                          size_t max_bytes);
void ht_whole_source_release(struct ht_whole_source *whole); /* does not free the original */

#endif
