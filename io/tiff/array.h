/* Pages of equal shape, from one or many files, as an array that a chunk store reads on all cores.
 * Its last two axes are the rows and columns. In C order, the others index the samples of the first
 * page, then those of the next. */
#ifndef HT_IO_TIFF_ARRAY_H
#define HT_IO_TIFF_ARRAY_H

#include <pthread.h>

#include "io/chunk/store_group.h"
#include "io/codec/table.h"
#include "io/tiff/page.h"

struct ht_tiff_array {
    struct ht_chunk_store store; /* first, so that a store is also its array */

    /* The caller sets these, and the store's `label` and `fill_element`. The pointers are borrowed.
     */
    struct ht_layout layout;
    const struct ht_tiff_page *pages;
    int64_t page_count;
    const char *const *paths; /* by a page's `file_index` */

    struct ht_tiff_encoding encoding; /* of the store's chunks */
    int64_t chunk_shape[HT_MAX_RANK];
    struct ht_file_extent *extents;
    struct ht_external_codec decoder;
    struct ht_codec_chain codecs;

    pthread_mutex_t
        mutex; /* guards `idle_readers`, and serializes reference reads of large chunks */
    struct ht_tiff_reference_reader *idle_readers;
};

/* Adds the array's store to `group`. Release the array even after a failure; a zeroed one too. */
int ht_tiff_array_open(struct ht_tiff_array *array, struct ht_store_group *group,
                       struct ht_error *err);
void ht_tiff_array_release(struct ht_tiff_array *array);

/* The memory that the store's group does not account for. */
void ht_tiff_array_add_costs(const struct ht_tiff_array *array, struct ht_storage *storage);

/* The index, among the samples of all pages, of the plane at an index of the array. */
int64_t ht_tiff_array_get_plane(const struct ht_tiff_array *array, const int64_t *index);

/* Steps `index` through the planes of `slab` in C order, along its first `axis_count` axes, and
 * moves `*data` with it. Returns false after the last. */
bool ht_tiff_advance_plane(const struct ht_hyperslab *slab, int axis_count, int64_t *index,
                           char **data);

/* Reads through libtiff's own offsets and codecs (reference.c). */
ht_read_method ht_tiff_read_reference;
void ht_tiff_free_reference_readers(struct ht_tiff_array *array);

#endif
