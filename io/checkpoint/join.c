/* Joins shards into one file: an ordinary output, whose blocks are imported and not computed. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/checkpoint/import.h"
#include "io/checkpoint/shard_set.h"
#include "io/format.h"
#include "io/util/path.h"

struct joined_array {
    struct ht_input *first_shard; /* supplies the attributes and coordinates */
    char *recipe;
};

struct join {
    const struct ht_join_spec *request;
    struct ht_shard_set set;
    struct joined_array arrays[HT_MAX_OUTPUT_ARRAYS];
    struct ht_writer *writer;
};

/* From a shard of the latest version, since a version 1 recipe has absolute paths. */
static int read_recipe(const struct ht_shard_set *set, const struct ht_output_spec *spec,
                       struct joined_array *array, struct ht_error *err)
{
    struct ht_input *input = nullptr;
    int status =
        set->representative_index == 0
            ? HT_OK
            : ht_open_own_dataset(set->names[set->representative_index], spec, &input, err);
    if (status == HT_OK)
        status = ht_output_read_recipe(input ? input : array->first_shard, &array->recipe, err);
    ht_input_close(input);
    return status;
}

static int complete_spec(struct join *join, int array_index, struct ht_error *err)
{
    const struct ht_join_spec *request = join->request;
    const bool is_virtual = request->options.as_virtual;
    struct joined_array *array = &join->arrays[array_index];
    struct ht_output_spec *spec = &join->set.specs[array_index];
    spec->memory_bytes = request->memory_bytes;
    int status = ht_open_own_dataset(join->set.names[0], spec, &array->first_shard, err);
    if (status == HT_OK)
        status = read_recipe(&join->set, spec, array, err);
    spec->file = request->file;
    spec->inputs = &array->first_shard;
    spec->input_count = 1;
    spec->other_files = (const char *const *)join->set.names;
    spec->other_file_count = join->set.count;
    spec->keeps_units = spec->keeps_standard_name = spec->keeps_categories = true;
    spec->recipe = array->recipe;
    spec->options.force = request->options.force;
    spec->options.no_sync =
        request->options.no_sync && is_virtual; /* else the shards are removed */
    spec->options.no_resume = request->options.no_resume || is_virtual;
    spec->threads = request->threads;
    return status;
}

static void close_first_shard(struct join *join)
{
    for (int i = 0; i < HT_MAX_OUTPUT_ARRAYS; i++) {
        ht_input_close(join->arrays[i].first_shard);
        free(join->arrays[i].recipe);
        join->arrays[i] = (struct joined_array){};
    }
}

static int report_damaged_shard(const char *name, struct ht_error *err)
{
    return ht_fail(err, HT_FAILED,
                   "%s is damaged or cannot be read; run that shard again with --force", name);
}

struct shard_import {
    struct ht_import import;
    _Atomic bool *has_saved_progress;
};

static int import_batch(void *user, struct ht_journal_record *records, size_t count,
                        struct ht_error *err)
{
    struct shard_import *shard = user;
    const int status = ht_import_records(&shard->import, records, count, err);
    if (status == HT_OK && shard->import.damaged_count > 0)
        return report_damaged_shard(shard->import.source->file.label, err);
    if (shard->has_saved_progress && shard->import.store->has_new_records)
        *shard->has_saved_progress = true;
    return status;
}

/* A virtual join validates the shard into a store of its own, which has no files. */
static int import_array(const struct join *join, struct ht_store *output_store,
                        const struct ht_payload *source, const struct ht_file *journal_file,
                        struct ht_interval journal, int version, struct ht_error *err)
{
    struct ht_store scratch_store = {.payload = *source,
                                     .journal = ht_journal_create(&source->storage),
                                     .thread_count = output_store->thread_count};
    const bool is_virtual = join->request->options.as_virtual;
    struct ht_store *store = is_virtual ? &scratch_store : output_store;
    const struct ht_region region = ht_region_make_relative(source->region, store->payload.region);
    struct shard_import import = {
        {.store = store,
         .source = source,
         .mode = is_virtual ? HT_IMPORT_VALIDATE : HT_IMPORT_COPY,
         .region = region},
        join->writer->spec.options.no_resume ? nullptr : join->request->has_saved_progress};
    int status = ht_journal_replay(journal_file, journal, version, import_batch, &import, err);
    if (status == HT_OK && !ht_journal_is_complete(&store->journal, region))
        status = report_damaged_shard(source->file.label, err);
    ht_journal_release(&scratch_store.journal);
    return status;
}

