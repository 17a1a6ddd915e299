/* One shard: a finished file with a slice of an output, and what a join needs to know about it. */
#ifndef HT_IO_CHECKPOINT_SHARD_H
#define HT_IO_CHECKPOINT_SHARD_H

#include "io/checkpoint/writer.h"

/* In a shard that is a directory, the file that holds the trailer. */
#define HT_SHARD_TRAILER_NAME "halotile_shard"

struct ht_shard_array {
    char *dataset;
    bool has_statistics;
    struct ht_band_statistics statistics;
    struct ht_interval journal; /* the byte range of its records in the journal file */
};

struct ht_shard {
    int version;
    struct ht_partition partition;
    struct ht_job_identity identity;
    int array_count;
    struct ht_shard_array *arrays;
    uint64_t file_identity; /* ht_file_get_identity, from before any of this was read */
};

/* Returns the JSON text that the shard of a finalized writer of one array stores, for the caller to
 * free, or nullptr if out of memory. */
char *ht_shard_format_settings(const struct ht_writer *writer);
/* Appends the journals and settings of all arrays to a finalized shard. */
int ht_shard_write_trailer(const struct ht_writer *writer, struct ht_error *err);

/* Opens the file that holds a shard's journals. */
int ht_shard_open_journal_file(const char *path, struct ht_file *file, struct ht_error *err);

/* Unless `specs` is nullptr, it receives the storage settings of each whole array, which the caller
 * frees, and which borrow the dataset names. Call ht_shard_release even if this fails. */
int ht_shard_read(const char *path, struct ht_shard *shard, struct ht_output_spec **specs,
                  struct ht_error *err);
void ht_shard_release(struct ht_shard *shard);

/* Ignores empty and "." components, since a shard stores the path as it was given. */
bool ht_shard_has_dataset(const struct ht_shard *shard, const char *dataset);
/* Whether `shard` belongs to the set of the shard that `writer` writes. */
bool ht_shard_is_from_job(const struct ht_shard *shard, const struct ht_writer *writer);

/* Fails if `writer` writes a shard that a virtual output reads, and could change its elements. */
int ht_shard_check_unreferenced(const struct ht_writer *writer, struct ht_error *err);
/* Fails if a virtual output with another name than the writer's output reads that shard. */
int ht_shard_check_other_readers(const struct ht_writer *writer, const char *shard_name,
                                 const char *dataset, struct ht_error *err);

#endif
