/* Whether the files of a pattern form one stack. */
#ifndef HT_IO_STACK_MEMBERS_H
#define HT_IO_STACK_MEMBERS_H

#include "io/input.h"

/* Fails if `member` differs from `first` in shape, encoding or spatial grid. Other coordinates that
 * differ, such as time, move to the `varying_arrays` of `first`. */
int ht_stack_check_member(struct ht_input *first, struct ht_input *member, size_t memory_bytes,
                          struct ht_error *err);

#endif