static int import_shard(const struct join *join, const struct ht_shard *shard,
                        const struct ht_file *file, struct ht_error *err)
{
    struct ht_file journal_file;
    int status = ht_shard_open_journal_file(file->label, &journal_file, err);
    struct ht_payload source;
    struct ht_output *output = &join->writer->output;
    for (int i = 0; status == HT_OK && output; i++, output = output->next) {
        struct ht_writer *array = ht_output_get_writer(output);
        const struct ht_partition_slice slice =
            ht_storage_layout_get_slice(&array->whole, shard->partition);
        source = ht_payload_create(&slice, i ? &source : nullptr);
        source.file = *file;
        source.files = array->store.payload.files; /* a shard's files have the same names */
        status = import_array(join, &array->store, &source, &journal_file, shard->arrays[i].journal,
                              shard->version, err);
    }
    ht_file_close_unchecked(&journal_file);
    return status;
}

/* A shard that is not copied becomes part of the output, so it is flushed like the output. */
static int add_shard(const struct join *join, int index, struct ht_error *err)
{
    const char *name = join->set.names[index];
    const struct ht_shard *shard = &join->set.shards[index];
    const struct ht_write_options *options = &join->request->options;
    struct ht_file file;
    int status = ht_file_open(&file, AT_FDCWD, name, O_RDONLY, 0, name, err);
    if (status == HT_OK && ht_file_get_identity(AT_FDCWD, name) != shard->file_identity)
        status = ht_fail(err, HT_FAILED, "%s changed during the join; join again", name);
    if (status == HT_OK && !(options->as_virtual && join->request->trusts_shards))
        status = import_shard(join, shard, &file, err);
    if (status == HT_OK && options->as_virtual && !options->no_sync)
        status = ht_file_sync(&file, err);
    ht_file_close_unchecked(&file);
    return status;
}

static int check_shard_locations(const struct join *join, struct ht_error *err)
{
    const struct ht_writer *writer = join->writer;
    char *directory = ht_get_parent_directory(join->request->file);
    if (!directory)
        return ht_fail_out_of_memory(err);
    int status = HT_OK;
    if (!writer->virtual_shards)
        status =
            ht_shard_check_other_readers(writer, join->set.names[0], writer->spec.dataset, err);
    else if (!ht_is_same_file(directory, writer->target.directory))
        status = ht_fail(err, HT_FAILED,
                         "%s is a link to another directory, but a virtual output must be in that "
                         "of its shards; remove the link, or join without --virtual",
                         join->request->file);
    free(directory);
    return status;
}

static int prepare_join(struct join *join, struct ht_error *err)
{
    const struct ht_join_spec *request = join->request;
    struct ht_shard_set *set = &join->set;
    int status = ht_shard_set_open(
        request->file, request->trusts_shards ? HT_JOB_UNCERTAIN_INPUT : HT_JOB_SAME, set, err);
    if (status == HT_OK && request->dataset && !ht_shard_has_dataset(set->shards, request->dataset))
        status = ht_fail(err, HT_USAGE, "the shards of %s hold %s, not %s; join cannot rename it",
                         request->file, set->specs->dataset, request->dataset);
    for (int i = 0; status == HT_OK && i < set->shards->array_count; i++)
        status = complete_spec(join, i, err);
    if (status != HT_OK)
        return status;
    status = ht_writer_create(set->specs, request->options.as_virtual ? set->names : nullptr,
                              set->count, &join->writer, err);
    if (status != HT_OK)
        return status;
    join->writer->identity = set->shards[set->representative_index].identity;
    if (ht_compute_storage_digest(join->writer) != join->writer->identity.storage)
        return report_damaged_shard(set->names[0], err);
    status = ht_writer_check(join->writer, err);
    return status == HT_OK ? check_shard_locations(join, err) : status;
}

