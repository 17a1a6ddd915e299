/* Collects the records that other processes left in a checkpoint directory. */
#ifndef HT_IO_CHECKPOINT_RECOVERY_H
#define HT_IO_CHECKPOINT_RECOVERY_H

#include "io/checkpoint/directory.h"
#include "io/checkpoint/store.h"

/* Adds to this process's journal each intact record of earlier runs that intersects `region`. With
 * `should_sync`, their data is flushed first, so that a later run need not validate it again. Sets
 * `*validated_count` to the number of records whose data was read. */
int ht_recover_blocks(struct ht_store *store, const struct ht_checkpoint *checkpoint,
                      struct ht_region region, bool should_sync, int64_t *validated_count,
                      struct ht_error *err);

/* For rank 0, after every rank has flushed. On success its payload contains all intact data, and
 * its journal lists each chunk once. */
int ht_assemble_blocks(struct ht_store *store, const struct ht_checkpoint *checkpoint,
                       int rank_count, struct ht_error *err);

#endif
