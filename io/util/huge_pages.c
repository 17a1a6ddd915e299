#include "io/util/huge_pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/util/file.h"

void *ht_allocate_huge_pages(size_t bytes)
{
    const bool is_huge = bytes >= HT_HUGE_PAGE_BYTES;
    void *data = nullptr;
    if (posix_memalign(&data, is_huge ? HT_HUGE_PAGE_BYTES : (size_t)getpagesize(), bytes) != 0)
        return nullptr;
    if (is_huge)
        madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}
