/* The read methods of a chunk store, for the files of this directory. */
#ifndef HT_IO_CHUNK_READ_H
#define HT_IO_CHUNK_READ_H

#include "io/chunk/store_group.h"

enum {
    HT_SYSCALL_BYTES = 4 << 10,       /* copying this much costs about as much as one more pread */
    HT_STAGING_BYTES = 256 << 10,     /* of each of a task's two buffers, which fit the CPU cache */
    HT_FALLBACK_BLOCK_BYTES = 1 << 20 /* amortises the set-up of one reference read */
};

ht_read_method ht_read_contiguous, ht_read_raw_chunks, ht_read_encoded_block, ht_read_cached;

/* Reads part of the C-order array of shape `dims` that the extents hold. Given a codec context, it
 * reads a small part in the context's scratch buffer, without a task. */
void ht_read_dense(const struct ht_chunk_store *store, const struct ht_file_extent *extents,
                   int extent_count, const int64_t *dims, const struct ht_hyperslab *slab,
                   struct ht_codec_context *context, struct ht_error *error);

/* Returns nullptr without memory. */
struct ht_shared_file *ht_shared_file_create(void);
void ht_shared_file_free(struct ht_shared_file *file); /* accepts nullptr; closes the file */

/* Reads exactly `bytes`, or records an error and returns false. */
bool ht_chunk_store_read_bytes(const struct ht_chunk_store *store, uint32_t file_index,
                               int64_t offset, void *data, size_t bytes, struct ht_error *error);

#endif
