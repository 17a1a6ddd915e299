/* The names of shards, of a checkpoint directory, and of the payloads and journals in it. */
#ifndef HT_IO_CHECKPOINT_NAMES_H
#define HT_IO_CHECKPOINT_NAMES_H

#include "io/chunk/payload.h"

#define HT_CHECKPOINT_SUFFIX ".halotile-work"

/* The caller frees the results of these two, which are nullptr if out of memory. */
char *ht_checkpoint_get_path(const char *output_path);
char *ht_shard_format_name(const char *output_name, struct ht_partition shard);

/* If `name` starts with the name of a shard of `output_name`, returns the rest; else nullptr. */
const char *ht_shard_parse_name(const char *name, const char *output_name,
                                struct ht_partition *shard);

/* Beside the payloads of ranks, these are named as payloads: a file that a format builds from the
 * main payload, and a directory that the output replaces. */
enum { HT_FINAL_FILE_RANK = -1, HT_REPLACED_RANK = -2 };

struct ht_checkpoint_file_name {
    char text[72];
};

struct ht_checkpoint_file_name ht_get_payload_name(struct ht_writer_id writer_id);
struct ht_checkpoint_file_name ht_get_journal_name(struct ht_writer_id writer_id, int array_index);

/* Lists the writers that have a journal, by descending run and then ascending rank. The caller
 * frees `*writer_ids`. */
int ht_checkpoint_list_writers(int directory_fd, const char *label,
                               struct ht_writer_id **writer_ids, size_t *count,
                               struct ht_error *err);

/* Removes the payloads and journals, and no other file. */
void ht_checkpoint_remove_files(int directory_fd);

/* Returns a digest, never 0, of the inode number, size, mtime and ctime of every payload's files.
 */
uint64_t ht_checkpoint_compute_payload_digest(int directory_fd);
/* Sets the mtime of those files to the start of `run`. File times have the resolution of a clock
 * tick, so a write just after the last one would otherwise leave the digest unchanged. */
void ht_checkpoint_backdate_payloads(int directory_fd, int64_t run);

#endif
