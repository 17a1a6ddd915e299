/* An output's elements as raw bytes in a file: one contiguous array, or encoded chunks appended in
 * any order. The file format adds its header before `start` and its metadata after `end`. A
 * payload may instead be a directory, in which the chunks of each file are appended to it. */
#ifndef HT_IO_CHUNK_PAYLOAD_H
#define HT_IO_CHUNK_PAYLOAD_H

#include <limits.h>

#include "io/chunk/grid.h"
#include "io/chunk/partition.h"
#include "io/util/file.h"

/* One process of one run. Its files are named after it. */
struct ht_writer_id {
    int64_t run, rank;
};

HT_INLINE bool ht_writer_id_equals(struct ht_writer_id a, struct ht_writer_id b)
{
    return a.run == b.run && a.rank == b.rank;
}

/* A stored region. Journals contain this struct as it is, so its layout must not change. */
struct ht_stored_block {
    struct ht_region region;
    struct ht_writer_id writer_id; /* of the payload that contains it */
    int64_t offset, bytes;         /* of a chunk; 0 for contiguous elements */
    uint64_t checksum;             /* XXH3 of a chunk */
};

/* The files of one array in a directory. */
struct ht_chunk_files {
    char *prefix; /* of each path, before the coordinates */
    struct ht_chunk_grid grid;
    int64_t *ends; /* atomic: the length of each file's chunks; nullptr if each has one chunk */
    bool starts_writeback;
};

/* Regions passed with a payload are relative to its own `region`. */
struct ht_payload {
    struct ht_storage_layout storage;
    struct ht_region region; /* within the array: all of it, or a shard's slice */
    struct ht_shape array_shape;
    int slice_axis; /* and the start of `region` along it */
    int64_t slice_start;
    struct ht_file file;
    struct ht_chunk_files *files; /* nullptr unless `file` is a directory */
    struct ht_writer_id writer_id;
    int64_t start;
    int64_t end;
    int64_t *append_end; /* atomic; replaces `end` while arrays and processes append chunks */
};

/* The file of the result is closed. `previous` is nullptr, or the array before it in that file. */
struct ht_payload ht_payload_create(const struct ht_partition_slice *slice,
                                    const struct ht_payload *previous);

/* Returns the bytes after `start` if the elements are incompressible. */
int64_t ht_payload_get_max_bytes(const struct ht_payload *payload);

/* As ht_storage_layout_locate_chunk, in the coordinates of the whole array. */
void ht_payload_locate_chunk(const struct ht_payload *payload, struct ht_region region,
                             struct ht_hyperslab *chunk);

/* Takes `prefix`, which may be nullptr. Returns nullptr without memory. */
struct ht_chunk_files *ht_chunk_files_create(const struct ht_storage_layout *whole, char *prefix);
void ht_chunk_files_free(struct ht_chunk_files *files); /* accepts nullptr */

/* The index in `files->grid` of the file of a chunk; 0 if the payload is one file. */
int64_t ht_payload_find_file(const struct ht_payload *payload, struct ht_region chunk);
void ht_payload_get_file_path(const struct ht_payload *payload, int64_t index, char path[PATH_MAX]);

/* Reads exactly `bytes` from the file of a chunk, or returns false. */
bool ht_payload_read(const struct ht_payload *payload, struct ht_region chunk, int64_t offset,
                     void *data, int64_t bytes);

/* Returns the additive checksum (kernels/core/checksum.h) of a view in the payload's coordinates.
 */
uint64_t ht_payload_compute_checksum(const struct ht_payload *payload,
                                     const struct ht_array_view *view);

#endif
