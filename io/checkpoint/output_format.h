/* What the checkpoint mechanism needs from a file format that is written. */
#ifndef HT_IO_CHECKPOINT_OUTPUT_FORMAT_H
#define HT_IO_CHECKPOINT_OUTPUT_FORMAT_H

#include "io/output.h"

struct ht_storage_layout;
struct ht_writer;

/* What a format stores in a shard's file besides the payload. */
struct ht_shard_contents {
    char *settings; /* from ht_shard_format_settings */
    char *dataset;
    int rank;
    int64_t dims[HT_MAX_RANK];  /* of the whole array */
    struct ht_interval journal; /* the byte range of the journal's records in the file */
};

struct ht_output_format {
    const char *default_dataset; /* for an output without inputs */
    int read_back_chunk_count;   /* the decoded chunks that the reference read holds at once */

    /* May be nullptr. Names an array that has inputs and no name, instead of its first input. */
    const char *(*choose_dataset)(const struct ht_output_spec *);
    /* May be nullptr. Adjusts the storage of one array, which arrives with HDF5's defaults. A join
     * calls it with shard 0 as the input and the shards' chunk shape in the options, and must get
     * the same result. */
    int (*choose_storage)(const struct ht_output_spec *, struct ht_storage_layout *,
                          struct ht_error *);
    /* Only for a format whose outputs are directories. Returns how the paths of an array's chunk
     * files start, for the caller to free. */
    char *(*get_chunk_prefix)(const struct ht_writer *array);
    /* May be nullptr. Returns as a JSON string the dataset name that opens a pyramid level of an
     * array, so that the level is verified. */
    json_t *(*name_level)(const struct ht_output_spec *, int level);
    /* Rejects a dataset name or input metadata that the output cannot have. */
    int (*check_metadata)(const struct ht_output_spec *, struct ht_error *);
    /* Rejects replacing `path`, which messages call `name`, if that would lose other data. */
    int (*check_overwrite)(const struct ht_output_spec *, const char *path, const char *name,
                           struct ht_error *);
    /* Turns the writer's complete payload into a file of the format, in place. */
    int (*finalize)(struct ht_writer *, struct ht_error *);
    /* May be nullptr. Runs once the output has its final name, `path`. */
    int (*after_publish)(const struct ht_output_spec *, const char *path, struct ht_error *);

    /* Returns the recipe of a dataset for the caller to free, or nullptr if it has none. */
    char *(*read_recipe)(const struct ht_input *);
    /* May be nullptr: a shard's settings and journals then follow the file's own bytes, as they do
     * in any shard of several arrays. Fails if the file cannot be opened, and leaves `settings`
     * nullptr if it is not a shard. The caller frees both strings. */
    int (*read_shard)(const char *path, struct ht_shard_contents *, struct ht_error *);
    /* Whether `dataset` of the file at `path` is virtual, and has a source named `shard_name`.
     * nullptr if the format has no virtual join. */
    bool (*references_shard)(const char *path, const char *dataset, const char *shard_name);
};

#endif
