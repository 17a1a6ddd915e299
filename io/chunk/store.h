/* A stored array of any file format, read on all cores. The format describes the array and locates
 * its chunks; this directory reads, checks, decodes and caches them.
 *
 *     contiguous data         pread                                   read_dense.c
 *     chunks without codecs   pread, chunk by chunk                   read_chunks.c
 *     chunks with codecs      pread and decode, through the cache     read_chunks.c, read_cached.c
 *     anything else           `read_reference`, cached if it decodes  read_cached.c */
#ifndef HT_IO_CHUNK_STORE_H
#define HT_IO_CHUNK_STORE_H

#include <limits.h>

#include "io/chunk/grid.h"
#include "io/codec/bytes.h"
#include "io/codec/codec.h"

/* Chunks above this size are large enough to dominate a thread's memory. */
enum { HT_MAX_SMALL_CHUNK_BYTES = 4 << 20 };

struct ht_chunk_location {
    int64_t offset;
    size_t byte_count; /* 0 for a chunk that was never written, which reads as the fill value */
    uint32_t file_index;
    uint32_t skipped_codecs; /* bit i is set if codec i was not applied */
};

/* Part of a contiguous array: its bytes from `start` to `end` are at `offset` in a file. */
struct ht_file_extent {
    int64_t start, end, offset;
    uint32_t file_index;
};

struct ht_read_costs {
    int64_t access_shape[HT_MAX_RANK]; /* the elements that are best read together */
    int64_t access_block_count;        /* the cached blocks that hold them */
    size_t block_bytes;                /* of a cached block, or 0 */
    size_t loading_bytes;              /* temporary memory to load one block */
    size_t staging_bytes;              /* for each thread, if it reads through other stores */
    double element_seconds;
};

struct ht_chunk_store;

/* Fills a hyperslab of the array, on any thread. A failure is recorded in `error`. */
typedef void ht_read_method(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                            struct ht_error *error);

/* A format embeds this as the first member of its reader, which owns all that the first group of
 * members points to. */
struct ht_chunk_store {
    const char *label; /* for messages */
    const struct ht_layout *layout;
    enum ht_dtype dtype;
    struct ht_element_format element_format;
    uint64_t fill_element; /* in its first bytes */

    const char *main_path; /* file 0, which stays open between reads; may be nullptr */
    /* Gives the path of a file from index 1. May be nullptr if there are none. */
    void (*get_file_path)(const struct ht_chunk_store *store, uint32_t file_index,
                          char path[PATH_MAX]);

    /* Contiguous storage, in C order. nullptr if it is chunked or needs `read_reference`. */
    const struct ht_file_extent *extents;
    int extent_count;

    const int64_t *chunk_shape; /* nullptr unless it is chunked */
    size_t chunk_bytes;         /* of a whole chunk before encoding */
    bool clips_edge_chunks;     /* chunks omit the elements that lie outside the array */
    const struct ht_codec_chain *codecs;
    /* Fills `locations` for a range of indices in `grid`, or records an error and returns false.
     * Several threads may call it at once. nullptr if chunks need `read_reference`. */
    bool (*locate_chunks)(const struct ht_chunk_store *store, struct ht_interval indices,
                          struct ht_chunk_location *locations, struct ht_error *error);

    ht_read_method *read_reference; /* through the format's own library; it starts no task */
    size_t reference_read_bytes;    /* the peak memory of that */

    /* ht_chunk_store_init sets these. An array that is assembled from other stores sets `read` and
     * `costs` instead of calling it. */
    ht_read_method *read, *load_block;
    struct ht_read_costs costs;
    struct ht_chunk_grid grid;
    struct ht_chunk_grid block_grid;  /* the unit of caching: one chunk, or several small ones */
    uint64_t first_page, first_block; /* where its keys start in the group's two caches */
    uint8_t *validated_chunks;        /* atomic; a bit for each decoded chunk; may be nullptr */
    struct ht_shared_file *main_file;

    /* ht_store_group_add sets these. */
    struct ht_store_group *group;
    struct ht_chunk_store *previous;
};

/* Chooses the read method of a store that has been added to a group. */
int ht_chunk_store_init(struct ht_chunk_store *store, struct ht_error *error);
void ht_chunk_store_release(struct ht_chunk_store *store); /* also without ht_chunk_store_init */

/* Keeps the main file open, as `store->read` requires. Calls nest, on any threads. Returns false
 * after recording an error. */
bool ht_chunk_store_open_file(const struct ht_chunk_store *store, struct ht_error *error);
void ht_chunk_store_close_file(const struct ht_chunk_store *store);

/* Fills a view with `read` or `read_reference`, as the functions of a source do. */
int ht_chunk_store_read_view(const struct ht_chunk_store *store, ht_read_method *read,
                             const struct ht_array_view *view, struct ht_error *error);

/* The chunks that `read` has decoded in all stores of the group, counting repeats. */
int64_t ht_chunk_store_count_decoded(const struct ht_chunk_store *store);

/* ---- Single chunks, by their index in `grid`. False means that an error was recorded. ---- */

/* Records `message` as the error of a chunk. */
bool ht_chunk_record_error(const struct ht_chunk_store *store, int64_t index, const char *message,
                           struct ht_error *error);

/* Gives the shape that is stored, and returns its size before encoding. */
size_t ht_chunk_get_stored_shape(const struct ht_chunk_store *store, int64_t index, int64_t *shape);

bool ht_chunk_check_size(const struct ht_chunk_store *store, int64_t index, size_t stored_bytes,
                         struct ht_error *error);

/* The decoded elements are still in `element_format`. */
bool ht_chunk_decode(const struct ht_chunk_store *store, int64_t index,
                     struct ht_codec_context *context, struct ht_bytes encoded,
                     uint32_t skipped_codecs, void *decoded, struct ht_error *error);

/* True if ht_chunk_decode is known to have succeeded for this chunk. */
bool ht_chunk_is_validated(const struct ht_chunk_store *store, int64_t index);

#endif
