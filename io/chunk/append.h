/* Encodes chunks, and appends them to a payload in the order in which they are finished. */
#ifndef HT_IO_CHUNK_APPEND_H
#define HT_IO_CHUNK_APPEND_H

#include "io/chunk/payload.h"

/* Sees each chunk before it is encoded, as a C-order array of the chunk shape. */
struct ht_chunk_observer {
    void (*observe)(void *user, const struct ht_hyperslab *chunk, struct ht_error *);
    void *user;
};

/* Encodes the chunks of `band` at the regions of `blocks`, appends them in one write for each file,
 * and sets the offset, size and checksum of each block. `observer.observe` may be nullptr. */
int ht_payload_write_chunks(struct ht_payload *payload, const struct ht_array_view *band,
                            struct ht_codec_context *context, struct ht_chunk_observer observer,
                            struct ht_stored_block *blocks, size_t count, struct ht_error *err);
/* The same for one chunk, from a C-order array of the chunk shape. */
int ht_payload_write_chunk(struct ht_payload *payload, const void *chunk,
                           struct ht_codec_context *context, struct ht_stored_block *block,
                           struct ht_error *err);

/* Claims the next `bytes` of the file of a chunk, and returns their offset. Thread-safe. */
int64_t ht_payload_allocate(struct ht_payload *payload, struct ht_region chunk, int64_t bytes);
/* Writes bytes that were claimed. Thread-safe. */
int ht_payload_write(struct ht_payload *payload, struct ht_region chunk, int64_t offset,
                     const void *data, int64_t bytes, struct ht_error *err);
/* Advances `end`, or the end of the chunk's file in a directory, past a stored chunk. */
void ht_payload_extend(struct ht_payload *payload, const struct ht_stored_block *block);

/* Ranks on one host can append to one file through an end offset in a shared page, so that rank 0
 * need not copy their chunks. Rank 0 starts that for its run from `**end`, and then points `*end`
 * at the shared offset if it can. The join returns nullptr if this process cannot take part. */
int ht_start_shared_append(struct ht_file *file, int64_t run, int64_t **end, struct ht_error *err);
int64_t *ht_join_shared_append(struct ht_file *file, int64_t run);

#endif
