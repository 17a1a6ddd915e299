/* Software prefetching. A core supports few outstanding cache misses, so memory accesses overlap
 * with arithmetic only if the inner loops request a few lines at a time. */
#ifndef HT_KERNELS_CPU_VECTOR_PREFETCHER_H
#define HT_KERNELS_CPU_VECTOR_PREFETCHER_H

#include "kernels/cpu/vector/kernels.h"

/* The rows of a view that remain to be prefetched. Addresses are integers because they may lie
 * outside the view. */
struct ht_prefetch_stream {
    uintptr_t next, row_end, row_bytes, stride_bytes;
    int64_t rows;
};

struct ht_prefetcher {
    struct ht_prefetch_stream input, output;
};

HT_INLINE void ht_prefetch_lines(struct ht_prefetch_stream *stream, int lines)
{
    if (stream->rows <= 0)
        return;
    uintptr_t next = stream->next;
    const uintptr_t end = stream->row_end;
    for (int i = 0; i < lines && next < end; i++, next += HT_CACHE_LINE_BYTES)
        ht_prefetch_line(next);
    if (next >= end) {
        stream->rows--;
        stream->row_end += stream->stride_bytes;
        next = (stream->row_end - stream->row_bytes) & -(uintptr_t)HT_CACHE_LINE_BYTES;
    }
    stream->next = next;
}

/* Called from inner loops. The `bytes` of the calls for one row should add up to at least its
 * size. */
HT_INLINE void ht_prefetcher_advance(struct ht_prefetcher *prefetcher, int bytes)
{
    const int lines = (bytes + HT_CACHE_LINE_BYTES - 1) / HT_CACHE_LINE_BYTES;
    ht_prefetch_lines(&prefetcher->input, lines);
    ht_prefetch_lines(&prefetcher->output, lines);
}

#endif
