/* A file as a sink. It is written in a checkpoint directory, survives a kill, and gets its final
 * name only when it is complete.
 *
 *     prepare, begin, (bands through the sink), flush, finalize, (verify), commit, free
 *
 * With several ranks, each prepares. Rank 0 begins before the others; all write their regions and
 * flush; then rank 0 alone finalizes and commits. */
#ifndef HT_IO_OUTPUT_H
#define HT_IO_OUTPUT_H

#include "io/input.h"

/* Shards and checkpoints store these values. */
enum ht_compression { HT_UNCOMPRESSED, HT_GZIP, HT_ZSTD, HT_LZ4, HT_LZW, HT_BLOSC };
enum ht_format_choice {
    HT_FORMAT_BY_NAME,
    HT_FORMAT_HDF5,
    HT_FORMAT_TIFF,
    HT_FORMAT_COG,
    HT_FORMAT_ZARR2,
    HT_FORMAT_ZARR3
};

enum { HT_MAX_SHARDS = 100000, HT_VERIFICATION_WORDS = 8, HT_MAX_OUTPUT_ARRAYS = 256 };

struct ht_partition {
    int index, count; /* a count of 0 means the whole array */
};

/* The options that concern writing. A zeroed struct holds the defaults. */
struct ht_write_options {
    enum ht_compression compression;
    int level;
    bool has_compression;  /* --compress was given, even as "none" */
    bool is_default_level; /* without a level, so a faster encoder of a similar ratio may be used */
    /* One length for each axis of the array if `chunk_rank` exceeds 2; otherwise rows and columns.
     * Zeros mean the format's default. */
    int64_t chunk_shape[HT_MAX_RANK];
    int chunk_rank; /* the number of lengths that --chunks gave */
    enum ht_format_choice format;
    bool has_pyramid;
    bool force, no_sync, no_resume;
    bool as_virtual;           /* for a join */
    struct ht_partition shard; /* written to a file of its own, for a join */
};

/* The spec and everything it points to must outlive the output. */
struct ht_output_spec {
    const char *file;
    const char *dataset; /* nullptr for that of the first input, or else the format's default */
    struct ht_layout layout;
    enum ht_dtype dtype;
    bool has_fill; /* for integer dtypes only, unless `derivation.keeps_encoding` */
    union ht_value fill;
    bool is_packed; /* value = stored * scale + offset */
    double scale, offset;
    /* Which descriptions of the first input's quantity still apply to the output. */
    bool keeps_units, keeps_standard_name, keeps_categories;
    bool is_angular; /* the values are directions, so pyramid levels sample them */
    struct ht_derivation derivation;

    /* The first supplies attributes and coordinates. Their files are never replaced. */
    struct ht_input *const *inputs;
    /* Other files that the run reads, such as a mask. These are never replaced either. */
    const char *const *other_files;
    int input_count, other_file_count;
    const char *recipe;  /* JSON, stored with the dataset */
    const char *history; /* one line, to which the time is added; nullptr for a join */

    /* Two runs on equal inputs give equal elements if these two are equal. `recipe_key` is the
     * recipe without paths and fingerprints. `reading_digest` covers how
     * the inputs and the options were interpreted. */
    const char *recipe_key;
    uint64_t reading_digest;
    /* May be nullptr. Returns the XXH3 of this command's version 1 recipe, or 0 if version 1 gave
     * other results. It is expensive, and is called only for a shard or a version 1 checkpoint. */
    uint64_t (*compute_version_1_digest)(const void *user);
    const void *user;

    struct ht_write_options options;
    bool replaces_only_own;   /* even with `force`, replace only a file that has a recipe */
    struct ht_partition rank; /* this process's part of the one file */
    int threads;              /* for begin and finalize, which start their own */
    size_t memory_bytes;      /* the stated --memory, or 0 */

    /* nullptr, or another array of the same file. The first spec supplies `file`, `options`,
     * `replaces_only_own`, `rank`, `threads` and `memory_bytes` for all. */
    const struct ht_output_spec *next;
};

