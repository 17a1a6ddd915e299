/* The life cycle of an output's files, from the last band to the final name. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/checkpoint/pyramid.h"
#include "io/checkpoint/recovery.h"
#include "io/checkpoint/shard.h"
#include "io/format.h"
#include "io/util/file_tree.h"
#include "io/util/permissions.h"

/* The command exits one second after a stop signal, whatever is still running. */
static constexpr double stop_sync_timeout_seconds = 0.3;

/* After a failed flush the page cache may have bytes that the disk lacks, and they would pass their
 * checksums. So the payload is removed. */
static int discard_on_failure(struct ht_writer *writer, int status)
{
    if (status == HT_FAILED) {
        ht_remove_file_tree(writer->checkpoint.directory_fd,
                            ht_get_payload_name(writer->store.payload.writer_id).text);
        writer->is_discarded = true;
    }
    return status;
}

static int flush_file(struct ht_writer *writer, struct ht_file *file, bool should_close,
                      struct ht_error *err)
{
    int status = !writer->spec.options.no_sync && file->fd >= 0 ? ht_file_sync(file, err) : HT_OK;
    if (status == HT_OK && should_close)
        status = ht_file_close(file, err);
    return discard_on_failure(writer, status);
}

static int close_payloads(struct ht_writer *writer, struct ht_error *err)
{
    int status = HT_OK;
    ht_writer_set_append_end(writer, &writer->append_end);
    for (struct ht_writer *array = writer; array; array = array->next)
        if (ht_file_close(&array->store.payload.file, err) != HT_OK)
            status = HT_FAILED;
    return discard_on_failure(writer, status);
}

static bool is_own_work_complete(struct ht_writer *writer)
{
    for (struct ht_writer *array = writer; array; array = array->next)
        if (array->level == 0 &&
            !ht_journal_is_complete(&array->store.journal, ht_writer_get_own_region(array)))
            return false;
    return true;
}

/* Closing makes a rank's writes visible on other hosts. A single process that has finished leaves
 * its flush to the commit, so that the disk works during the verification. */
int ht_output_flush(struct ht_output *output, struct ht_error *err)
{
    struct ht_writer *writer = ht_output_get_writer(output);
    const bool should_close = ht_writer_has_other_ranks(writer) && writer->spec.rank.index > 0;
    if (!ht_writer_has_other_ranks(writer) && is_own_work_complete(writer))
        return HT_OK;
    int status = flush_file(writer, &writer->store.payload.file, false, err);
    if (status == HT_OK && should_close)
        status = close_payloads(writer, err);
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next) {
        struct ht_journal *journal = &array->store.journal;
        if (!writer->spec.options.no_sync)
            journal->durable_count = journal->count;
        if (should_close)
            status = ht_journal_write_header(journal, err);
        if (status == HT_OK)
            status = flush_file(writer, &journal->file, should_close, err);
    }
    return status;
}

int ht_open_own_dataset(const char *file, const struct ht_output_spec *spec,
                        struct ht_input **input, struct ht_error *err)
{
    int axes[3];
    const int axis_count = ht_layout_get_filtered_axes(&spec->layout, axes);
    struct ht_read_options options = ht_cf_read_options;
    options.memory_bytes = spec->memory_bytes;
    options.keeps_stored_values = true;
    const struct ht_input_spec input_spec = {.file = file,
                                             .dataset = spec->dataset,
                                             .axes = spec->layout.rank > 1 ? axes : nullptr,
                                             .axis_count = axis_count,
                                             .options = &options};
    return ht_input_open(&input_spec, input, err);
}

int ht_output_read_recipe(const struct ht_input *input, char **recipe, struct ht_error *err)
{
    const struct ht_output_format *format = input->format->output;
    *recipe = format ? format->read_recipe(input) : nullptr;
    if (*recipe)
        return HT_OK;
    return ht_fail(err, HT_FAILED, "%s:%s has no recipe; name an output of halotile", input->file,
                   input->dataset);
}

struct chunk_list {
    const struct ht_payload *payload;
    struct ht_chunk_grid grid;
    struct ht_interval *ranges;
};

static int list_chunks(void *user, struct ht_journal_record *records, size_t count,
                       struct ht_error *err)
{
    const struct chunk_list *list = user;
    for (size_t i = 0; i < count; i++) {
        const struct ht_stored_block *block = &records[i].block;
        struct ht_hyperslab chunk;
        if (records[i].kind == HT_RECORD_BAND)
            continue;
        ht_payload_locate_chunk(list->payload, block->region, &chunk);
        list->ranges[ht_chunk_grid_get_index(&list->grid, chunk.start)] =
            (struct ht_interval){block->offset, block->bytes};
    }
    return ht_get_status(err);
}

