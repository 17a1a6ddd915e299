/* The part of a reading that a value encoding cannot express: pixel masks, and a marker that means
 * 0. It is applied to the elements as they are read. */
#ifndef HT_IO_CONVENTIONS_CORRECTION_H
#define HT_IO_CONVENTIONS_CORRECTION_H

#include "io/input.h"

/* Makes the source of an open input apply what its metadata asks for, if anything. That may widen
 * its encoding, add to its memory needs, and add the masks' files to the input's. Even after a
 * failure, `input->correction` must be freed. */
int ht_correct_input(struct ht_input *input, struct ht_error *err);

void ht_correction_free(struct ht_correction *correction); /* accepts nullptr */

#endif
