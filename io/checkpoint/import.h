/* Imports into a store what another process stored: an earlier run, another rank or a shard. */
#ifndef HT_IO_CHECKPOINT_IMPORT_H
#define HT_IO_CHECKPOINT_IMPORT_H

#include "io/checkpoint/store.h"

enum ht_import_mode {
    HT_IMPORT_TRUST,    /* reads no data */
    HT_IMPORT_VALIDATE, /* reads the data where it is, and compares its checksum */
    HT_IMPORT_COPY      /* also copies it into the store's payload */
};

struct ht_import {
    struct ht_store *store;
    const struct ht_payload *source; /* the records' regions are relative to it */
    enum ht_import_mode mode;
    struct ht_region region; /* of the store's payload; records outside it are skipped */
    int64_t read_count;      /* incremented for each record whose data is read and intact */
    int64_t damaged_count;   /* incremented for each whose data is not */
};

/* Returns how many threads of an import fit in `memory_bytes`, where 0 means no limit. */
int ht_limit_import_threads(int thread_count, size_t memory_bytes);

/* Adds to the store's journal each record that it lacks and whose data is intact. Modifies
 * `records`, and starts its own threads. Damaged data is counted, and is not an error. */
int ht_import_records(struct ht_import *import, struct ht_journal_record *records, size_t count,
                      struct ht_error *err);

#endif
