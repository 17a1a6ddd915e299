/* Opens an output's files in its checkpoint directory, and recovers the work of earlier runs. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "io/checkpoint/recovery.h"
#include "io/checkpoint/writer.h"
#include "io/util/permissions.h"

static struct ht_writer_id get_own_id(const struct ht_writer *writer)
{
    return (struct ht_writer_id){writer->checkpoint.state.run,
                                 ht_writer_has_other_ranks(writer) ? writer->spec.rank.index : 0};
}

/* An empty array is contiguous even beside chunked ones. */
static bool is_any_array_chunked(const struct ht_writer *array)
{
    return array && (array->whole.is_chunked || is_any_array_chunked(array->next));
}

static int start_run(struct ht_writer *writer, struct ht_error *err)
{
    struct ht_checkpoint *checkpoint = &writer->checkpoint;
    const int status = ht_checkpoint_acquire(checkpoint, err);
    if (status != HT_OK)
        return status;
    if (writer->spec.options.no_resume)
        return ht_checkpoint_restart(checkpoint, &writer->identity, err);
    if (writer->spec.compute_version_1_digest && !writer->next &&
        ht_checkpoint_state_is_valid(&checkpoint->state) &&
        ht_job_identity_is_version_1(&checkpoint->state.identity))
        writer->identity.version_1_recipe =
            writer->spec.compute_version_1_digest(writer->spec.user);
    const char *reason = ht_checkpoint_get_restart_reason(checkpoint, &writer->identity);
    writer->has_work = !reason;
    if (!reason)
        return ht_checkpoint_resume(checkpoint, &writer->identity, is_any_array_chunked(writer),
                                    err);
    snprintf(writer->output.restart_reason, sizeof writer->output.restart_reason, "%s", reason);
    return ht_checkpoint_restart(checkpoint, &writer->identity, err);
}

static int open_payload_file(const struct ht_checkpoint *checkpoint, struct ht_payload *payload,
                             struct ht_writer_id writer_id, int flags, struct ht_error *err)
{
    const struct ht_checkpoint_file_name name = ht_get_payload_name(writer_id);
    payload->writer_id = writer_id;
    if (payload->files && flags & O_CREAT)
        mkdirat(checkpoint->directory_fd, name.text,
                checkpoint->is_private ? S_IRWXU : ACCESSPERMS);
    return ht_checkpoint_open_file(checkpoint, name.text,
                                   payload->files ? O_RDONLY | O_DIRECTORY : O_RDWR | flags,
                                   &payload->file, err);
}

/* All ranks write contiguous elements to the main payload. A rank writes its chunks to a payload of
 * its own if it cannot share the append offset, or has no lock to exclude the next run. */
static int open_first_payload(struct ht_writer *writer, int flags, struct ht_error *err)
{
    struct ht_payload *payload = &writer->store.payload;
    const struct ht_checkpoint *checkpoint = &writer->checkpoint;
    const int status =
        open_payload_file(checkpoint, payload, (struct ht_writer_id){checkpoint->state.main_run, 0},
                          flags | (checkpoint->is_owned ? O_CREAT : 0), err);
    /* These permissions apply if the replaced file is removed before the commit. */
    if (status == HT_OK && checkpoint->is_owned && checkpoint->is_private)
        ht_copy_permissions(writer->target.permission_source, payload->file.fd);
    if (status != HT_OK || checkpoint->is_owned || !is_any_array_chunked(writer) ||
        (checkpoint->is_locked && payload->files))
        return status;
    int64_t *shared_end = checkpoint->is_locked
                              ? ht_join_shared_append(&payload->file, checkpoint->state.run)
                              : nullptr;
    if (shared_end) {
        ht_writer_set_append_end(writer, shared_end);
        return HT_OK;
    }
    ht_file_close_unchecked(&payload->file);
    return open_payload_file(checkpoint, payload, get_own_id(writer), O_CREAT, err);
}

static int reserve_and_map_payload(const struct ht_writer *writer, struct ht_payload *payload,
                                   struct ht_error *err)
{
    const bool should_sync = !writer->spec.options.no_sync;
    if (payload->files) {
        payload->files->starts_writeback = should_sync;
        return HT_OK;
    }
    const int64_t bytes = ht_writer_get_max_bytes(writer, true);
    int status = should_sync ? ht_file_enable_writeback(&payload->file, err) : HT_OK;
    if (status == HT_OK && bytes > 0 && get_own_id(writer).rank == 0 &&
        payload == &writer->store.payload)
        status = ht_file_reserve(&payload->file, bytes, err);
    if (status == HT_OK)
        ht_file_map(&payload->file, ht_writer_get_max_bytes(writer, false));
    return status;
}

/* Each array has a descriptor of its own for the one payload file. */
static int open_files(struct ht_writer *writer, struct ht_error *err)
{
    const struct ht_checkpoint *checkpoint = &writer->checkpoint;
    const int flags = ht_writer_has_other_ranks(writer) && !is_any_array_chunked(writer)
                          ? ht_file_get_sharing_flags(checkpoint->directory_fd)
                          : 0;
    ht_writer_set_append_end(writer, &writer->append_end);
    int status = open_first_payload(writer, flags, err);
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next) {
        struct ht_store *store = &array->store;
        if (array != writer)
            status = open_payload_file(checkpoint, &store->payload, writer->store.payload.writer_id,
                                       flags, err);
        if (status == HT_OK)
            status = reserve_and_map_payload(writer, &store->payload, err);
        if (status == HT_OK)
            status = ht_checkpoint_open_file(
                checkpoint, ht_get_journal_name(get_own_id(writer), store->array_index).text,
                O_RDWR | O_CREAT | O_EXCL, &store->journal.file, err);
    }
    return status;
}

static int recover_array(struct ht_writer *writer, struct ht_writer *array, struct ht_error *err)
{
    const bool should_sync = !writer->spec.options.no_sync;
    int64_t validated_count;
    const int status =
        ht_recover_blocks(&array->store, &writer->checkpoint, ht_writer_get_own_region(array),
                          should_sync, &validated_count, err);
    array->store.is_resumed = array->store.journal.count > 0;
    writer->has_progress |= should_sync && validated_count > 0; /* the next run skips these */
    return status;
}

int ht_output_begin(struct ht_output *output, struct ht_error *err)
{
    struct ht_writer *writer = ht_output_get_writer(output);
    struct ht_checkpoint *checkpoint = &writer->checkpoint;
    int status = get_own_id(writer).rank == 0
                     ? start_run(writer, err)
                     : ht_checkpoint_attach(checkpoint, &writer->identity, err);
    memcpy(output->verification, checkpoint->state.verification, sizeof output->verification);
    if (status == HT_OK)
        status = open_files(writer, err);
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next) {
        if (writer->has_work || !checkpoint->is_owned)
            status = recover_array(writer, array, err);
        writer->append_end = ht_max(writer->append_end, array->store.payload.end);
    }
    struct ht_payload *payload = &writer->store.payload;
    if (status == HT_OK && checkpoint->is_owned && ht_writer_has_other_ranks(writer) &&
        is_any_array_chunked(writer) && !payload->files) {
        status = ht_start_shared_append(&payload->file, checkpoint->state.run, &payload->append_end,
                                        err);
        ht_writer_set_append_end(writer, payload->append_end);
    }
    writer->has_begun = status == HT_OK;
    return status;
}
