/* The levels of a pyramid, each of which halves the last two axes of the one before.
 *
 * Every level has the chunk shape of the array, so a chunk derives from at most four of its parent
 * level. Chunks are halved into memory as they are stored. What that cannot finish, after a resume,
 * with several ranks, in a join or for lack of memory, is completed from the stored chunks. Both
 * ways give the same bits. */
#ifndef HT_IO_CHECKPOINT_PYRAMID_H
#define HT_IO_CHECKPOINT_PYRAMID_H

#include "io/checkpoint/writer.h"

/* Changes `storage` to that of the next level, or returns false if it fits one chunk. */
bool ht_pyramid_halve_layout(struct ht_storage_layout *storage);

/* Sets `base->pyramid` for the levels that follow `base`, and adds their costs to its sink. */
int ht_pyramid_create(struct ht_writer *base, struct ht_error *err);
/* Stores every chunk that a level lacks. Needs all of the base, and starts its own threads. */
int ht_pyramid_complete(struct ht_pyramid *pyramid, struct ht_error *err);
void ht_pyramid_free(struct ht_pyramid *pyramid); /* accepts nullptr */

/* Reads the last elements of a level and of its parent from the finalized file at `path`, through
 * the reference reader, and compares them by arithmetic of its own. */
int ht_pyramid_verify_level(const struct ht_writer *parent, const char *path, struct ht_error *err);

#endif