/* The public part of an output. The functions below take the first array, and act on all. */
struct ht_output {
    struct ht_sink sink;
    struct ht_region region; /* what this process computes; may be empty */
    const char *file;        /* the final name, which for a shard is not the spec's */
    const char *dataset;
    /* Set by prepare: this shard is already finished by the same job, so nothing is left to do. */
    bool is_finished;
    /* Set by begin: why an earlier run's work was not used, or "". */
    char restart_reason[256];
    /* The caller's verification progress: saved by suspend, and loaded by begin. All zeros if there
     * is none, or if the stored data may have changed since. */
    int64_t verification[HT_VERIFICATION_WORDS];
    /* Of the whole file, over all runs and ranks. Set by finalize, or with `is_finished`. Work of
     * version 1 has no statistics. */
    bool has_statistics;
    struct ht_band_statistics statistics;
    struct ht_source *read_back; /* set by finalize, if it was asked for a source */
    /* The array of the next spec, with its own sink, region, dataset, statistics and `read_back`.
     * Arrays may be written in any order. */
    struct ht_output *next;
};

/* Makes every check that needs no writing, and sets `sink.storage` and `region`. */
int ht_output_prepare(const struct ht_output_spec *spec, struct ht_output **output,
                      struct ht_error *err);
/* Reserves the space, or resumes from the checkpoint of an earlier run. */
int ht_output_begin(struct ht_output *output, struct ht_error *err);
/* Makes this process's bands visible to rank 0 and, unless `no_sync` is set, durable. */
int ht_output_flush(struct ht_output *output, struct ht_error *err);
/* Checks that no band is missing, and builds the complete file under its temporary name. Unless
 * `read_back` is nullptr, it receives a source of that file, which lasts until the output is freed.
 * For a shard, only its own slice can be read. */
int ht_output_finalize(struct ht_output *output, struct ht_source **read_back,
                       struct ht_error *err);
/* A stop interrupts the wait for the disk. HT_OK means that the file has its final name, whatever
 * `err` holds by then. */
int ht_output_commit(struct ht_output *output, struct ht_error *err);

/* In increasing order, so that ranks can take the maximum. */
enum ht_saved_work { HT_SAVED_NOTHING, HT_SAVED_OLD_WORK, HT_SAVED_NEW_WORK };

/* After a stop or a failure, closes this process's files, and returns what a rerun would find.
 * Every rank must have called it before rank 0 frees its output. Idempotent; accepts nullptr. */
enum ht_saved_work ht_output_suspend(struct ht_output *output);
/* Removes uncommitted work, unless `keep_work` is set and a rerun could use it. Accepts nullptr. */
void ht_output_free(struct ht_output *output, bool keep_work);

/* Reads the recipe that is stored with a dataset. The caller frees it. */
int ht_output_read_recipe(const struct ht_input *input, char **recipe, struct ht_error *err);

bool ht_output_is_shard(const char *file);

/* Fails if `path` is the name of a chunk or of metadata within a Zarr store, which no single file
 * may replace. */
int ht_check_not_store_member(const char *path, struct ht_error *err);

struct ht_join_spec {
    const char *file;
    const char *dataset;             /* nullptr, or the path that the shards must have */
    struct ht_write_options options; /* the shards decide the storage options */
    /* Accepts shards whose inputs differ only in inode or ctime. A virtual join also skips the
     * checksums; one that copies never does. */
    bool trusts_shards;
    int threads;
    size_t memory_bytes; /* the stated --memory, or 0 */
    /* May be nullptr. Set once blocks are copied that a rerun would keep, even after a kill. */
    _Atomic bool *has_saved_progress;
};

struct ht_join_result {
    int shard_count;
    enum ht_saved_work saved_work; /* after a stop */
    bool has_statistics;
    struct ht_band_statistics statistics;
    struct ht_value_encoding encoding; /* of the output, if it has statistics */
};

int ht_output_join(const struct ht_join_spec *spec, struct ht_join_result *result,
                   struct ht_error *err);

#endif