int ht_writer_list_chunks(const struct ht_writer *array, struct ht_interval **ranges,
                          struct ht_error *err)
{
    struct chunk_list list = {&array->store.payload};
    ht_chunk_grid_init_c_order(&list.grid, &array->whole.layout, array->whole.block_dims);
    *ranges = list.ranges =
        calloc((size_t)ht_chunk_grid_count_chunks(&list.grid) + 1, sizeof **ranges);
    return *ranges ? ht_journal_reread(&array->store.journal, list_chunks, &list, err)
                   : ht_fail_out_of_memory(err);
}

/* Of the file that becomes the output. */
static struct ht_checkpoint_file_name get_result_name(const struct ht_writer *writer)
{
    return ht_get_payload_name(writer->has_final_file ? (struct ht_writer_id){0, HT_FINAL_FILE_RANK}
                                                      : writer->store.payload.writer_id);
}

/* A kill during the commit can leave a link to the output under this name. */
int ht_writer_create_final_file(struct ht_writer *writer, struct ht_file **file,
                                struct ht_error *err)
{
    writer->has_final_file = true;
    *file = &writer->final_file;
    ht_remove_file_tree(writer->checkpoint.directory_fd, get_result_name(writer).text);
    const int status = ht_checkpoint_open_file(&writer->checkpoint, get_result_name(writer).text,
                                               O_RDWR | O_CREAT | O_EXCL, *file, err);
    if (status == HT_OK && writer->checkpoint.is_private)
        ht_copy_permissions(writer->target.permission_source, writer->final_file.fd);
    return status;
}

static int open_read_back(struct ht_writer *writer, struct ht_error *err)
{
    char *path;
    if (asprintf(&path, "%s/%s", writer->checkpoint.path, get_result_name(writer).text) < 0)
        return ht_fail_out_of_memory(err);
    int status = HT_OK;
    for (struct ht_output *output = &writer->output; status == HT_OK && output;
         output = output->next) {
        struct ht_writer *array = ht_output_get_writer(output);
        status = ht_open_own_dataset(path, &array->spec, &array->read_back, err);
        output->read_back = status == HT_OK ? &array->read_back->source : nullptr;
    }
    for (const struct ht_writer *array = writer; status == HT_OK && array->next;
         array = array->next)
        if (array->next->level > 0 && writer->format->name_level)
            status = ht_pyramid_verify_level(array, path, err);
    free(path);
    return status;
}

static int assemble_array(const struct ht_writer *writer, struct ht_writer *array,
                          struct ht_error *err)
{
    struct ht_store *store = &array->store;
    const struct ht_region whole = ht_region_from_shape(ht_region_get_shape(store->payload.region));
    const int status = ht_assemble_blocks(store, &writer->checkpoint, writer->spec.rank.count, err);
    array->output.statistics = store->journal.statistics;
    array->output.has_statistics = store->journal.has_statistics;
    if (status != HT_OK || array->level > 0 || ht_journal_is_complete(&store->journal, whole))
        return status;
    return ht_fail(err, HT_FAILED,
                   "%s is incomplete: blocks were never written or fail their checksums; rerun "
                   "the command to recompute them",
                   writer->checkpoint.label);
}

/* Afterwards the main payload has every block of every array. */
static int complete_payload(struct ht_writer *writer, struct ht_error *err)
{
    writer->append_end = *writer->store.payload.append_end;
    ht_writer_set_append_end(writer, &writer->append_end);
    int status = ht_checkpoint_check_owner(&writer->checkpoint, err);
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next) {
        ht_file_unmap(&array->store.payload.file);
        status = assemble_array(writer, array, err);
    }
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next)
        status = array->pyramid ? ht_pyramid_complete(array->pyramid, err) : HT_OK;
    for (struct ht_writer *array = writer; array; array = array->next) {
        struct ht_payload *payload = &array->store.payload;
        if (payload->storage.is_chunked)
            payload->end = writer->append_end;
        else if (!array->next && payload->start == payload->end)
            payload->start = payload->end = writer->append_end;
    }
    return status;
}

int ht_output_finalize(struct ht_output *output, struct ht_source **read_back, struct ht_error *err)
{
    struct ht_writer *writer = ht_output_get_writer(output);
    writer->has_work = true;
    int status = complete_payload(writer, err);
    /* The plan gives the encoders' memory to the output verification. */
    ht_codec_pool_clear(writer->store.codecs);
    if (status == HT_OK)
        status = writer->format->finalize(writer, err);
    if (status == HT_OK && writer->shard_name && (writer->next || !writer->format->read_shard))
        status = ht_shard_write_trailer(writer, err);
    if (status == HT_OK && read_back) {
        status = open_read_back(writer, err);
        *read_back = output->read_back;
    }
    return status;
}

