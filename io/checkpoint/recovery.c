#include "io/checkpoint/recovery.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/checkpoint/import.h"
#include "io/util/file_tree.h"

struct recovery {
    struct ht_import import;
    const struct ht_checkpoint *checkpoint;
    /* For records in the store's own payload, and for those in another. */
    enum ht_import_mode own_mode, other_mode;
    bool should_sync;
    /* The other payload used last. If its file is gone, all its data counts as damaged. */
    struct ht_payload other;
};

/* After a failed flush the page cache may have data that the disk lacks, so the file is removed. */
static int sync_payload(const struct recovery *recovery, const struct ht_payload *payload,
                        struct ht_error *err)
{
    const int status =
        recovery->should_sync && payload->file.fd >= 0 ? ht_file_sync(&payload->file, err) : HT_OK;
    if (status == HT_FAILED)
        ht_remove_file_tree(recovery->checkpoint->directory_fd,
                            ht_get_payload_name(payload->writer_id).text);
    return status;
}

static int open_other_payload(struct recovery *recovery, struct ht_writer_id writer_id,
                              struct ht_error *err)
{
    struct ht_payload *other = &recovery->other;
    struct ht_error ignored = {};
    if (other->file.fd >= 0 && ht_writer_id_equals(other->writer_id, writer_id))
        return HT_OK;
    ht_file_close_unchecked(&other->file);
    other->writer_id = writer_id;
    ht_file_open(&other->file, recovery->checkpoint->directory_fd,
                 ht_get_payload_name(writer_id).text, O_RDONLY, 0, recovery->checkpoint->path,
                 &ignored);
    return sync_payload(recovery, other, err);
}

/* All `records` refer to one payload. */
static int import_from_payload(struct recovery *recovery, struct ht_journal_record *records,
                               size_t count, struct ht_error *err)
{
    struct ht_payload *own = &recovery->import.store->payload;
    const bool is_own = ht_writer_id_equals(records->block.writer_id, own->writer_id);
    /* New chunks go after all the old ones, including those that only another rank imports. */
    for (size_t i = 0; is_own && i < count; i++)
        ht_payload_extend(own, &records[i].block);
    recovery->import.source = is_own ? own : &recovery->other;
    recovery->import.mode = is_own ? recovery->own_mode : recovery->other_mode;
    const int status = is_own ? HT_OK : open_other_payload(recovery, records->block.writer_id, err);
    return status == HT_OK ? ht_import_records(&recovery->import, records, count, err) : status;
}

static int import_batch(void *user, struct ht_journal_record *records, size_t count,
                        struct ht_error *err)
{
    int status = HT_OK;
    for (size_t first = 0, end = 0; status == HT_OK && first < count; first = end) {
        while (end < count &&
               ht_writer_id_equals(records[end].block.writer_id, records[first].block.writer_id))
            end++;
        status = import_from_payload(user, records + first, end - first, err);
    }
    return status;
}

/* Imports either the trusted records of a journal or the others. */
static int replay_journal(struct recovery *recovery, struct ht_writer_id writer_id, bool is_trusted,
                          struct ht_error *err)
{
    const struct ht_checkpoint *checkpoint = recovery->checkpoint;
    const struct ht_checkpoint_state *state = &checkpoint->state;
    const int version = writer_id.run <= state->last_version_1_run ? 1 : HT_CHECKPOINT_VERSION;
    const bool is_unmodified =
        writer_id.run >= state->first_trusted_run && writer_id.run < state->run;
    const int array_index = recovery->import.store->array_index;
    const struct ht_checkpoint_file_name name = ht_get_journal_name(writer_id, array_index);
    if (array_index > 0 && faccessat(checkpoint->directory_fd, name.text, F_OK, 0) != 0)
        return HT_OK; /* its writer was killed before it had created them all */
    struct ht_file file;
    struct ht_interval trusted, untrusted;
    int status = ht_file_open(&file, checkpoint->directory_fd, name.text, O_RDONLY, 0,
                              checkpoint->path, err);
    if (status == HT_OK) {
        ht_journal_find_ranges(&file, version, is_unmodified, &trusted, &untrusted);
        status = ht_journal_replay(&file, is_trusted ? trusted : untrusted, version, import_batch,
                                   recovery, err);
    }
    ht_file_close_unchecked(&file);
    return status;
}

