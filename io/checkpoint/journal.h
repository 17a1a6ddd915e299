/* The log of what one process has stored. A record is appended after its data is written. */
#ifndef HT_IO_CHECKPOINT_JOURNAL_H
#define HT_IO_CHECKPOINT_JOURNAL_H

#include <pthread.h>

#include "io/checkpoint/region_set.h"
#include "io/chunk/payload.h"

/* Of checkpoint directories and shards. Every earlier version is still read. */
enum { HT_CHECKPOINT_VERSION = 2 };

/* These values are stored. */
enum ht_record_kind : int64_t {
    HT_RECORD_CHUNK,
    /* A finished band with its statistics. If the payload is contiguous, their checksum covers its
     * elements; otherwise the record follows those of the band's chunks. */
    HT_RECORD_BAND,
    /* Migrated from version 1: a chunk, or up to 2 MiB of contiguous elements with their XXH3 in
     * `block.checksum`. It counts as finished, and has no statistics. */
    HT_RECORD_VERSION_1
};

/* Stored as it is, so a change needs a new HT_CHECKPOINT_VERSION. */
struct ht_journal_record {
    struct ht_stored_block block;
    enum ht_record_kind kind;
    struct ht_band_statistics statistics;
    uint64_t own_checksum; /* XXH3 of the members above */
};

struct ht_journal {
    struct ht_file file; /* if it is closed, records are only accumulated */
    enum ht_dtype dtype;
    bool is_chunked;
    /* A band record is dropped unless the chunks of its part of this region are recorded. */
    struct ht_region checked_region;
    int64_t durable_count; /* this many leading records describe data that is on the disk */

    pthread_mutex_t mutex; /* guards the members below */
    int64_t count;
    struct ht_region_set chunks, finished;
    struct ht_band_statistics statistics; /* of `finished` */
    bool has_statistics;                  /* false after a version 1 record or overlapping bands */
};

/* The file of the result is closed. */
struct ht_journal ht_journal_create(const struct ht_storage_layout *storage);
void ht_journal_release(struct ht_journal *journal);

/* Forgets all records, so that those added next overwrite them in the file. Returns their former
 * byte range. */
struct ht_interval ht_journal_rewind(struct ht_journal *journal);

/* The next four are thread-safe. This one modifies `records`. */
int ht_journal_add(struct ht_journal *journal, struct ht_journal_record *records, size_t count,
                   struct ht_error *err);
/* Whether the records of this kind cover `region`. */
bool ht_journal_contains(struct ht_journal *journal, enum ht_record_kind kind,
                         struct ht_region region);
bool ht_journal_is_complete(struct ht_journal *journal, struct ht_region region);
/* As a sink's find_pending_region. */
bool ht_journal_find_pending(struct ht_journal *journal, struct ht_region region,
                             struct ht_region *pending);

/* Writes the header, which states that the process has stopped writing and which of its records
 * need no validation. */
int ht_journal_write_header(const struct ht_journal *journal, struct ht_error *err);

/* Splits the records of a journal file into the byte range of those whose data is known to be
 * intact, and that of the rest. The first is empty unless `is_payload_unmodified`. */
void ht_journal_find_ranges(const struct ht_file *file, int version, bool is_payload_unmodified,
                            struct ht_interval *trusted, struct ht_interval *untrusted);

/* May reorder and modify the records. */
typedef int ht_record_callback(void *user, struct ht_journal_record *records, size_t count,
                               struct ht_error *);

/* Passes the records in `range` of the file to `callback` in batches, migrated from `version`.
 * Skips those that fail their own checksum. */
int ht_journal_replay(const struct ht_file *file, struct ht_interval range, int version,
                      ht_record_callback *callback, void *user, struct ht_error *err);

/* The same for all records of an open journal, where a damaged record is an error. */
int ht_journal_reread(const struct ht_journal *journal, ht_record_callback *callback, void *user,
                      struct ht_error *err);

#endif