int ht_output_commit(struct ht_output *output, struct ht_error *err)
{
    struct ht_writer *writer = ht_output_get_writer(output);
    struct ht_checkpoint *checkpoint = &writer->checkpoint;
    const struct ht_checkpoint_file_name name = get_result_name(writer);
    int status = flush_file(
        writer, writer->has_final_file ? &writer->final_file : &writer->store.payload.file, true,
        err);
    if (status == HT_OK)
        status = ht_checkpoint_check_owner(checkpoint, err);
    if (status == HT_OK)
        status = ht_shard_check_unreferenced(writer, err);
    /* This detects a payload that was renamed, which one behind a final file never is. */
    if (!writer->has_final_file || checkpoint->state.shard_count > 0)
        checkpoint->state.output_identity =
            ht_file_get_identity(checkpoint->directory_fd, name.text);
    if (status == HT_OK)
        status = ht_checkpoint_save_state(checkpoint, err);
    if (status == HT_OK)
        status = ht_target_publish(&writer->target, checkpoint->directory_fd, name.text, err);
    writer->is_discarded |= status == HT_OK;
    if (status == HT_OK && writer->format->after_publish)
        status = writer->format->after_publish(&writer->spec, writer->target.path, err);
    return status == HT_OK && !writer->spec.options.no_sync ? ht_target_sync(&writer->target, err)
                                                            : status;
}

static bool has_records(const struct ht_writer *array)
{
    return array && (array->store.journal.count > 0 || has_records(array->next));
}

static bool has_resumable_work(const struct ht_writer *writer)
{
    return !writer->is_discarded && !writer->spec.options.no_resume &&
           (writer->has_work || has_records(writer) ||
            (ht_writer_has_other_ranks(writer) && writer->has_begun));
}

/* Flushes for a bounded time. Each journal's header then says which records are on the disk. */
static void close_stores(struct ht_writer *writer)
{
    const struct ht_file *payload_file = &writer->store.payload.file;
    struct ht_error ignored = {};
    if (writer->store.journal.file.fd < 0)
        return;
    const bool is_flushed =
        !writer->spec.options.no_sync && payload_file->fd >= 0 &&
        discard_on_failure(writer, ht_file_sync_with_timeout(
                                       payload_file, stop_sync_timeout_seconds, &ignored)) == HT_OK;
    close_payloads(writer, &ignored);
    for (struct ht_writer *array = writer; array; array = array->next) {
        struct ht_journal *journal = &array->store.journal;
        if (is_flushed)
            journal->durable_count = journal->count;
        if (!writer->is_discarded)
            ht_journal_write_header(journal, &ignored);
        ht_file_close_unchecked(&journal->file);
    }
}

enum ht_saved_work ht_output_suspend(struct ht_output *output)
{
    struct ht_writer *writer = ht_output_get_writer(output);
    if (!writer || !has_resumable_work(writer))
        return HT_SAVED_NOTHING;
    int64_t *verification = writer->checkpoint.state.verification;
    writer->has_progress |=
        memcmp(verification, output->verification, sizeof output->verification) != 0;
    for (const struct ht_writer *array = writer; array; array = array->next)
        writer->has_progress |= array->store.has_new_records;
    memcpy(verification, output->verification, sizeof output->verification);
    close_stores(writer);
    if (writer->is_discarded || (!has_records(writer) && !writer->has_work))
        return HT_SAVED_NOTHING;
    return writer->has_progress ? HT_SAVED_NEW_WORK : HT_SAVED_OLD_WORK;
}

static void release_array(struct ht_writer *array)
{
    ht_input_close(array->read_back);
    ht_pyramid_free(array->pyramid);
    ht_journal_release(&array->store.journal);
    ht_file_close_unchecked(&array->store.payload.file);
    ht_chunk_files_free(array->store.payload.files);
}

void ht_output_free(struct ht_output *output, bool keep_work)
{
    struct ht_writer *writer = ht_output_get_writer(output);
    if (!writer)
        return;
    /* A run that could not begin has no evidence against the work of earlier runs. */
    const bool should_keep = keep_work || !writer->has_begun;
    if (should_keep)
        ht_output_suspend(output);
    const bool is_kept = should_keep && has_resumable_work(writer);
    for (struct ht_writer *array = writer; array; array = array->next)
        release_array(array);
    ht_file_close_unchecked(&writer->final_file);
    ht_codec_pool_free(writer->store.codecs);
    ht_checkpoint_release(&writer->checkpoint, is_kept);
    ht_target_release(&writer->target);
    free(writer->shard_name);
    for (struct ht_writer *next; writer; writer = next) {
        next = writer->next;
        free(writer);
    }
}
