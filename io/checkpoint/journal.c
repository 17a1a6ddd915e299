#include "io/checkpoint/journal.h"

#include <fcntl.h>
#include <stdlib.h>

#include "io/util/checksum.h"

enum { BATCH_RECORDS = 4096 };

/* Precedes the records of a version 2 file. All zeros until the writer stops cleanly. */
struct header {
    int64_t durable_count, record_count;
    uint64_t boot_digest; /* the page cache of this boot has the data of all the records */
    uint64_t own_checksum;
};

struct version_1_record {
    struct ht_stored_block block; /* a checksum of 0 means none, which then fails validation */
    uint64_t own_checksum;
};

static constexpr int64_t record_bytes = sizeof(struct ht_journal_record);
static constexpr int64_t header_bytes = sizeof(struct header);
static_assert(record_bytes == 19 * sizeof(int64_t) && header_bytes == 4 * sizeof(int64_t) &&
              sizeof(struct version_1_record) == 12 * sizeof(int64_t));

#define COMPUTE_OWN_CHECKSUM(object) XXH3_64bits(object, offsetof(typeof(*(object)), own_checksum))

struct ht_journal ht_journal_create(const struct ht_storage_layout *storage)
{
    return (struct ht_journal){.file.fd = -1,
                               .dtype = storage->dtype,
                               .is_chunked = storage->is_chunked,
                               .mutex = PTHREAD_MUTEX_INITIALIZER,
                               .has_statistics = true};
}

struct ht_interval ht_journal_rewind(struct ht_journal *journal)
{
    const struct ht_interval range = {header_bytes, journal->count * record_bytes};
    ht_region_set_clear(&journal->chunks);
    ht_region_set_clear(&journal->finished);
    journal->count = journal->durable_count = 0;
    journal->statistics = (struct ht_band_statistics){};
    journal->has_statistics = true;
    return range;
}

void ht_journal_release(struct ht_journal *journal)
{
    ht_file_close_unchecked(&journal->file);
    ht_journal_rewind(journal);
}

static bool is_next_chunk_in_row(struct ht_region row, const struct ht_journal_record *record)
{
    const struct ht_region next = record->block.region;
    return record->kind == HT_RECORD_CHUNK && row.frames.start == next.frames.start &&
           row.frames.count == next.frames.count && row.rows.start == next.rows.start &&
           row.rows.count == next.rows.count && ht_interval_get_end(row.cols) == next.cols.start;
}

static bool lacks_chunks(const struct ht_journal *journal, const struct ht_journal_record *record)
{
    return journal->is_chunked && record->kind == HT_RECORD_BAND &&
           !ht_region_set_contains(&journal->chunks, ht_region_intersect(record->block.region,
                                                                         journal->checked_region));
}

static bool add_finished_region(struct ht_journal *journal, const struct ht_journal_record *record)
{
    journal->has_statistics &= record->kind == HT_RECORD_BAND &&
                               !ht_region_set_intersects(&journal->finished, record->block.region);
    ht_merge_statistics(&journal->statistics, &record->statistics, journal->dtype);
    return ht_region_set_add(&journal->finished, record->block.region);
}

/* Moves the accepted records to the front, and updates `*count`. Returns false if out of memory. */
static bool accumulate_records(struct ht_journal *journal, struct ht_journal_record *records,
                               size_t *count)
{
    size_t accepted_count = 0;
    for (size_t i = 0; i < *count;) {
        const struct ht_journal_record record = records[i++];
        struct ht_region region = record.block.region;
        if (lacks_chunks(journal, &record))
            continue;
        records[accepted_count++] = record;
        /* Adjacent chunks are added as one region, to hold the mutex briefly. */
        while (record.kind == HT_RECORD_CHUNK && i < *count &&
               is_next_chunk_in_row(region, &records[i])) {
            region.cols.count += records[i].block.region.cols.count;
            records[accepted_count++] = records[i++];
        }
        if ((record.kind != HT_RECORD_BAND && !ht_region_set_add(&journal->chunks, region)) ||
            (record.kind != HT_RECORD_CHUNK && !add_finished_region(journal, &record)))
            return false;
    }
    *count = accepted_count;
    return true;
}

int ht_journal_add(struct ht_journal *journal, struct ht_journal_record *records, size_t count,
                   struct ht_error *err)
{
    pthread_mutex_lock(&journal->mutex);
    const int64_t offset = header_bytes + journal->count * record_bytes;
    const bool succeeded = accumulate_records(journal, records, &count);
    journal->count += (int64_t)count;
    pthread_mutex_unlock(&journal->mutex);
    if (!succeeded)
        return ht_fail_out_of_memory(err);
    if (journal->file.fd < 0)
        return HT_OK;
    for (size_t i = 0; i < count; i++)
        records[i].own_checksum = COMPUTE_OWN_CHECKSUM(&records[i]);
    return ht_file_write(&journal->file, offset, records, count * sizeof *records, err);
}

bool ht_journal_contains(struct ht_journal *journal, enum ht_record_kind kind,
                         struct ht_region region)
{
    pthread_mutex_lock(&journal->mutex);
    const bool is_contained = ht_region_set_contains(
        kind == HT_RECORD_BAND || !journal->is_chunked ? &journal->finished : &journal->chunks,
        region);
    pthread_mutex_unlock(&journal->mutex);
    return is_contained;
}