static int write_joined_file(struct join *join, struct ht_error *err)
{
    struct ht_writer *writer = join->writer;
    const int copied_count = writer->virtual_shards ? 0 : join->set.count;
    int status = ht_output_begin(&writer->output, err);
    for (int i = 0; status == HT_OK && i < join->set.count; i++)
        status = add_shard(join, i, err);
    if (status == HT_OK)
        status = ht_output_finalize(&writer->output, nullptr, err);
    writer->checkpoint.state.shard_count = copied_count;
    if (status == HT_OK)
        status = ht_output_commit(&writer->output, err);
    close_first_shard(join);
    if (status != HT_OK)
        return status;
    return ht_remove_shards(join->request->file, copied_count, &writer->identity, err);
}

/* A join that was killed after its rename only has to remove the shards. Sets `*count` if so. */
static int finish_killed_join(const char *file, int *count, struct ht_error *err)
{
    const struct ht_output_spec spec = {.file = file};
    struct ht_target target;
    struct ht_checkpoint checkpoint = HT_CHECKPOINT_INITIALIZER;
    struct ht_checkpoint_state state;
    int status = ht_target_init(&target, &spec, file, err);
    checkpoint.label = file;
    checkpoint.path = status == HT_OK ? ht_checkpoint_get_path(target.path) : nullptr;
    if (checkpoint.path && ht_checkpoint_read_state(checkpoint.path, &state) &&
        state.shard_count > 0 && state.output_identity != 0 &&
        state.output_identity == ht_file_get_identity(AT_FDCWD, target.path)) {
        *count = (int)state.shard_count;
        status = ht_checkpoint_acquire(&checkpoint, err);
        if (status == HT_OK)
            status = ht_target_sync(&target, err);
        if (status == HT_OK)
            status = ht_remove_shards(file, *count, &state.identity, err);
    }
    ht_checkpoint_release(&checkpoint, status != HT_OK);
    ht_target_release(&target);
    return status;
}

/* A join that was killed even later leaves only its empty checkpoint directory. */
static bool remove_empty_checkpoint(const char *file)
{
    char *output_path = realpath(file, nullptr);
    char *directory = output_path ? ht_checkpoint_get_path(output_path) : nullptr;
    const bool is_removed = directory && rmdir(directory) == 0;
    free(directory);
    free(output_path);
    return is_removed;
}

static void merge_shard_statistics(const struct ht_shard_set *set, struct ht_join_result *result)
{
    result->has_statistics = true;
    for (int i = 0; i < set->count; i++) {
        result->has_statistics &= set->shards[i].arrays->has_statistics;
        ht_merge_statistics(&result->statistics, &set->shards[i].arrays->statistics,
                            set->specs->dtype);
    }
}

int ht_output_join(const struct ht_join_spec *spec, struct ht_join_result *result,
                   struct ht_error *err)
{
    const struct ht_file_format *format;
    *result = (struct ht_join_result){};
    int status = ht_choose_output_format(spec->file, spec->options.format, &format, err);
    if (status == HT_OK)
        status = finish_killed_join(spec->file, &result->shard_count, err);
    if (status != HT_OK || (!ht_has_shards(spec->file) &&
                            (result->shard_count > 0 || remove_empty_checkpoint(spec->file))))
        return status;
    struct join join = {.request = spec};
    status = prepare_join(&join, err);
    if (status == HT_OK)
        result->encoding = join.arrays->first_shard->source.encoding;
    if (status == HT_OK)
        status = write_joined_file(&join, err);
    result->shard_count = join.set.count;
    if (status == HT_OK)
        merge_shard_statistics(&join.set, result);
    if (status == HT_STOPPED)
        result->saved_work = ht_output_suspend((struct ht_output *)join.writer);
    ht_output_free((struct ht_output *)join.writer, status == HT_STOPPED);
    close_first_shard(&join);
    ht_shard_set_release(&join.set);
    return status;
}
