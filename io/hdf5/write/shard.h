/* The HDF5 objects of a shard's file. */
#ifndef HT_IO_HDF5_WRITE_SHARD_H
#define HT_IO_HDF5_WRITE_SHARD_H

#include "io/checkpoint/output_format.h"
#include "io/hdf5/write/container.h"

#define HT_SHARD_GROUP "/halotile_shard"
#define HT_SHARD_DATA HT_SHARD_GROUP "/cells"
#define HT_SHARD_JOURNAL HT_SHARD_GROUP "/journal"

/* Adds the settings and the journal to a file that has HT_SHARD_DATA. Call it under
 * ht_hdf5_lock. */
int ht_hdf5_write_shard_contents(struct ht_container *container, const struct ht_writer *writer);

/* Entries of ht_output_format. These take the lock themselves. */
int ht_hdf5_read_shard(const char *path, struct ht_shard_contents *contents, struct ht_error *err);
bool ht_hdf5_references_shard(const char *path, const char *dataset_path, const char *shard_name);

#endif