static struct recovery create_recovery(struct ht_store *store,
                                       const struct ht_checkpoint *checkpoint,
                                       struct ht_region region)
{
    struct recovery recovery = {.import = {.store = store, .region = region},
                                .checkpoint = checkpoint,
                                .other = store->payload};
    recovery.other.file = (struct ht_file){.fd = -1};
    return recovery;
}

/* Trusted records come first, since an untrusted record of the same data is then skipped. Only
 * one process appends to each file of a directory, so that process copies chunks into it now. */
static int replay_earlier_runs(struct recovery *recovery, const struct ht_writer_id *writer_ids,
                               size_t count, struct ht_error *err)
{
    int status = HT_OK;
    for (int pass = 0; pass < 2; pass++) {
        recovery->own_mode = recovery->other_mode =
            pass == 0 ? HT_IMPORT_TRUST : HT_IMPORT_VALIDATE;
        if (recovery->import.store->payload.files)
            recovery->other_mode = HT_IMPORT_COPY;
        for (size_t i = 0; status == HT_OK && i < count; i++)
            if (writer_ids[i].run != recovery->checkpoint->state.run)
                status = replay_journal(recovery, writer_ids[i], pass == 0, err);
    }
    return status;
}

int ht_recover_blocks(struct ht_store *store, const struct ht_checkpoint *checkpoint,
                      struct ht_region region, bool should_sync, int64_t *validated_count,
                      struct ht_error *err)
{
    struct recovery recovery = create_recovery(store, checkpoint, region);
    struct ht_writer_id *writer_ids;
    size_t count;
    int status = ht_checkpoint_list_writers(checkpoint->directory_fd, checkpoint->path, &writer_ids,
                                            &count, err);
    /* The latest run is listed first. */
    recovery.should_sync =
        should_sync && count > 0 && writer_ids[count - 1].run < checkpoint->state.run;
    if (status == HT_OK)
        status = sync_payload(&recovery, &store->payload, err);
    store->journal.checked_region = region;
    if (status == HT_OK)
        status = replay_earlier_runs(&recovery, writer_ids, count, err);
    store->journal.checked_region = (struct ht_region){};
    store->journal.durable_count =
        should_sync && !store->has_new_records ? store->journal.count : 0;
    *validated_count = recovery.import.read_count;
    ht_file_close_unchecked(&recovery.other.file);
    free(writer_ids);
    return status;
}

int ht_assemble_blocks(struct ht_store *store, const struct ht_checkpoint *checkpoint,
                       int rank_count, struct ht_error *err)
{
    struct ht_journal *journal = &store->journal;
    const struct ht_region whole = ht_region_from_shape(ht_region_get_shape(store->payload.region));
    struct recovery recovery = create_recovery(store, checkpoint, whole);
    recovery.own_mode = HT_IMPORT_TRUST;
    recovery.other_mode = HT_IMPORT_COPY;
    int status = HT_OK;
    /* Recovered chunks may be in other payloads. The journal is rewritten in place, record by
     * record, so that a kill loses none. */
    if (journal->is_chunked && store->is_resumed)
        status = ht_journal_replay(&journal->file, ht_journal_rewind(journal),
                                   HT_CHECKPOINT_VERSION, import_batch, &recovery, err);
    for (int rank = 1; status == HT_OK && rank < rank_count; rank++)
        status = replay_journal(&recovery, (struct ht_writer_id){checkpoint->state.run, rank},
                                false, err);
    ht_file_close_unchecked(&recovery.other.file);
    return status;
}