bool ht_journal_is_complete(struct ht_journal *journal, struct ht_region region)
{
    return ht_journal_contains(journal, HT_RECORD_BAND, region) &&
           ht_journal_contains(journal, HT_RECORD_CHUNK, region);
}

bool ht_journal_find_pending(struct ht_journal *journal, struct ht_region region,
                             struct ht_region *pending)
{
    pthread_mutex_lock(&journal->mutex);
    const bool is_found = ht_region_set_find_gap(&journal->finished, region, pending);
    pthread_mutex_unlock(&journal->mutex);
    return is_found;
}

/* Returns 0 if the kernel does not identify its boot. */
static uint64_t compute_boot_digest(void)
{
    struct ht_file file = {.fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC)};
    char boot_id[64];
    const int64_t length = ht_file_read(&file, 0, boot_id, sizeof boot_id);
    ht_file_close_unchecked(&file);
    return length > 0 ? XXH3_64bits(boot_id, (size_t)length) : 0;
}

int ht_journal_write_header(const struct ht_journal *journal, struct ht_error *err)
{
    struct header header = {journal->durable_count, journal->count, compute_boot_digest(), 0};
    header.own_checksum = COMPUTE_OWN_CHECKSUM(&header);
    return ht_file_write(&journal->file, 0, &header, sizeof header, err);
}

void ht_journal_find_ranges(const struct ht_file *file, int version, bool is_payload_unmodified,
                            struct ht_interval *trusted, struct ht_interval *untrusted)
{
    struct header header = {};
    *trusted = (struct ht_interval){version > 1 ? header_bytes : 0, 0};
    if (version > 1 && is_payload_unmodified && ht_file_read(file, 0, &header, sizeof header) > 0 &&
        header.own_checksum == COMPUTE_OWN_CHECKSUM(&header)) {
        const bool is_cached = header.boot_digest && header.boot_digest == compute_boot_digest();
        trusted->count = (is_cached ? header.record_count : header.durable_count) * record_bytes;
    }
    const int64_t end = ht_interval_get_end(*trusted);
    *untrusted = (struct ht_interval){end, INT64_MAX - end};
}

/* Returns the count of intact records in `stored`, which it writes to `records`. */
static size_t decode_records(const void *stored, size_t bytes, int version,
                             struct ht_journal_record *records)
{
    size_t count = 0;
    if (version == 1) {
        for (const struct version_1_record *old = stored; bytes >= sizeof *old;
             bytes -= sizeof *old, old++)
            if (old->own_checksum == COMPUTE_OWN_CHECKSUM(old))
                records[count++] =
                    (struct ht_journal_record){.block = old->block, .kind = HT_RECORD_VERSION_1};
        return count;
    }
    for (const struct ht_journal_record *record = stored; bytes >= sizeof *record;
         bytes -= sizeof *record, record++)
        if (record->own_checksum == COMPUTE_OWN_CHECKSUM(record))
            records[count++] = *record;
    return count;
}

int ht_journal_replay(const struct ht_file *file, struct ht_interval range, int version,
                      ht_record_callback *callback, void *user, struct ht_error *err)
{
    const int64_t batch_bytes =
        BATCH_RECORDS * (version == 1 ? (int64_t)sizeof(struct version_1_record) : record_bytes);
    void *stored = malloc((size_t)batch_bytes);
    struct ht_journal_record *records = malloc(BATCH_RECORDS * sizeof *records);
    int status = stored && records ? HT_OK : ht_fail_out_of_memory(err);
    for (int64_t offset = 0, bytes = batch_bytes; status == HT_OK && bytes == batch_bytes;
         offset += bytes) {
        bytes = ht_file_read(file, range.start + offset, stored,
                             (size_t)ht_min(batch_bytes, range.count - offset));
        status = bytes < 0 ? ht_file_report_errno(file->label, "read", err) : ht_get_status(err);
        if (status == HT_OK)
            status = callback(user, records,
                              decode_records(stored, (size_t)bytes, version, records), err);
    }
    free(records);
    free(stored);
    return status;
}

struct record_counter {
    ht_record_callback *callback;
    void *user;
    int64_t count;
};

static int count_records(void *user, struct ht_journal_record *records, size_t count,
                         struct ht_error *err)
{
    struct record_counter *counter = user;
    counter->count += (int64_t)count;
    return counter->callback(counter->user, records, count, err);
}

int ht_journal_reread(const struct ht_journal *journal, ht_record_callback *callback, void *user,
                      struct ht_error *err)
{
    struct record_counter counter = {callback, user, 0};
    const struct ht_interval range = {header_bytes, journal->count * record_bytes};
    const int status = ht_journal_replay(&journal->file, range, HT_CHECKPOINT_VERSION,
                                         count_records, &counter, err);
    if (status == HT_OK && counter.count != journal->count)
        return ht_fail(err, HT_FAILED, "the journal of %s was damaged during the run; run again",
                       journal->file.label);
    return status;
}
