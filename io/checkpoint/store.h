/* Writes bands to a payload in parallel tasks, and records them in a journal. */
#ifndef HT_IO_CHECKPOINT_STORE_H
#define HT_IO_CHECKPOINT_STORE_H

#include "io/checkpoint/journal.h"
#include "io/chunk/append.h"

/* Regions are relative to the payload. */
struct ht_store {
    struct ht_payload payload;
    struct ht_journal journal;
    struct ht_codec_pool *codecs;
    struct ht_chunk_observer observer;
    int array_index;          /* among those of the file */
    int thread_count;         /* for ht_store_import, which starts its own threads */
    bool is_resumed;          /* the journal starts with records of earlier runs */
    bool has_new_records;     /* atomic: this run has stored something */
    int64_t prefaulted_bytes; /* atomic */
};

/* Sets every member but `block_shape` and `reference_read_bytes`. */
struct ht_storage ht_store_estimate_costs(const struct ht_storage_layout *storage);

/* As the functions of a sink. */
int ht_store_map_region(struct ht_store *store, struct ht_array_view *view, struct ht_error *err);
int64_t ht_store_prefault(struct ht_store *store, struct ht_region region);
int ht_store_write(struct ht_store *store, const struct ht_array_view *view, struct ht_error *err);
/* Stores one chunk, from a C-order array of the chunk shape. */
int ht_store_write_chunk(struct ht_store *store, struct ht_region region, const void *chunk,
                         struct ht_error *err);
int ht_store_commit_band(struct ht_store *store, struct ht_region band,
                         const struct ht_band_statistics *statistics, struct ht_error *err);

#endif
