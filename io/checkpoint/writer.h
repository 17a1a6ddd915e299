/* The private state of an output.
 *
 *     store       writes bands as raw bytes to a payload, and records them in a journal
 *     directory   holds both; recovery imports what earlier runs and other ranks left there
 *     pyramid     halves each chunk that is stored, into the stores of further arrays
 *     format      builds a file around the complete payload
 *     target      gives that file its final name
 *     shard, join store a part of the output in a file of its own, and combine such files */
#ifndef HT_IO_CHECKPOINT_WRITER_H
#define HT_IO_CHECKPOINT_WRITER_H

#include "io/checkpoint/directory.h"
#include "io/checkpoint/output_format.h"
#include "io/checkpoint/store.h"
#include "io/checkpoint/target.h"

struct ht_writer {
    struct ht_output output;    /* first, so that the output and its sink convert to the writer */
    struct ht_output_spec spec; /* the caller's, with the defaults resolved */
    const struct ht_output_format *format;
    struct ht_storage_layout whole;
    struct ht_job_identity identity;
    char *shard_name;

    /* For a virtual join, which stores no elements, the paths of the shards; else nullptr. */
    char *const *virtual_shards;
    int virtual_shard_count;

    struct ht_target target;
    struct ht_checkpoint checkpoint;
    struct ht_store store;
    struct ht_input *read_back; /* the finalized array, if it was opened for verification */
    int64_t append_end;         /* of the chunks of all arrays, unless ranks share one */
    struct ht_file final_file;  /* see ht_writer_create_final_file */
    bool has_final_file;
    struct ht_pyramid *pyramid; /* nullptr, or the state of this array's levels */
    bool has_begun;
    bool has_work;     /* a rerun would find something that it could use */
    bool has_progress; /* and this run has added to it */
    bool is_discarded; /* but must not use it: it is committed, or may not be on the disk */

    /* Each further array of the file has a writer of its own, of which `output`, `spec`, `format`,
     * `whole` and `store` are set. All payloads are in one file, and none extends past the `end` of
     * the last. A pyramid level follows the array that it halves, and repeats that one's spec but
     * for the layout. A shard has no levels. */
    struct ht_writer *next;
    int level; /* 0 for an array of the caller */
};

/* For a format's finalize. Lists the byte range of every chunk of the whole array, in C order of
 * the chunk grid. Chunks outside a shard's slice have a count of 0. The caller frees `*ranges`. */
int ht_writer_list_chunks(const struct ht_writer *array, struct ht_interval **ranges,
                          struct ht_error *err);
/* For a format's finalize. Creates an empty file, which the writer owns, and which is read back and
 * published instead of the payload. Not for shards. */
int ht_writer_create_final_file(struct ht_writer *writer, struct ht_file **file,
                                struct ht_error *err);

/* Resolves the format, the names and the geometry, without setting `identity`. Free `*writer` with
 * ht_output_free even if this fails. */
int ht_writer_create(const struct ht_output_spec *spec, char *const *virtual_shards,
                     int virtual_shard_count, struct ht_writer **writer, struct ht_error *err);
/* Sets the sink and the region of an array whose store is initialized. */
void ht_writer_init_sink(struct ht_writer *array);
/* Returns the bytes of the file if its elements are incompressible; with `must_be_exact`, 0 if that
 * is not its size. */
int64_t ht_writer_get_max_bytes(const struct ht_writer *writer, bool must_be_exact);
/* Makes the checks that depend on existing files. */
int ht_writer_check(struct ht_writer *writer, struct ht_error *err);

/* Opens a dataset that halotile wrote, without interpreting any convention but CF. */
int ht_open_own_dataset(const char *file, const struct ht_output_spec *spec,
                        struct ht_input **input, struct ht_error *err);

HT_INLINE bool ht_writer_has_other_ranks(const struct ht_writer *writer)
{
    return writer->spec.rank.count > 1;
}

/* What this process computes of an array, relative to its payload. */
HT_INLINE struct ht_region ht_writer_get_own_region(const struct ht_writer *array)
{
    return ht_region_make_relative(array->output.region, array->store.payload.region);
}

/* Points the payload of every array at `end`. */
HT_INLINE void ht_writer_set_append_end(struct ht_writer *writer, int64_t *end)
{
    for (struct ht_writer *array = writer; array; array = array->next)
        array->store.payload.append_end = end;
}

HT_INLINE struct ht_writer *ht_output_get_writer(struct ht_output *output)
{
    return (struct ht_writer *)output;
}

#endif
