/* Allocation of large buffers. Huge pages fault and pin many times faster than small ones. */
#ifndef HT_IO_UTIL_HUGE_PAGES_H
#define HT_IO_UTIL_HUGE_PAGES_H

#include <stddef.h>

/* Returns page-aligned, untouched memory for the caller to free(), or nullptr. From 2 MiB it is
 * aligned to a huge page, and backed by huge pages where the kernel allows. */
void *ht_allocate_huge_pages(size_t bytes);

#endif
