/* Sources and sinks of bands: all that the scheduler knows about files and arrays.
 *
 * Several threads call one source or sink at once. A call splits its work into OpenMP tasks, which
 * idle threads of the team run; outside a team it is serial. Regions here never wrap. Long calls
 * poll `err`, and return early once any thread has recorded a status in it. */
#ifndef HT_IO_STREAM_H
#define HT_IO_STREAM_H

#include "kernels/core/layout.h"
#include "kernels/core/statistics.h"
#include "kernels/core/status.h"

/* The costs of a source or a sink, for the planner. */
struct ht_storage {
    /* Elements that are stored together; 1 x 1 x 1 if every region is equally efficient. */
    struct ht_shape block_shape;
    size_t chunk_bytes;  /* of one decoded chunk, if a source caches chunks; else 0 */
    size_t thread_bytes; /* resident memory for each thread that works in it */
    size_t fixed_bytes;  /* resident memory that is independent of the thread count */
    /* The additional memory of `read_reference`, which runs after the band buffers are freed. For a
     * sink, that of reading the finished output back. */
    size_t reference_read_bytes;
    double element_seconds; /* the estimated time per element, on one core */
    /* Of a sink that maps a file: each contiguous run of a mapped band keeps whole pages of this
     * size resident. Else 0. */
    size_t mapped_page_bytes;
    /* Of a source, or 0: the length of the innermost axis that indexes frames, and that of a block
     * along it. With several such axes, `block_shape` alone overstates a block. */
    int64_t inner_frames, inner_block_frames;
    /* Of a source whose chunks have no codec, and so no cache; else zeros. Its frames are those
     * along that innermost axis. */
    struct ht_shape raw_chunk_shape;

    /* Of a derived source, for each element. */
    size_t prepared_element_bytes;  /* in memory; 0 if it is kept in a file */
    size_t reference_element_bytes; /* the temporary memory of `read_reference` */
    double reference_element_seconds;
    double arithmetic_seconds;     /* on one core, of work that a GPU could do */
    double reference_call_seconds; /* for each call instead, however few its elements */
};

struct ht_resources; /* see scheduler/resources.h */

struct ht_source {
    struct ht_shape shape;
    struct ht_value_encoding encoding;
    struct ht_axis_order order;
    struct ht_storage storage;

    /* May be nullptr. Sets the capacity of the chunk cache, while no read is in progress: at least
     * one chunk, or 0 to free it. Readers wait for each other rather than exceed it. */
    void (*set_cache)(struct ht_source *, size_t bytes);
    /* nullptr, or the whole array in memory, which the plan may use in place. */
    const struct ht_array_view *resident;
    /* Fills `into`, whose dtype is that of `encoding`. */
    int (*read)(struct ht_source *, const struct ht_array_view *into, struct ht_error *);
    /* The same through the format's own library, as an independent check of `read` and of a sink.
     */
    int (*read_reference)(struct ht_source *, const struct ht_array_view *into, struct ht_error *);
    /* May be nullptr. The number of chunks that `read` has decoded, counting repeats. */
    int64_t (*count_decoded_chunks)(const struct ht_source *);
    /* nullptr unless the source is derived from others, by a pass of its own. It makes `region`,
     * which may wrap, available to `read` until the next call. No thread team may be running. */
    int (*prepare)(struct ht_source *, struct ht_region region, const struct ht_resources *,
                   struct ht_error *);
};

/* Receives each band once, in any order. A band starts at a multiple of the block shape, and ends
 * at one or at the end of the array. Every function but `write` may be nullptr. */
struct ht_sink {
    struct ht_storage storage;
    bool is_resident; /* `map_region` always succeeds, and needs no memory */

    /* Finds a subregion of `band` that is not stored yet, or returns false if there is none. The
     * caller writes it as a band, and asks again. */
    bool (*find_pending_region)(struct ht_sink *, struct ht_region band, struct ht_region *pending);
    /* Points `view` at the final location of its region, so that it can be computed in place, or
     * sets `view->data` to nullptr. That memory is resident until it is written or the sink is
     * freed. */
    int (*map_region)(struct ht_sink *, struct ht_array_view *view, struct ht_error *);
    /* Faults in the next few MiB for later bands, on a thread that is otherwise idle. Returns the
     * byte count, or 0 if no more would help. */
    int64_t (*prefault)(struct ht_sink *);
    /* Stores a band. There is no copy if `view` is from `map_region`. */
    int (*write)(struct ht_sink *, const struct ht_array_view *view, struct ht_error *);
    /* Marks a band as stored, after `write` has succeeded. */
    int (*commit_band)(struct ht_sink *, struct ht_region band, const struct ht_band_statistics *,
                       struct ht_error *);
};

#endif
